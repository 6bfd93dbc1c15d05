"""Removing the folders that we created, once nothing is left in them."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def remove_empty_parents(path: Path, home: Path, top: Path) -> None:
    """Remove the empty folders above `path`, below `home` or, for a path outside it, below `top`.

    No release has recorded which folders it created, but all have made them private. So a folder
    with another mode is the user's, and stays. So does a link.
    """
    end = home if path.is_relative_to(home) else top
    with suppress(OSError):
        for folder in path.parents:
            if folder == end or not folder.is_relative_to(end):
                return
            if os.path.lexists(folder):
                if folder.lstat().st_mode & 0o777 != stat.S_IRWXU:
                    return
                folder.rmdir()
