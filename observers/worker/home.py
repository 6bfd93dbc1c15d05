"""A worker's `HOME` is its state folder. Links in it lead `~/notes` to a granted `~/notes`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from observers.worker.protocol import Policy


def link_granted_paths(policy: Policy) -> Iterator[str]:
    """Make the links, once confined. Yield a message for each file that was in the way."""
    for name, target in sorted(policy.links.items()):
        link = Path(policy.state_dir, name)
        if os.path.realpath(link) == target:
            continue
        # Another of the skill's workers may be doing the same.
        with suppress(FileExistsError, FileNotFoundError):
            if link.is_symlink():
                link.unlink()
            elif link.exists():
                kept = link.rename(f"{link}.before-grant-{os.urandom(3).hex()}")
                yield f"~/{name} now leads to {target}. What it had stored there is in {kept}."
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)
