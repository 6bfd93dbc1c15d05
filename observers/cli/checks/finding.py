"""What a check is given, and what it gives back."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from observers.hosts import HOSTS
from observers.paths import Project
from observers.runtime.survey import Survey
from observers.worker.protocol import Confined

Level = Literal["ok", "note", "problem"]
#: A loss older than this is only a note, and no longer a problem.
RECENT_SECONDS = 86_400


class Finding(NamedTuple):
    level: Level
    subject: str
    message: str
    fix: str | None = None


class HostReport(Struct, kw_only=True):
    """One of `hosts` in `doctor --json`."""

    name: str
    settings: str
    installed: bool = False
    approved: bool | None = None
    gate: bool = False
    last_event: datetime | None = None


class Facts(NamedTuple):
    """What several checks need, found once."""

    survey: Survey
    #: The hosts that have our hooks.
    installed: list[HostReport]
    #: What the probes found, if any skill has a worker.
    confined: Confined | None

    @property
    def project(self) -> Project:
        return self.survey.project

    def is_sent(self, event: str) -> bool:
        """Say whether an installed host sends the event of that name."""
        return any(HOSTS[host.name].gives(event) for host in self.installed)
