"""The approvals of hooks that Codex keeps in its `config.toml`, under `hooks.state`."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from observers.hosts.engine.hook_files import HookEntry
from observers.hosts.engine.payload import Payload
from observers.util import limits

FILE = "config.toml"
# A table as Codex writes one, with the blank line that it puts before it.
_TABLE = r"(?m)(?:^\r?\n)?^\[hooks\.state{key}\][ \t]*\r?\n{body}"
_APPROVAL = _TABLE.format(key=r"\.[\"'].*[\"']", body=r"(?:(?:trusted_hash|enabled) *=.*\n?)+")
_EMPTY_STATE = _TABLE.format(key="", body=r"(?=\s*(?:\[|\Z))")


def is_approved(entry: HookEntry, hooks_file: Path, approvals: Payload) -> bool:
    place, digest = f"{_label(entry)}:{entry.group}:{entry.position}", _digest(entry)
    states = (approvals[f"{path}:{place}"] for path in _spellings(hooks_file))
    return any(s.get("trusted_hash") == digest and s.get("enabled") is not False for s in states)


def without(config: str, entries: Iterable[HookEntry], hooks_file: Path) -> str:
    """Return the text of `config.toml` without the approvals of `entries`. All else stays.

    Raises `ValueError` if it is not TOML, or has them in a form that Codex does not write.
    """
    digests = [_digest(entry) for entry in entries]
    prefixes = tuple(f"{path}:" for path in _spellings(hooks_file))
    rest, approvals = _parse(config)
    ours = {
        key
        for key in approvals.data
        if key.startswith(prefixes) and approvals[key].get("trusted_hash") in digests
    }
    if not ours:
        return config
    left = re.sub(_APPROVAL, lambda m: "" if ours & _parse(m[0])[1].data.keys() else m[0], config)
    others = {key: state for key, state in approvals.data.items() if key not in ours}
    if not others:
        left = re.sub(_EMPTY_STATE, "", left)
    rest_after, approvals_after = _parse(left)
    if (rest_after, approvals_after.data) != (rest, others):
        raise ValueError("they are not written as Codex writes them")
    return left


def _parse(config: str) -> tuple[dict[str, Any], Payload]:
    """Return the settings without the approvals, and the approvals."""
    rest = limits.parse_toml(config)
    hooks = dict(Payload(rest)["hooks"].data)
    approvals = Payload(hooks.pop("state", None))
    return rest | {"hooks": hooks}, approvals


def _label(entry: HookEntry) -> str:
    return "".join(f"_{c.lower()}" if c.isupper() else c for c in entry.event)[1:]


def _digest(entry: HookEntry) -> str:
    """Codex approves a hash of the hook with its defaults filled in, as sorted, compact JSON."""
    import hashlib

    identity = {"event_name": _label(entry), "hooks": [{"async": False, **entry.fields}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"sha256:{hashlib.sha256(text.encode(errors='surrogateescape')).hexdigest()}"


def _spellings(hooks_file: Path) -> tuple[str, str]:
    return str(hooks_file), os.path.join(os.path.realpath(hooks_file.parent), hooks_file.name)
