"""Links into the page's timeline. They hold ids and names, so they outlast a rewritten page."""

from urllib.parse import urlencode

from observers.report.page_text import readable
from observers.report.tables import Row
from observers.report.timeline import TimelineRow


class Links:
    """Each method returns `None` if the timeline has nothing for the link to show."""

    def __init__(self, rows: list[TimelineRow]) -> None:
        self._filters: set[tuple[str, str]] = set()
        self._rows: dict[object, TimelineRow] = {}
        for row in rows:
            self._filters.update(row.groups.items())
            self._filters.update(("event", name) for name in row.events)
            self._filters.update(("skill", name) for name in row.skills)
            keys: list[object] = [*row.ids, (row.kind, row.stamp)]
            if row.details.get("record") == "notification":
                keys.append(("notification", row.stamp, row.details["skill"]))
            elif row.name == "PermissionResolved":
                keys.append(("decision", row.stamp, row.details.get("tool_name", "")))
            self._rows.update({(row.session, key): row for key in keys})

    def to_filter(self, **filters: str | None) -> str | None:
        """Return the link to the rows of an event, a skill, or a group such as `tool`."""
        pairs = [(name, readable(value or "")) for name, value in filters.items()]
        return f"#{urlencode(pairs)}" if self._filters.issuperset(pairs) else None

    def row_of(self, about: Row) -> TimelineRow | None:
        """Return the timeline's row for a row of the summary."""
        return self._rows.get((about.get("session_id"), _key(about)))


def link_to(row: TimelineRow) -> str:
    address = {"session": row.session or ""}
    if row.kind != "session":
        address["at"] = row.record_id or row.ids[0]
    return f"#{urlencode(address)}"


def _key(about: Row) -> object:
    event_id = about.get("event_id") or about.get("chain_id")
    if event_id:
        return event_id
    if "timestamp" not in about:
        return "session", ""
    if "skill" in about:
        return "notification", about["timestamp"], about["skill"]
    if "decision" in about:
        return "decision", about["timestamp"], readable(about["tool"] or "")
    return "turn", about["timestamp"]
