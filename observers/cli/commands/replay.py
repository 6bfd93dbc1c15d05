import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from typing import Annotated

import typer

from observers import recording
from observers.cli import pipes, silence
from observers.cli.connecting import parse_host
from observers.cli.entries import say_entry
from observers.cli.options import JsonOption, ProjectOption, find_project
from observers.cli.output import say_stderr
from observers.errors import ObserversError
from observers.hosts import DIALECTS
from observers.journal.entries import Entry, Seen
from observers.journal.withdrawal import withdraw
from observers.paths import Project
from observers.runtime.relay import Relay
from observers.util.text import count


def command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="JSON Lines, or - for stdin.")],
    host: Annotated[
        str | None,
        typer.Option(metavar="H", help=f"The lines are payloads of {', '.join(DIALECTS)}."),
    ] = None,
    record: Annotated[bool, typer.Option("--record", help="Write to the journal too.")] = False,
    project: ProjectOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run the observers over a recording, and print what they saw and recorded."""
    host = host if host is None or host in DIALECTS else parse_host(host).name
    here = find_project(project)
    with ExitStack() as stack:
        try:
            stream = sys.stdin.buffer if file == "-" else stack.enter_context(open(file, "rb"))
        except OSError as error:
            raise ObserversError(f"{file} cannot be read: {error.strerror}.") from None
        lines = recording.read_lines(stream)
        bad_lines = replay(here, lines, host, record=record, as_json=as_json)
    for number, cause in bad_lines:
        say_stderr(f"{'stdin' if file == '-' else file}, line {number}: {cause}", "red")
    raise typer.Exit(1 if bad_lines else 0)


def replay(
    project: Project, lines: Iterable[str], host: str | None, *, record: bool, as_json: bool
) -> list[recording.BadLine]:
    """Play `lines` and print each entry, then say what each skill saw, or why it saw nothing."""
    seen: Counter[str] = Counter()
    emitted_ids: set[str] = set()

    def show(entry: Entry) -> None:
        seen.update(entry.skills if isinstance(entry, Seen) else ())
        if record and host and isinstance(entry, Seen):
            emitted_ids.add(entry.event.event_id)
        say_entry(entry.to_dict(), as_json)

    with Relay(project, journal=record, quiet=True, tap=show, export=False) as runtime:
        found = runtime.survey
        played = recording.play(runtime, lines, str(project.root), host)
        stored = runtime.journalled(None)
    if emitted_ids and stored:
        withdraw(project.folders.journal_file, played.keys, emitted_ids)
    counts = (
        f"{s.skill.label} saw {seen[s.skill.label]:,}"
        for s in found.statuses
        if not s.skill.bundled and s.skill.valid and s.state != "shadowed"
    )
    if not pipes.is_closed():
        say_stderr("; ".join([f"Replayed {count(played.events, 'event')}", *counts]) + ".", "dim")
        silence.warn_about_silent(found)
    if not stored:
        raise ObserversError("Not all of it was recorded: the journal could not be written.")
    return played.bad_lines
