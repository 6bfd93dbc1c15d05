"""What the commands and patches of Codex do, whether a hook or a transcript tells of them."""

import re
from collections.abc import Iterator
from pathlib import Path

# Patterns are compiled at first use, since every program that looks for skills imports this.
_PATCHED = r"(?m)^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+?)\r?$"
_READER = r"\s*(?:cat|bat|head|less|more|nl|sed -n)\s[^<>]*$"


def patched(patch: str) -> list[str]:
    """Return the paths that a patch changes."""
    return list(dict.fromkeys(re.findall(_PATCHED, patch)))


def skills_read(command: str, cwd: str | None) -> Iterator[Path]:
    """Yield the folder of each skill whose SKILL.md a command reads."""
    for part in re.split(r"[;&|\n]", command) if "SKILL.md" in command else ():
        if re.match(_READER, part):
            for word in re.findall(r"""'[^']*'|"[^"]*"|\S+""", part):
                file = Path(cwd or "", word.strip("'\""))
                if file.name == "SKILL.md" and "*" not in word and file.parent.name:
                    yield file.parent
