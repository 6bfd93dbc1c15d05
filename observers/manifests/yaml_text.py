"""Frontmatter read as text: no scalar is retyped, no alias is expanded, and lines are kept."""

import re
import textwrap
from collections.abc import Iterator
from typing import Any, NamedTuple

import frontmatter
import yaml

from observers.manifests.model import Problem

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


class YamlEntry(NamedTuple):
    """A key, its line, and its value: text, a list of values, or a tuple of entries."""

    key: str
    line: int
    value: Any


class Invalid(Exception):
    """The frontmatter cannot be used."""

    def __init__(self, line: int, message: str) -> None:
        self.problem = Problem(line, message, "error")


def read_entries(source: str, problems: list[Problem]) -> tuple[YamlEntry, ...]:
    """Return the entries of a file's frontmatter, and add what is amiss in it to `problems`."""
    # python-frontmatter strips the text before its handler sees it.
    handler = _TextHandler(line_at(source, len(source) - len(source.lstrip())), problems)
    metadata: dict[str, Any] = frontmatter.parse(source, handler=handler)[0]
    entries: tuple[YamlEntry, ...] = metadata.get("entries", ())
    return entries


def line_at(source: str, position: int) -> int:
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
            raise Invalid(
                line, "the frontmatter has no closing `---`. Add it on a line of its own."
            )
        block = text[opening.end() : closing.start()]
        if closing[1].strip():
            raise Invalid(
                line + 1 + block.count("\n"),
                "text follows the closing `---`. The fence needs a line of its own.",
            )
        if len(block.encode(errors="replace")) > MAX_FRONTMATTER_BYTES:
            raise Invalid(
                line, "the frontmatter is past the limit of 64 KiB. Move text to the body."
            )
        self.first_line = line + 1
        return block.replace("\u00a0", " "), text[closing.end() :]

    def load(self, fm: str) -> dict[str, Any]:
        try:
            return {"entries": _mapping(fm, self.first_line)}
        except yaml.YAMLError:
            return {"entries": tuple(self._one_by_one(fm, self.first_line))}

    def _one_by_one(self, block: str, line: int, nested: bool = False) -> Iterator[YamlEntry]:
        """Parse each key alone, so that a fault in one costs only that one its structure."""
        for chunk in _ENTRY_START.split(textwrap.dedent(block)):
            try:
                yield from _mapping(chunk, line)
            except yaml.YAMLError as error:
                if "nesting depth" in str(error):  # libyaml's own limit, met as it looks ahead.
                    raise Invalid(line, _TOO_DEEP) from None
                if not nested and len(self.problems) < MAX_PROBLEMS // 2:
                    self.problems.append(_not_yaml(error, chunk, line))
                if found := _KEY.match(chunk):
                    key, rest = found[1], found[2].expandtabs(2)
                    if key.lower() == "metadata" and not nested:
                        yield YamlEntry(key, line, tuple(self._one_by_one(rest, line, nested=True)))
                    else:
                        yield YamlEntry(key, line, re.sub(r"\s#.*", "", rest).strip())
            line += chunk.count("\n")


def _not_yaml(error: yaml.YAMLError, chunk: str, line: int) -> Problem:
    mark = getattr(error, "problem_mark", None)
    line += min(mark.line, chunk.rstrip().count("\n")) if mark else 0
    cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
    fix = "Indent with spaces" if "\t" in chunk else "Write `key: value`, with the value in quotes"
    return Problem(line, f"not valid YAML ({cause}), so it was read as text. {fix}.")


def _mapping(source: str, first_line: int) -> tuple[YamlEntry, ...]:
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
            raise Invalid(line, f"the YAML alias *{event.anchor} is not expanded. Write it out.")
        anchors.add(getattr(event, "anchor", None))
        if isinstance(event, yaml.ScalarEvent):
            stack[-1].append((line, event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            if len(stack) > MAX_DEPTH:
                raise Invalid(line, _TOO_DEEP)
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
                YamlEntry(key if isinstance(key, str) else "", at, value)
                for (at, key), (_, value) in pairs
            )
            stack[-1].append((starts.pop(), entries))
    if top and not isinstance(top[0][1], tuple):
        raise yaml.YAMLError("expected `key: value`")
    return top[0][1] if top else ()
