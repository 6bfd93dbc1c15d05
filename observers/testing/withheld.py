"""Taking the grants that act outside a skill from a trial, and recognizing what that refuses."""

import re
from pathlib import Path

from msgspec.structs import replace

from observers.journal.entries import Record
from observers.trust.store import Grants

#: The kind of record that stands for a failure which the skill's real grants would prevent.
WITHHELD = "withheld"

# As `Refusals` words them, each with its advice.
_REFUSAL = re.compile(
    r"(?:\. | )?It may not (?P<action>connect to (?P<endpoint>\S+)|write to (?P<path>.+?)"
    r"|(?P<program>start a program)|listen, or use UDP or DNS)"
    r"\. To let it, .*?(?= It may not |$)"
)
#: No refusal raises these. The skill has caught the refusal, and then made a mistake of its own.
_MISTAKES = ("AttributeError", "IndexError", "KeyError", "NameError", "TypeError")


def withhold(grants: Grants) -> Grants:
    """Return the grants without those that let a skill post, start or write anything."""
    readable = (*grants.read, *grants.write)
    return replace(grants, network=False, connect=(), exec=False, write=(), read=readable)


def mark_withheld(record: Record, grants: Grants) -> Record:
    """Make a failure `WITHHELD` if `grants` would prevent it. Remove advice to get any of them."""
    if record.kind != "failure":
        return record
    error = str(record.data.get("error"))
    granted = [match for match in _REFUSAL.finditer(error) if _is_granted(match, grants)]
    if not granted:
        return record
    traceback = str(record.data.get("traceback") or "")
    for match in granted:
        error = error.replace(match[0], "")
        traceback = traceback.replace(match[0].lstrip(". "), "")
    if record.data.get("error_type") in _MISTAKES or "It may not " in error:
        return replace(record, data={**record.data, "error": error, "traceback": traceback})
    return replace(record, kind=WITHHELD, data={"action": granted[-1]["action"]})


def _is_granted(refusal: re.Match[str], grants: Grants) -> bool:
    if grants.unconfined:
        return True
    if refusal["path"]:
        return any(Path(refusal["path"]).is_relative_to(folder) for folder in grants.write)
    if refusal["program"]:
        return grants.exec
    return grants.network or refusal["endpoint"] in grants.connect
