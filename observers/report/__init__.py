"""What the journal says happened, as data or as a page."""

from observers.report.api import render_page, summarize

__all__ = ["render_page", "summarize"]
