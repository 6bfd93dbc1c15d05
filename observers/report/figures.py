"""All that a report knows of some sessions. Those of different sessions add up."""

from collections import Counter
from operator import itemgetter
from typing import Any

from msgspec import Struct, field

from observers.report import best
from observers.report.chains import Chains
from observers.report.checkpoints import Checkpoints
from observers.report.permissions import Permissions
from observers.report.sessions import SessionTotals
from observers.report.skills import SkillUse
from observers.report.tools import Tools
from observers.report.turns import Turns

when = itemgetter("timestamp")


class Figures(Struct):
    """It is plain data, so the journal can keep it."""

    sessions: dict[str | None, SessionTotals] = {}
    turns: Turns = field(default_factory=Turns)
    tools: Tools = field(default_factory=Tools)
    permissions: Permissions = field(default_factory=Permissions)
    chains: Chains = field(default_factory=Chains)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    skills: SkillUse = field(default_factory=SkillUse)
    #: The number of edits, by path.
    files: dict[str, int] = {}
    #: The latest notifications, how many of them are listed, and how many there were.
    notifications: list[dict[str, Any]] = []
    listed: int = 100
    notified: int = 0
    projects: set[str | None] = set()
    #: The numbers of events and of records, by their skills as the journal joins them.
    seen: dict[str, int] = {}
    recorded: dict[str, int] = {}
    #: How many entries there were, and how many of them this release cannot read.
    entries: int = 0
    unreadable: int = 0

    @classmethod
    def listing(cls, most: int) -> "Figures":
        """Return empty figures that will list so many turns, decisions and notifications."""
        return cls(turns=Turns(most), permissions=Permissions(most), listed=most)

    def merge(self, other: "Figures") -> None:
        """Add the figures of other sessions."""
        self.sessions |= other.sessions
        self.turns.merge(other.turns)
        self.tools.merge(other.tools)
        self.permissions.merge(other.permissions)
        self.chains.merge(other.chains)
        self.checkpoints.merge(other.checkpoints)
        self.skills.merge(other.skills)
        self.notifications = best.trim(self.notifications + other.notifications, self.listed, when)
        self.notified += other.notified
        self.projects |= other.projects
        for name in ("files", "seen", "recorded"):
            setattr(self, name, Counter(getattr(self, name)) + Counter(getattr(other, name)))
        self.entries += other.entries
        self.unreadable += other.unreadable
