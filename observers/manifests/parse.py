"""The one parser of SKILL.md and PLUGIN.md, for listing, for review and for running."""

import re
from typing import Any

from observers import events
from observers.events.taxonomy import fold
from observers.manifests.model import Manifest, Problem, as_name
from observers.manifests.yaml_text import MAX_PROBLEMS, Invalid, YamlEntry, line_at, read_entries
from observers.util import text

_MENTION = re.compile(r"runtime[-_]?hooks|^[ \t]*runtime[-_ ]?hooks?[ \t]*:", re.I | re.M)
_MENTION_AS_KEY = re.compile(r"""^[ \t"'{]*runtime[-_ ]?hooks?["']?[ \t]*[:=]""", re.I | re.M)
_NAME = re.compile(r"[^\s,;|\[\]'\"`\u2018\u2019\u201c\u201d\u3001\uff0c\uff1b]+")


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
        entries = read_entries(source, problems)
        name = _text_of("name", entries, problems) or folder_name
        description = _text_of("description", entries, problems)
        if declarations := _declarations(entries):
            hooks = _hooks(declarations, problems)
        elif mentioned:
            problems.append(_misplaced(source))
    except Invalid as invalid:
        problems.append(invalid.problem)
    return Manifest(as_name(name), description, hooks, tuple(problems) if mentioned else ())


def _named(key: str, entries: tuple[YamlEntry, ...]) -> list[YamlEntry]:
    return [entry for entry in entries if fold(entry.key) == key]


def _text_of(key: str, entries: tuple[YamlEntry, ...], problems: list[Problem]) -> str:
    found = _named(key, entries)
    if len(found) > 1:
        problems.append(Problem(found[1].line, f"`{key}` is a duplicate key; the first is used."))
    return found[0].value.strip() if found and isinstance(found[0].value, str) else ""


def _declarations(entries: tuple[YamlEntry, ...]) -> list[YamlEntry]:
    found = _named("runtimehooks", entries)
    for metadata in _named("metadata", entries):
        if isinstance(metadata.value, tuple):
            found += _named("runtimehooks", metadata.value)
    return sorted(found, key=lambda entry: entry.line)


def _hooks(
    declarations: list[YamlEntry], problems: list[Problem]
) -> tuple[type[events.Event], ...]:
    first, *others = declarations
    names = _names(first.value, first.line)
    folded = set(map(fold, names))
    for other in others:
        if set(map(fold, _names(other.value, other.line))) != folded:
            raise Invalid(
                other.line, f"`runtime_hooks` is a duplicate of line {first.line}. Keep one."
            )
    hooks: dict[type[events.Event], None] = {}
    for name in dict.fromkeys(names):
        try:
            hooks[events.resolve(name)] = None
        except ValueError as error:
            problems.append(Problem(first.line, f"{error} It is ignored."))
        if len(problems) > MAX_PROBLEMS:
            raise Invalid(first.line, "`runtime_hooks` is not a list of event names.")
    if not names:
        problems.append(Problem(first.line, "no event is declared. `observers events` lists them."))
    return tuple(hooks)


def _names(value: Any, line: int) -> list[str]:
    if isinstance(value, list):
        return [name for item in value for name in _names(item, line)]
    if isinstance(value, tuple):
        raise Invalid(line, "`runtime_hooks` takes event names, not `key: value` pairs.")
    return [name for name in _NAME.findall(value) if fold(name)]


def _misplaced(source: str) -> Problem:
    """Explain a mention that declares nothing: a mistake if it looks like the key, else prose."""
    in_prose = re.sub(r"(?ms)^```.*?(?:^```|\Z)", lambda m: "\n" * m[0].count("\n"), source)
    if as_key := _MENTION_AS_KEY.search(in_prose):
        return Problem(
            line_at(in_prose, as_key.start()),
            "this declares nothing. Write `runtime_hooks:` between the two `---` lines that "
            "open the file, at the top level or directly under `metadata:`.",
            "error",
        )
    mention = _MENTION.search(source)
    return Problem(
        line_at(source, mention.start() if mention else 0),
        "`runtime_hooks` is mentioned here, but is not a key of the frontmatter.",
        "note",
    )
