"""A skill's grants as the user reads them: as flags of `allow`, and in plain words."""

from collections.abc import Iterator

from observers.manifests.model import Skill
from observers.runtime.survey import Survey
from observers.trust.store import LISTS, SWITCHES, Grants
from observers.worker.in_host import proof

UNCONFINED_WARNING = (
    "Unconfined code has your full rights. It can read your keys and every project, change or "
    "delete your files, start any program, and send all of it anywhere."
)


def as_flags(grants: Grants) -> str:
    switches = (f"--{name.replace('_', '-')}" for name in SWITCHES if getattr(grants, name))
    lists = (f"--{name} {value}" for name in LISTS for value in getattr(grants, name))
    return " ".join((*switches, *lists))


def in_plain_words(skill: Skill, grants: Grants) -> Iterator[str]:
    """Yield a sentence for what the skill's code can do, and one for what it could send where."""
    if grants.unconfined:
        yield UNCONFINED_WARNING
        return
    known = ["the events that it declares, with any prompts, commands and output in them"]
    if skill.scope == "project":
        known.append("every file of this project, `.env` included")
    elif grants.read_project:
        known.append("every file of each project that you work in and have not denied")
    known += dict.fromkeys((*grants.read, *grants.write))
    known += (f"the variable {name}" for name in grants.env)
    yield f"It can read {'; '.join(known)}."
    if grants.write:
        yield f"It can change or delete {', '.join(grants.write)}."
    if grants.exec:
        yield "It can start programs, which are confined as it is."
    if grants.network:
        yield "It could send all that it can read to any host, on the internet or on this machine."
    elif grants.connect:
        yield f"It could send all that it can read to {', '.join(grants.connect)}."
    else:
        yield "It cannot connect to anything. It can notify you."


def unenforced_warning(found: Survey) -> str | None:
    """Return a warning if the user's setting lets code run where those sentences do not hold."""
    workers = found.config.workers
    if workers.min_confinement == "kernel":
        return None
    confined = proof.probe(found.project)
    if not (confined.gaps and proof.is_enough(confined, workers)):
        return None
    return (
        "This system does not enforce those limits, and `workers.min_confinement` lets code run "
        f"anyway: {confined.gaps[0]}."
    )
