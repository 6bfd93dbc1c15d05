"""Whether a host will really run the hooks in its settings. We read its answer and never set it."""

import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from observers.hosts import Host
from observers.hosts.payload import Payload
from observers.install import settings
from observers.install.jsonc import Document
from observers.paths import Project, is_within, real
from observers.util import files


class Readiness(NamedTuple):
    approved: bool
    #: What stands in the way, and what to do about it.
    obstacle: str = ""
    fix: str = ""


def readiness(host: Host, path: Path, document: Document, project: Project) -> Readiness:
    """Judge the hooks in `document`, read from `path`, for an agent started in `project`."""
    return _JUDGES[host.name](path, document, project)


def _claude_code(path: Path, document: Document, project: Project) -> Readiness:
    # Of these, the first that has the key decides.
    for file in (*(project.root / ".claude" / n for n in ("settings.local.json", path.name)), path):
        disabled = _read(file, json.loads).get("disableAllHooks")
        if disabled is True:
            return Readiness(False, f"`disableAllHooks` is set in {file}", "Remove that setting.")
        if disabled is False:
            break
    state = path.with_name(".claude.json")
    known = _read(state if os.path.exists(state) else project.folders.home / state.name, json.loads)
    folders = (project.root, *project.root.parents)
    if any(known["projects"][str(f)].get("hasTrustDialogAccepted") for f in folders):
        return Readiness(True)
    # `claude -p` runs hooks in any folder.
    obstacle = "it has not been told to trust this folder, so only `claude -p` runs hooks here"
    return Readiness(True, obstacle, "Start `claude` here and accept its question.")


def _codex(path: Path, document: Document, project: Project) -> Readiness:
    file = path.with_name("config.toml")
    config = _read(file, msgspec.toml.decode)
    if config["features"].get("hooks") is False:
        return Readiness(False, f"`features.hooks` is false in {file}", "Remove that setting.")
    waiting = []
    for event, number, index, entry in settings.ours(document):
        label = "".join(f"_{c.lower()}" if c.isupper() else c for c in event)[1:]
        keys = (
            f"{spelling}:{label}:{number}:{index}"
            for spelling in (path, real(path.parent) / path.name)
        )
        states = [config["hooks"]["state"][key] for key in keys]
        # Codex approves a hash of the hook with its defaults filled in, as sorted, compact JSON.
        identity = {"event_name": label, "hooks": [{"async": False, **entry}]}
        text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
        digest = f"sha256:{hashlib.sha256(settings.encode(text)).hexdigest()}"
        if not any(
            s.get("trusted_hash") == digest and s.get("enabled") is not False for s in states
        ):
            waiting.append(event)
    if not waiting:
        return Readiness(True)
    obstacle = f"Codex skips these hooks, which are not approved: {', '.join(waiting)}"
    return Readiness(False, obstacle, "Start `codex` and approve them when it asks, or in /hooks.")


def _gemini_cli(path: Path, document: Document, project: Project) -> Readiness:
    config = Payload(document.data)
    if config["hooksConfig"].get("enabled") is False:
        return Readiness(False, f"`hooksConfig.enabled` is false in {path}", "Remove that setting.")
    disabled = config["hooksConfig"].get("disabled")
    commands = [entry["command"] for *_, entry in settings.ours(document)]
    if isinstance(disabled, list) and any(command in disabled for command in commands):
        return Readiness(
            False, f"`hooksConfig.disabled` names our hook in {path}", "Remove it there."
        )
    if config["security"]["folderTrust"].get("enabled") is False:
        return Readiness(True)
    rules = _read(
        path.with_name("trustedFolders.json"), lambda text: Document(text, comments=True).data
    )
    for folder in sorted((key for key in rules.data if "\0" not in key), key=len, reverse=True):
        scope = real(folder).parent if rules.get(folder) == "TRUST_PARENT" else real(folder)
        if is_within(project.root, scope):
            if rules.get(folder) != "DO_NOT_TRUST":
                return Readiness(True)
            break
    obstacle = "Gemini CLI does not trust this folder, and runs no hook in it"
    return Readiness(
        False, obstacle, "Start `gemini` here and trust the folder, or use /permissions."
    )


def _read(path: Path, decode: Callable[[str], Any]) -> Payload:
    try:
        return Payload(decode(files.read_regular(path).decode("utf-8-sig")))
    except (OSError, ValueError, RecursionError):
        return Payload(None)


_JUDGES = {"claude-code": _claude_code, "codex": _codex, "gemini-cli": _gemini_cli}
