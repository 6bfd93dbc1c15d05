"""The live sessions, as `observers status` prints them."""

import os
from collections.abc import Container, Iterator, Sequence
from datetime import UTC, datetime

from observers.cli import columns
from observers.cli.output import say_json, say_stderr, styled
from observers.status.board import Board, SessionStatus
from observers.util.folders import Folders
from observers.util.text import printable

NONE_LIVE = "No session is live."
_HEAD = ("State", "For", "Agent", "Project", "Cost", "Session")
_COLOURS = {"waiting": "yellow", "waiting?": "yellow", "working": "green", "crashed": "red"}


def board(*, ended: bool, projects: Container[str] | None = None) -> Board:
    return Board(Folders.find(), ended=ended, projects=projects)


def show(board: Board, *, as_json: bool) -> None:
    board.reads_details = as_json
    sessions = board.poll()
    if as_json:
        say_json(as_dict(sessions, board))
        return
    for line in lines(sessions, columns.screen_width()):
        print(line)
    if not sessions:
        say_stderr(
            f"{NONE_LIVE} If an agent is running, `observers doctor` says why it is not seen."
        )
    for warning in board.warnings:
        say_stderr(warning)


def as_dict(sessions: Sequence[SessionStatus], board: Board) -> dict[str, object]:
    return {"sessions": [session.to_dict() for session in sessions], "warnings": board.warnings}


def lines(
    sessions: Sequence[SessionStatus], width: int, height: int | None = None
) -> Iterator[str]:
    """Yield the table. To fit `height`, drop the last sessions' details, and then their rows."""
    if not sessions:
        return
    now = datetime.now(UTC)
    rows = [_row(session, now) for session in sessions]
    words = ("Project", "Agent", "Session", "State")
    head, *table = columns.lines(_HEAD, rows, words=words, colours=_COLOURS, width=width)
    doubts = dict.fromkeys(f"{s.state}? means that {s.doubt}." for s in sessions if s.doubt)
    notes = [styled(line, "dim") for doubt in doubts for line in columns.wrapped(doubt, width)]
    spare = 3 * len(table) if height is None else height - 1 - len(table) - len(notes)
    if spare < 0:
        kept = max(len(table) + spare - 1, 1)
        table, notes = table[:kept], [f"and {len(table) - kept} more", *notes]
    yield head
    for line, session in zip(table, sessions, strict=False):
        yield line
        details = _details(session, width)
        yield from details[len(details) - min(max(spare, 0), len(details)) :]
        spare -= len(details)
    yield from notes


def _row(session: SessionStatus, now: datetime) -> list[str]:
    project = os.path.basename(session.project or "") or session.project or "-"
    return [
        f"{session.state}?" if session.doubt else session.state,
        _age((now - session.since).total_seconds()),
        session.host or "-",
        f"{project} ({session.branch})" if session.branch else project,
        _cost(session),
        session.short_id,
    ]


def _details(session: SessionStatus, width: int) -> list[str]:
    def line(text: str) -> str:
        return columns.clip(printable(" ".join(text[: width * 10].split())), width - 2)

    prompt = session.prompt and styled(line(f"> {session.prompt}"), "dim")
    activity = session.activity and line(session.activity)
    return [f"  {text}" for text in (prompt, activity) if text]


def _age(seconds: float) -> str:
    minutes, seconds = divmod(max(int(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    if hours >= 24:
        return f"{hours // 24}d {hours % 24:02}h"
    if hours:
        return f"{hours}h {minutes:02}m"
    return f"{minutes}m {seconds:02}s" if minutes else f"{seconds}s"


def _cost(session: SessionStatus) -> str:
    known = session.known_cost_usd
    return "-" if known is None else dollars(known, partial=session.cost_usd is None)


def dollars(amount: float, *, partial: bool) -> str:
    return f"${amount:,.{4 if 0 < amount < 0.01 else 2}f}{'+' if partial else ''}"
