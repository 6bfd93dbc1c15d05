"""Where Codex keeps its transcripts, which it calls rollouts."""

from collections.abc import Iterator, Mapping
from pathlib import Path

from observers.hosts.engine.facts import Cursor, Fact
from observers.hosts.engine.transcript import Reader, files_below


def _facts(cursor: Cursor) -> Iterator[Fact]:
    from observers.hosts.codex import reading

    return reading.facts(cursor)


def _find(home: Path, environ: Mapping[str, str]) -> Iterator[str]:
    folder = Path(environ.get("CODEX_HOME") or home / ".codex")
    for part in ("sessions", "archived_sessions"):
        for name, path in files_below(folder / part):
            if name.endswith((".jsonl", ".jsonl.zst")):
                yield path


READER = Reader(facts=_facts, find=_find)
