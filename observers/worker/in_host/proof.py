"""How far this system confines a worker: proved by probes, once for each template."""

import shlex
import socket
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import get_args

from msgspec.structs import replace

from observers.config import Confinement, WorkersConfig
from observers.manifests.added import is_ready_made_code
from observers.manifests.model import ENTRY_POINT, Skill
from observers.paths import Project, real
from observers.trust.choices import Access
from observers.trust.store import Grants
from observers.worker.in_host.forker import TEMPLATES, TemplateProcess
from observers.worker.in_host.policy import make_policy, template_environment
from observers.worker.in_host.process import WorkerFault, WorkerProcess
from observers.worker.protocol import Confined, Targets

_LEVELS = get_args(Confinement)


def probe(project: Project) -> Confined:
    """Return this system's proved confinement, for a command that starts no other worker."""
    TEMPLATES.hold(probe)
    try:
        return prove(project, TEMPLATES.get(template_environment(project)))
    except (WorkerFault, OSError) as error:
        return Confined("process", [str(error)])
    finally:
        TEMPLATES.release(probe)


def prove(project: Project, template: TemplateProcess) -> Confined:
    """Return what the probes found in a worker of `template`. Raises `WorkerFault`."""
    with template.proving:
        if template.proof is None:
            try:
                template.proof = _run_probes(project)
            except OSError as error:
                raise WorkerFault("StartFailed", f"the probes could not run: {error}") from None
        return template.proof


def weaker(one: Confined, other: Confined) -> Confined:
    return min(one, other, key=lambda each: _LEVELS.index(each.level))


def is_enough(confined: Confined, config: WorkersConfig) -> bool:
    return _LEVELS.index(confined.level) >= _LEVELS.index(config.min_confinement)


def needs_confinement(skill: Skill, grants: Grants) -> bool:
    """Return whether a skill has code that may not run below `workers.min_confinement`."""
    if not skill.sources or skill.bundled or grants.unconfined:
        return False
    if skill.sources.keys() != {ENTRY_POINT}:
        return True
    return not is_ready_made_code(skill.sources[ENTRY_POINT])


def shortfall(confined: Confined, config: WorkersConfig) -> str | None:
    """Return what this system lacks, or `None` if its confinement is enough."""
    if is_enough(confined, config):
        return None
    return (
        f"this system's confinement is {confined.level}, and `workers.min_confinement` asks for "
        f"{config.min_confinement}: {'; '.join(confined.gaps)}"
    )


def refusal(skill: Skill, confined: Confined, config: WorkersConfig) -> str | None:
    """Return why code that needs confinement is not run, or `None` if there is enough."""
    cause = shortfall(confined, config)
    return f"its code is not run, because {cause}. {_fix(skill)}" if cause else None


def brief_refusal(skill: Skill, confined: Confined) -> str:
    """Return the first cause alone. A desktop cuts a long notification, and the command with it."""
    return f"this system cannot confine it: {confined.gaps[0]}. {_fix(skill)}"


def _fix(skill: Skill) -> str:
    command = f"observers allow {shlex.quote(skill.selector)} --unconfined"
    return f"To run it with your full rights, run: {command}"


def _run_probes(project: Project) -> Confined:
    with ExitStack() as stack:
        top = real(stack.enter_context(tempfile.TemporaryDirectory(prefix="observers-")))
        own, state, closed = top / "own", top / "state", top / "closed"
        for folder in (own, state, closed):
            folder.mkdir()
            (folder / "file").touch()
        targets = Targets(
            file=str(closed / "file"),
            readable_file=str(own / "file"),
            tcp_port=_listen(stack, socket.SOCK_STREAM),
            udp_port=_listen(stack, socket.SOCK_DGRAM),
            unix_socket=_listen_at(stack, closed / "socket"),
        )
        policy = make_policy(project, own, state, Access(denied=(closed,)), WorkersConfig())
        worker = WorkerProcess(replace(policy, probe=targets), template_environment(project))
        stack.callback(worker.dispose)
        return worker.ready()


def _listen(stack: ExitStack, kind: int) -> int:
    """Return the port of a loopback socket, or 0 if this process itself can have none."""
    try:
        listener = stack.enter_context(socket.socket(socket.AF_INET, kind))
        listener.bind(("127.0.0.1", 0))
        if kind == socket.SOCK_STREAM:
            listener.listen()
    except OSError:
        return 0
    return int(listener.getsockname()[1])


def _listen_at(stack: ExitStack, path: Path) -> str:
    # The path may be too long for a socket. The probe is refused before that matters.
    with suppress(OSError):
        listener = stack.enter_context(socket.socket(socket.AF_UNIX))
        listener.bind(str(path))
        listener.listen()
    return str(path)
