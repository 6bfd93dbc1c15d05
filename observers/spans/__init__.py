"""The one tree of sessions, turns, sub-agents and calls, which grows an event at a time."""

from observers.spans.model import SessionSpan, Span
from observers.spans.tree import Tree

__all__ = ["SessionSpan", "Span", "Tree"]
