"""The one parser of SKILL.md and PLUGIN.md, for listing, for review and for running."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import frontmatter
import yaml

from observers import events
from observers.events.taxonomy import fold
from observers.manifests.model import Manifest, Problem, as_name
from observers.util import text

_MENTION = re.compile(r"runtime[-_]?hooks|^[ \t]*runtime[-_ ]?hooks?[ \t]*:", re.I | re.M)
_MENTION_AS_KEY = re.compile(r"""^[ \t"'{]*runtime[-_ ]?hooks?["']?[ \t]*[:=]""", re.I | re.M)
_NAME = re.compile(r"[^\s,;|\[\]'\"`\u2018\u2019\u201c\u201d\u3001\uff0c\uff1b]+")

MAX_FRONTMATTER_BYTES = 64 * 1024
MAX_PROBLEMS = 50
MAX_DEPTH = 32
_TOO_DEEP = f"the frontmatter is past the depth limit of {MAX_DEPTH}."

# Only the event parser is used, and that is the same with and without libyaml.
_LOADER: Any = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_OPENING = re.compile(r"((?:\s+|<!--.*?-->|#[^\n]*)*+)-{3,}[^\S\n]*\n", re.DOTALL)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.$)(.*)", re.M)
_ENTRY_START = re.compile(r"(?m)^(?=[^\s#\-\]}])")
_KEY = re.compile(r"""["']?([\w\- ]{1,100}?)["']?[ \t]*:(.*)""", re.DOTALL)


class _YamlEntry(NamedTuple):
    """A key, its line, and its value: text, a list of values, or a tuple of entries."""

    key: str
    line: int
    value: Any


class _Invalid(Exception):
    """The frontmatter cannot be used."""

    def __init__(self, line: int, message: str) -> None:
        self.problem = Problem(line, message, "error")


def parse_manifest(data: bytes, folder_name: str, *, always: bool = False) -> Manifest | None:
    """Return what a manifest declares, or `None` if it does not mention `runtime_hooks`.

    Never raises: what is wrong is in the result's `problems`. With `always`, a file that
    declares nothing still gives its name.
    """
    source = text.from_bytes(data)
    mentioned = _MENTION.search(source) is not None
    if not mentioned and not always:
        return None
    problems = []
    # A UTF-8 file may hold the replacement character itself, and nothing is wrong with that.
    if source.count(text.UNREADABLE) > data.count(text.UNREADABLE.encode()):
        problems.append(Problem(1, "not UTF-8, so some characters were lost. Save it as UTF-8."))
    name, description = folder_name, ""
    hooks: tuple[type[events.Event], ...] = ()
    try:
        entries = _read_entries(source, problems)
        name = _text_of("name", entries, problems) or folder_name
        description = _text_of("description", entries, problems)
        if declarations := _declarations(entries):
            hooks = _hooks(declarations, problems)
        elif mentioned:
            problems.append(_misplaced(source))
    except _Invalid as invalid:
        problems.append(invalid.problem)
    return Manifest(as_name(name), description, hooks, tuple(problems) if mentioned else ())


def _named(key: str, entries: tuple[_YamlEntry, ...]) -> list[_YamlEntry]:
    return [entry for entry in entries if fold(entry.key) == key]


def _text_of(key: str, entries: tuple[_YamlEntry, ...], problems: list[Problem]) -> str:
    found = _named(key, entries)
    if len(found) > 1:
        problems.append(Problem(found[1].line, f"`{key}` is a duplicate key; the first is used."))
    return found[0].value.strip() if found and isinstance(found[0].value, str) else ""


def _declarations(entries: tuple[_YamlEntry, ...]) -> list[_YamlEntry]:
    found = _named("runtimehooks", entries)
    for metadata in _named("metadata", entries):
        if isinstance(metadata.value, tuple):
            found += _named("runtimehooks", metadata.value)
    return sorted(found, key=lambda entry: entry.line)


def _hooks(
    declarations: list[_YamlEntry], problems: list[Problem]
) -> tuple[type[events.Event], ...]:
    first, *others = declarations
    names = _names(first.value, first.line)
    folded = set(map(fold, names))
    for other in others:
        if set(map(fold, _names(other.value, other.line))) != folded:
            raise _Invalid(
                other.line, f"`runtime_hooks` is a duplicate of line {first.line}. Keep one."
            )
    hooks: dict[type[events.Event], None] = {}
    for name in dict.fromkeys(names):
        try:
            hooks[events.resolve(name)] = None
        except ValueError as error:
            problems.append(Problem(first.line, f"{error} It is ignored."))
        if len(problems) > MAX_PROBLEMS:
            raise _Invalid(first.line, "`runtime_hooks` is not a list of event names.")
    if not names:
        problems.append(Problem(first.line, "no event is declared. `observers events` lists them."))
    return tuple(hooks)


def _names(value: Any, line: int) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in _names(item, line)]
    if isinstance(value, tuple):
        raise _Invalid(line, "`runtime_hooks` takes event names, not `key: value` pairs.")
    return [name for name in _NAME.findall(value) if fold(name)]


def _misplaced(source: str) -> Problem:
    """Explain a mention that declares nothing: a mistake if it looks like the key, else prose."""
    in_prose = re.sub(r"(?ms)^```.*?(?:^```|\Z)", lambda m: "\n" * m[0].count("\n"), source)
    if as_key := _MENTION_AS_KEY.search(in_prose):
        return Problem(
            _line_at(in_prose, as_key.start()),
            "this declares nothing. Write `runtime_hooks:` between the two `---` lines that "
            "open the file, at the top level or directly under `metadata:`.",
            "error",
        )
    mention = _MENTION.search(source)
    return Problem(
        _line_at(source, mention.start() if mention else 0),
        "`runtime_hooks` is mentioned here, but is not a key of the frontmatter.",
        "note",
    )


def _read_entries(source: str, problems: list[Problem]) -> tuple[_YamlEntry, ...]:
    """Return the frontmatter's entries, and add to `problems`. Scalars stay text; aliases fail."""
    # python-frontmatter strips the text before its handler sees it.
    handler = _TextHandler(_line_at(source, len(source) - len(source.lstrip())), problems)
    metadata: dict[str, Any] = frontmatter.parse(source, handler=handler)[0]
    entries: tuple[_YamlEntry, ...] = metadata.get("entries", ())
    return entries


def _line_at(source: str, position: int) -> int:
    return source.count("\n", 0, position) + 1


class _TextHandler(frontmatter.YAMLHandler):  # type: ignore[name-defined,misc]
    """Finds the fences as people write them, and names the line of whatever is wrong."""

    FM_BOUNDARY = _OPENING

    def __init__(self, first_line: int, problems: list[Problem]) -> None:
        super().__init__()
        #: The number of the first line of the text that `split`, and then `load`, is given.
        self.first_line = first_line
        self.problems = problems

    def split(self, text: str) -> tuple[str, str]:
        opening = _OPENING.match(text)
        if opening is None:
            raise ValueError("no frontmatter")  # What python-frontmatter expects of a handler.
        line = self.first_line + opening[1].count("\n")
        if opening[1]:
            self.problems.append(Problem(1, "text stands before the opening `---`. Move it below."))
        closing = _CLOSING.search(text, opening.end())
        if closing is None:
            raise _Invalid(
                line, "the frontmatter has no closing `---`. Add it on a line of its own."
            )
        block = text[opening.end() : closing.start()]
        if closing[1].strip():
            raise _Invalid(
                line + 1 + block.count("\n"),
                "text follows the closing `---`. The fence needs a line of its own.",
            )
        if len(block.encode(errors="replace")) > MAX_FRONTMATTER_BYTES:
            raise _Invalid(
                line, "the frontmatter is past the limit of 64 KiB. Move text to the body."
            )
        self.first_line = line + 1
        return block.replace("\u00a0", " "), text[closing.end() :]

    def load(self, fm: str) -> dict[str, Any]:
        try:
            return {"entries": _mapping(fm, self.first_line)}
        except yaml.YAMLError:
            return {"entries": tuple(self._one_by_one(fm, self.first_line))}

    def _one_by_one(self, block: str, line: int, nested: bool = False) -> Iterator[_YamlEntry]:
        """Parse each key separately, so that only a key with bad YAML is read as plain text."""
        for chunk in _ENTRY_START.split(textwrap.dedent(block)):
            try:
                yield from _mapping(chunk, line)
            except yaml.YAMLError as error:
                if "nesting depth" in str(error):  # libyaml's own limit, met as it looks ahead.
                    raise _Invalid(line, _TOO_DEEP) from None
                if not nested and len(self.problems) < MAX_PROBLEMS // 2:
                    self.problems.append(_not_yaml(error, chunk, line))
                if found := _KEY.match(chunk):
                    key, rest = found[1], found[2].expandtabs(2)
                    if key.lower() == "metadata" and not nested:
                        yield _YamlEntry(
                            key, line, tuple(self._one_by_one(rest, line, nested=True))
                        )
                    else:
                        yield _YamlEntry(key, line, re.sub(r"\s#.*", "", rest).strip())
            line += chunk.count("\n")


def _not_yaml(error: yaml.YAMLError, chunk: str, line: int) -> Problem:
    mark = getattr(error, "problem_mark", None)
    line += min(mark.line, chunk.rstrip().count("\n")) if mark else 0
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    fix = "Indent with spaces" if "\t" in chunk else "Write `key: value`, with the value in quotes"
    return Problem(line, f"not valid YAML ({cause}), so it was read as text. {fix}.")


def _mapping(source: str, first_line: int) -> tuple[_YamlEntry, ...]:
    """Build entries from parser events, with a stack, so that depth is checked on the way down."""
    top: list[tuple[int, Any]] = []
    stack = [top]
    starts: list[int] = []
    anchors = set()
    for event in yaml.parse(source, Loader=_LOADER):
        line = first_line + (event.start_mark.line if event.start_mark else 0)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise yaml.YAMLError("a value begins with `*`")
            raise _Invalid(line, f"the YAML alias *{event.anchor} is not expanded. Write it out.")
        anchors.add(getattr(event, "anchor", None))
        if isinstance(event, yaml.ScalarEvent):
            stack[-1].append((line, event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise _Invalid(line, _TOO_DEEP)
            stack.append([])
            starts.append(line)
        elif isinstance(event, yaml.SequenceEndEvent):
            items = stack.pop()
            stack[-1].append((starts.pop(), [value for _, value in items]))
        elif isinstance(event, yaml.MappingEndEvent):
            items = stack.pop()
            pairs = zip(items[::2], items[1::2], strict=True)
            # A key may be a mapping, whose text would double its escapes at every level.
            entries = tuple(
                _YamlEntry(key if isinstance(key, str) else "", at, value)
                for (at, key), (_, value) in pairs
            )
            stack[-1].append((starts.pop(), entries))
    if top and not isinstance(top[0][1], tuple):
        raise yaml.YAMLError("expected `key: value`")
    return top[0][1] if top else ()
