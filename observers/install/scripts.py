"""The shell that runs on the agent's path, and the commands that the host's settings hold."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from observers.daemon import spool
from observers.daemon.environment import DESKTOP, SYSTEM_PATH
from observers.daemon.layout import Layout
from observers.hosts.host import Host
from observers.util import python

SHELL = "/bin/sh"
HEADER = "# Written by `observers install`, format 1. Edits are overwritten.\n"
_OURS = re.compile(r"agent-hooks[/\\]observers-[a-z-]+\.sh| -m observers\.hosts\.entry ")
_GATED = re.compile(r"[/\\]observers-[a-z-]+-gate\.sh| -m observers\.hosts\.entry .* --gate ")
_PACKAGE = Path(__file__).parent.parent / "hosts/launch.py"

# Only `cat` is a process. Opening the pipe both ways lets the second open succeed with no
# daemon, and once the first is closed the write fails unless a daemon reads it. That takes
# `exec`: bash keeps a copy of what it closes for one command. The daemon's starter inherits the
# pipe, so hooks that follow at once do not start another.
_HOOK = """\
observers_start() {{
    if [ -p {wake} ]; then
        {{ {detach} "$@" <&3 3<&- & }} 3<>{wake}
    else
        {detach} "$@" &
    fi
}}
observers_wake() {{
    [ -p {wake} ] && [ -r {wake} ] && [ -w {wake} ] || return
    exec 3<>{wake} 4>>{wake}
    exec 3<&-
    echo >&4
}}
observers_hook() {{
    [ -f {package} ] && [ -x {python} ] || return
    umask 077
    set -C +f
    trap '' HUP PIPE XFSZ
    observers_parent=$1 observers_n=0
    [ -d {spool} ] || {mkdir} -p {spool} || return
    set -- {spool}/*
    if [ -e {full} ] || [ $# -ge {max_files} ]; then
        printf . >>{dropped}
        observers_start
        return 1
    fi
    while [ -e {file} ]; do observers_n=$((observers_n + 1)); done
    {{
        printf '%s\\0' {magic} "parent=$observers_parent" "pid={pid}" "cwd=$PWD" \\
            {desktop} '' &&
            LC_ALL=C {cat} && printf '\\0end\\n'
    }} >{file} || return
    if ! observers_wake; then
        observers_start
    elif [ $(($# % 8)) = 0 ]; then
        {detach} measure &
    fi
    return 0
}}
observers_hook "${{1-$PPID}}" >/dev/null 2>&1 || {cat} >/dev/null 2>&1 || true
"""

_STARTER = """\
umask 077
cd /
{mkdir} -p {daemon}
read -r limit <{limit}
used=$({du} -sk {spool})
if [ "${{used%%[!0-9]*}}" -gt "${{limit:-262144}}" ]; then : >{full}; else {rm} -f {full}; fi
[ "${{1-}}" = measure ] || exec {launch} {folders} 2>{start_log}
"""

# Whatever goes wrong in Python, the call is allowed and still observed.
_GATE = """\
[ -f {hooks_file} ] || exec {shell} {hook} "${{1-}}"
observers_payload=$({cat})
if observers_answer=$(printf %s "$observers_payload" |
    {entry} {host} {folders} --gate "--parent=${{1-}}" 2>/dev/null)
then
    printf %s "$observers_answer"
else
    printf %s "$observers_payload" | {shell} {hook} "${{1-}}"
fi
exit 0
"""


def scripts(layout: Layout, host: Host, *, gate: bool) -> dict[Path, bytes]:
    """Return the files that a host's hooks need. Every path in them is fixed and absolute."""
    paths = {name: path for name, path in vars(layout).items() if isinstance(path, Path)}
    paths |= {"package": _PACKAGE, "hook": layout.script(host.name)}
    paths |= {"hooks_file": layout.folders.hooks_file, "python": Path(sys.executable)}
    words = {name: shlex.quote(str(path)) for name, path in paths.items()}
    words |= {name: shlex.quote(_program(name) or name) for name in ("cat", "du", "mkdir", "rm")}
    words |= {
        "host": host.name,
        "shell": SHELL,
        "launch": shlex.join(python.command("observers.hosts.launch")),
        "entry": shlex.join(python.command("observers.hosts.entry")),
        "folders": shlex.join(layout.arguments()),
        "file": f'{words["spool"]}/{host.name}.$$."$observers_n"',
        "magic": shlex.quote(spool.MAGIC),
        "max_files": str(spool.MAX_FILES),
        "pid": f"${{{host.pid_variable}-}}" if host.pid_variable else "",
        "desktop": " ".join(f'"{name}=${{{name}-}}"' for name in DESKTOP),
        "detach": shlex.join(filter(None, [_program("setsid"), SHELL, str(layout.starter)])),
    }
    texts = {layout.starter: _STARTER, layout.script(host.name): _HOOK}
    if gate:
        texts[layout.script(host.name, gate=True)] = _GATE
    return {path: os.fsencode(HEADER + text.format_map(words)) for path, text in texts.items()}


def command(layout: Layout, host: Host, *, gate: bool, shell: bool) -> str:
    """Return a hook's command. It exits 0 with all of our files gone, or hosts would block."""
    if not shell:
        words = [sys.executable, "-I", "-m", "observers.hosts.entry", host.name]
        words += [*layout.arguments(), *(["--gate"] if gate else [])]
        line = (
            " ".join(map(_quote, words)) if os.name == "posix" else subprocess.list2cmdline(words)
        )
        return f"{line} 2>{os.devnull} || exit 0"
    script = _quote(str(layout.script(host.name, gate=gate)))
    if gate:
        return f'{SHELL} {script} "$PPID" 2>/dev/null || true'
    # The host's own shell reads the script, which saves a process. Codex uses the user's shell,
    # and where that is zsh or fish the first part fails and the second runs.
    quiet = ">/dev/null 2>&1"
    return f'command . {script} {quiet} || {SHELL} {script} "$PPID" {quiet} || true'


def is_ours(command: object) -> bool:
    """Say whether a hook's command was written by `command`, for whatever folders."""
    return isinstance(command, str) and bool(_OURS.search(command))


def is_gate(text: str) -> bool:
    """Say whether `text` holds a command of ours that runs the gate."""
    return bool(_GATED.search(text))


def _quote(word: str) -> str:
    # Gemini CLI expands `$NAME` in its settings, even between quotes.
    return shlex.quote(word).replace("$", "$''")


def _program(name: str) -> str | None:
    return shutil.which(name, path=f"/usr/bin:/bin:{SYSTEM_PATH}") or shutil.which(name)
