"""`observers status --line`: the live sessions in a few words, for a status bar or a prompt."""

from collections.abc import Sequence

from observers.cli.status_table import dollars
from observers.status.board import STATES, Board, SessionStatus


def show(board: Board) -> None:
    print(line(board.poll()))


def line(sessions: Sequence[SessionStatus]) -> str:
    """Return, for example, `1 waiting, 2 working, $3.10`. It holds no text of any session's."""
    parts = []
    for state in STATES:
        if found := [session for session in sessions if session.state == state]:
            doubt = "?" if any(session.doubt for session in found) else ""
            parts.append(f"{len(found)} {state}{doubt}")
    known = [each.known_cost_usd for each in sessions if each.known_cost_usd is not None]
    if known:
        parts.append(dollars(sum(known), partial=any(each.has_unknown_cost for each in sessions)))
    return ", ".join(parts)
