import os

from msgspec.structs import replace

from observers.cli.options import DirArgument, ProjectOption, find_project
from observers.cli.output import say
from observers.errors import ObserversError
from observers.paths import real
from observers.trust.approve import forget
from observers.trust.decide import decide
from observers.trust.store import read_store


def command(folder: DirArgument = None, project: ProjectOption = None) -> None:
    """Forget that a project was trusted or denied. Its skills stop within two seconds."""
    named = folder or project
    if named is None or os.path.isdir(named):
        here = find_project(named)
    else:
        here = replace(find_project(None), root=real(named))  # It has been deleted.
    known = forget(here)
    if decide(read_store(here)[0], here.root).decision == "trusted":
        raise ObserversError(
            f"{here.root} is still trusted, as a worktree of a trusted repository. "
            "To stop it alone, run `observers deny` in it."
        )
    say(f"{here.root} is no longer trusted." if known else f"{here.root} was not trusted.")
