"""Shell hooks: the commands in the user's `hooks.yml`, read, verified, run and registered."""

import threading
from collections.abc import Mapping

from observers.events import BeforeToolExecution, Event
from observers.hooks import command, place, rewrite, stdin
from observers.hooks.file import ShellHook, Skipped, read_shell_hooks
from observers.hooks.manager import HooksManager
from observers.hooks.types import Hook, HookContext, HookResult, HookType
from observers.hooks.waiting import HookWaits
from observers.paths import Project

__all__ = [
    "ShellHook",
    "Skipped",
    "read_shell_hooks",
    "register_shell_hooks",
    "run_shell_hook",
    "verify_shell_hooks",
]

DENY = 2


def register_shell_hooks(
    manager: HooksManager, project: Project, *, env: Mapping[str, str] | None = None
) -> list[str]:
    """Register the user's shell hooks, and return a message for each hook or key that is not used.

    They run with `env` if it is given and otherwise our own environment. Never raises.
    """
    messages = []
    for entry in verify_shell_hooks(project, env=env, syntax=False):
        if isinstance(entry, Skipped):
            messages.append(str(entry))
        else:
            messages += (f"{entry.path}: hook {entry.name}: {note}" for note in entry.notes)
            manager.register_hook(entry.kind, Hook(entry.name, _Script(entry, project, env)))
    return messages


def verify_shell_hooks(
    project: Project, *, env: Mapping[str, str] | None = None, syntax: bool = True
) -> list[ShellHook | Skipped]:
    """Read the file, and also skip each hook whose command cannot work. Runs none of them.

    `syntax` has the shell read each command, at the cost of a process for each.
    """
    entries = read_shell_hooks(project)
    root = place.trusted_root(project)
    env = place.environment(project, env, trusted=root is not None)
    for index, hook in enumerate(entries):
        if isinstance(hook, ShellHook):
            reason = command.missing_program(hook.command, root, env)
            if syntax and reason is None:
                reason = command.syntax_error(hook.command)
            if reason is not None:
                entries[index] = Skipped(hook.path, hook.line, reason, hook.event, hook.name)
    return entries


def run_shell_hook(
    hook: ShellHook,
    event: Event,
    project: Project,
    *,
    env: Mapping[str, str] | None = None,
    stop: threading.Event | None = None,
) -> HookResult:
    """Run one hook with `event` on its stdin, until it exits, times out or `stop` is set.

    It runs in `project` only if that is trusted. Exit 0 succeeds, exit 2 on a Before event
    denies, and all else is a failed result.
    """
    from observers.hooks import process

    call = event if hook.rewrite and isinstance(event, BeforeToolExecution) else None
    if call and not rewrite.matches(hook.matcher, call):
        return HookResult(True)
    try:
        with place.hook_place(project, env) as (folder, variables):
            ended = process.run(
                [command.SHELL, "-c", command.expand_home(hook.command)],
                stdin=stdin.payload(event, hook, project.root),
                timeout=hook.timeout,
                cwd=folder,
                env=variables,
                stop=stop,
            )
        if ended.code == 0 and call:
            return rewrite.verdict(hook.name, ended.stdout, call)
        if ended.code == 0:
            return HookResult(True, data={"stdout": ended.stdout})
        if ended.code != DENY or not HookType(hook.kind.__name__).can_deny:
            return HookResult(False, ended.failure(hook.timeout))
        # The shell exits 2 for a typing mistake too, which must not deny every tool.
        if not ended.stdout and (mistake := command.syntax_error(hook.command)):
            return HookResult(False, mistake)
    except (OSError, ValueError) as error:
        return HookResult(False, f"could not start: {error}")
    if hook.rewrite and ended.stderr:
        return HookResult.deny(ended.stderr)
    unexplained = f"Denied by hook {hook.name}" + (f": {ended.stderr}" if ended.stderr else "")
    return HookResult.deny(ended.stdout or unexplained)


class _Script(HookWaits):
    def __init__(self, hook: ShellHook, project: Project, env: Mapping[str, str] | None) -> None:
        self._hook, self._project, self._env = hook, project, env

    def __call__(self, context: HookContext, stop: threading.Event | None = None) -> HookResult:
        assert context.event is not None
        return run_shell_hook(self._hook, context.event, self._project, env=self._env, stop=stop)
