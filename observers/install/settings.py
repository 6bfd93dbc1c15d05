"""A host's settings file: finding it, and putting our hooks in or taking them out."""

import json
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from observers.errors import ObserversError
from observers.hosts.host import Host
from observers.install import scripts
from observers.install.jsonc import Document
from observers.paths import Folders, real
from observers.util import files, text

EMPTY = "{}\n"


def locate(host: Host, folders: Folders) -> Path:
    """Return the file that the host reads. Its variable speaks only for this process's home."""
    where, moved = host.settings, os.environ.get(host.settings.variable)
    if moved and folders.home == real(os.path.expanduser("~")):
        return Path(os.path.abspath(os.path.expanduser(moved)), where.below_variable, where.file)
    return folders.home / where.folder / where.file


def read(path: Path) -> str | None:
    """Return a file's text, from which `encode` gives the same bytes, or `None` if it is absent."""
    try:
        data = files.read_regular(path)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ObserversError(f"{path} cannot be read: {error.strerror}.") from None
    if not (encoding := text.sniff_encoding(data)).startswith("utf-8"):
        raise _untouched(path, f"it is {encoding.upper()}", "Save it as UTF-8")
    return data.decode(errors="surrogateescape")


def encode(source: str) -> bytes:
    return source.encode(errors="surrogateescape")


def parse(host: Host, path: Path, source: str | None) -> Document:
    """Return the settings, or raise `ObserversError` if the host could not use them either."""
    source = source if source and source.strip("\ufeff \t\r\n") else EMPTY
    try:
        document = Document(source, comments=host.settings.comments)
    except json.JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg}"
        if source[error.pos : error.pos + 2] in ("//", "/*") and not host.settings.comments:
            cause = f"{host.title} allows no comments here"
        elif re.match(r",\s*[}\]]", source[source.rfind(",", 0, error.pos + 1) :]):
            # Python 3.13 points at the comma, and earlier versions at the bracket.
            cause = "not valid JSON: a comma before the closing bracket"
        raise _untouched(f"{path}:{error.lineno}", cause, "Correct it") from None
    except (RecursionError, ValueError):
        raise _untouched(
            path, "it is nested too deeply or a number is too long", "Correct it"
        ) from None
    if not isinstance(document.data, dict) or not isinstance(document.data.get("hooks", {}), dict):
        raise _untouched(path, 'expected an object like {"hooks": {...}}', "Correct it")
    for event in host.handlers:
        if not isinstance(document.data.get("hooks", {}).get(event, []), list):
            raise _untouched(path, f"`hooks.{event}` must be a list", "Correct it")
    return document


def ours(document: Document) -> Iterator[tuple[str, int, int, dict[str, Any]]]:
    """Yield the event, the group's position, the position in it and the entry of our hooks."""
    for event, groups in document.data.get("hooks", {}).items():
        for number, group in enumerate(groups if isinstance(groups, list) else ()):
            entries = group.get("hooks") if isinstance(group, dict) else None
            for index, entry in enumerate(entries if isinstance(entries, list) else ()):
                if isinstance(entry, dict) and scripts.is_ours(entry.get("command")):
                    yield event, number, index, entry


def arrange(
    host: Host, document: Document, wanted: Mapping[str, object], keep: Collection[str] = ()
) -> None:
    """Make `wanted`, an entry for each event, our only hooks.

    Ours go last and are then changed in place, because Codex ties approval to a position.
    A list or `hooks` itself that this leaves empty goes too, unless it is named in `keep`.
    """
    found = list(ours(document))
    first = {event: (number, index) for event, number, index, _ in reversed(found)}
    for event, number, index, entry in reversed(found):
        groups, place = document.data["hooks"][event], ("hooks", event, number, "hooks", index)
        if event in wanted and first[event] == (number, index):
            if entry != wanted[event]:
                document.replace(place, wanted[event])
        elif len(groups[number]["hooks"]) > 1:
            document.remove(place)
        else:
            document.remove(place[:3] if len(groups) > 1 or event in keep else place[:2])
    if wanted and "hooks" not in document.data:
        document.append((), {}, "hooks")
    for event in (event for event in wanted if event not in first):
        matcher = {"matcher": host.matchers[event]} if event in host.matchers else {}
        group = {**matcher, "hooks": [wanted[event]]}
        if event in document.data["hooks"]:
            document.append(("hooks", event), group)
        else:
            document.append(("hooks",), [group], event)
    if found and not document.data["hooks"] and "hooks" not in keep:
        document.remove(("hooks",))


def _untouched(where: object, cause: str, fix: str) -> ObserversError:
    return ObserversError(f"{where}: {cause}. The file is left as it is. {fix}, and try again.")
