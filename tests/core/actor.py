"""A skill that does whatever each event tells it to."""

from tests.core.helpers import noted, run, tool

HOOK = "BeforeToolExecution"
IMPORTS = "import ctypes, fcntl, os, resource, signal, socket, subprocess, sys\n"
# The event carries the action, so that one skill serves every case.
ACTOR = f"""{IMPORTS}
def observe(event, skill):
    exec(event.arguments["action"], {{**globals(), "skill": skill}})
    skill.record("done")
"""


def attempt(action, **options):
    """Return whether the action ran to its end in a worker, and the failures that it left."""
    done, failures = len(noted("actor", "done")), len(noted("actor", "failure"))
    run(tool(arguments={"action": action}), **options)
    return len(noted("actor", "done")) > done, noted("actor", "failure")[failures:]
