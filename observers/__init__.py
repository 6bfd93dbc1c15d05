"""Trust-scoped, read-only observers for agent skills, in any host."""

__version__ = "0.1.0"
