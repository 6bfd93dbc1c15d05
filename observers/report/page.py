"""The report as one HTML file, which needs no server and can reach no network."""

import base64
import hashlib
from importlib import resources
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from observers.journal.reader import Query
from observers.paths import Project
from observers.report import formats, tables
from observers.report.summary import read_summary
from observers.report.timeline import Timeline
from observers.util.text import printable

_STYLES = ("page.css", "waterfall.css")
_SCRIPTS = ("model.js", "details.js", "overview.js", "waterfall.js", "charts.js", "main.js")
_BARS = 6


def read_page(here: Project, query: Query) -> tuple[str, dict[str, Any]]:
    """Return the page for the entries of `query`, and the summary that it shows."""
    timeline = Timeline()
    summary = read_summary(here, query, timeline)
    if timeline.added > timeline.kept:
        summary["warnings"].append(
            f"The timeline shows the latest {timeline.kept:,} of {timeline.added:,} rows; the "
            "figures cover them all. Choose a part with --session or --since."
        )
    script = "\n".join(map(_asset, _SCRIPTS))
    # In JSON these bytes occur only inside strings. With no `<`, nothing can end the element.
    data = msgspec.json.encode(timeline.rows()).replace(b"<", b"\\u003c").decode()
    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(duration=formats.duration, cost=formats.cost)
    page = environment.from_string(_asset("page.html")).render(
        subject=tables.subject(summary),
        period=tables.period(summary),
        summary=summary,
        tables=tables.tables(summary),
        tools=[tool for tool in summary["tools"] if tool["timed"]][:_BARS],
        models=summary["usage"][:_BARS],
        style=Markup("\n".join(map(_asset, _STYLES))),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=Markup(data),
    )
    return page, summary


def _asset(name: str) -> str:
    return (resources.files("observers.report") / "assets" / name).read_text(encoding="utf-8")
