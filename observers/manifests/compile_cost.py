"""Trying a project's code in a limited process, before this one compiles it. None of it is run.

No limit on size bounds Python's compiler: it doubles the code at each nested `finally`, so that
1 KB can take gigabytes.
"""

import marshal
import subprocess
import sys
from functools import lru_cache

from observers.manifests.model import Skill

MAX_MEMORY_MB = 256
# Of processor time, so that a busy machine changes nothing.
_SECONDS_FOR_ANY_SKILL = 0.5
_SECONDS_PER_MB = 10
_MAX_SECONDS = 30

# Prints one byte for each source that it gets through. A syntax error is the caller's to report.
_TRIAL = """
import _ast, _signal, marshal, os, resource, sys
sources, seconds, memory = marshal.loads(sys.stdin.buffer.read())
_signal.signal(_signal.SIGPROF, _signal.SIG_DFL)
_signal.setitimer(_signal.ITIMER_PROF, seconds)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
for source in sources:
    try:
        compile(source, "", "exec")
        compile(source, "", "exec", _ast.PyCF_ONLY_AST)
    except (SyntaxError, ValueError, RecursionError):
        pass
    os.write(1, b".")
"""


def too_costly_file(skill: Skill) -> str | None:
    """Return the file at which compiling a project's skill passes a limit, if there is one.

    The code of other scopes runs without a review, so it is not tried.
    """
    if skill.scope != "project" or not skill.sources:
        return None
    names = list(skill.sources)
    compiled = _count_compiled(tuple(skill.sources.values()))
    return names[compiled] if compiled < len(names) else None


@lru_cache(maxsize=1)
def _count_compiled(sources: tuple[bytes, ...]) -> int:
    seconds = _SECONDS_FOR_ANY_SKILL + _SECONDS_PER_MB * sum(map(len, sources)) / (1 << 20)
    done = subprocess.run(
        [sys.executable, "-I", "-S", "-c", _TRIAL],
        input=marshal.dumps((sources, min(seconds, _MAX_SECONDS), MAX_MEMORY_MB << 20)),
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        check=False,
    )
    return len(done.stdout)
