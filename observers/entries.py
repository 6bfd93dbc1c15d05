"""Moved to `observers.journal.entries`."""

from observers.journal.entries import Entry, Record, Seen

__all__ = ["Entry", "Record", "Seen"]
