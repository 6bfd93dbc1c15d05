"""What our commands and the daemon need of a runtime, and a host does not."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from observers.events import Event
from observers.runtime.api import ALL_SCOPES, Runtime, deadline_in

if TYPE_CHECKING:
    from observers.dispatch.recorder import Tap
    from observers.manifests.model import Scope
    from observers.paths import Project
    from observers.runtime.roster import Voice
    from observers.runtime.survey import Survey


def open_runtime(
    project: Project,
    *,
    scopes: Iterable[Scope] = ALL_SCOPES,
    journal: bool = True,
    shell_hooks: bool = False,
    voice: Voice = "stand-in",
    tap: Tap | None = None,
    export: bool = True,
) -> Runtime:
    """Load a runtime for a part of ours that relays another host's events.

    `tap` gets each entry that the journal gets, or would. `export` is for live events.
    """
    runtime = Runtime()
    runtime._open(
        project,
        scopes,
        journal=journal,
        shell_hooks=shell_hooks,
        voice=voice,
        tap=tap,
        export=export,
    )
    return runtime


def journalled(runtime: Runtime, timeout: float | None) -> bool:
    """Wait for the journal and for no observer. Say whether it has all that was emitted.

    After a storage fault has lost an entry, this is false for the rest of the runtime's life.
    """
    recorder = runtime._dispatcher.recorder
    return runtime._dispatcher.journalled(deadline_in(timeout)) and not (recorder and recorder.lost)


def record_hook_failure(runtime: Runtime, name: str, event: Event | None, error: str) -> None:
    """Journal the failure of a host hook that ran outside `runtime.hooks`."""
    runtime._record_hook_failure(name, event, error, None)


def survey_of(runtime: Runtime) -> Survey:
    """Return what a runtime found when it last looked."""
    return runtime._skills().survey
