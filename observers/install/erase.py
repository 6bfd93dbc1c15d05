"""Erasing our config and state folders, for `uninstall --all --purge`."""

import os
import shutil
import stat
from contextlib import nullcontext
from pathlib import Path

import platformdirs

from observers.daemon import control
from observers.daemon.layout import Layout
from observers.errors import ObserversError
from observers.install.empty_folders import remove_empty_parents
from observers.manifests.added import find_copies
from observers.manifests.state import is_state_dir
from observers.paths import Folders, is_within
from observers.util.folders import APP


def folders_to_erase(folders: Folders) -> list[Path]:
    """Return those that exist. A config folder that is a link is the user's own, as in dotfiles."""
    wanted = [folders.state] if linked_config(folders) else [folders.config, folders.state]
    for folder in wanted:
        if is_within(folders.home, folder):
            raise ObserversError(f"Our folder {folder} holds your home folder. Nothing was erased.")
    return [folder for folder in dict.fromkeys(wanted) if folder.is_dir()]


def linked_config(folders: Folders) -> Path | None:
    """Return the link to the config folder, if it is one and does not hold our state too."""
    link = platformdirs.user_config_path(APP, appauthor=False)
    return link if link.is_symlink() and folders.config != folders.state else None


def users_own(folders: Folders) -> list[Path]:
    """Return the skills, plugins and other files in the config folder that we did not write."""
    if folders.config not in folders_to_erase(folders):
        return []
    holders = [folders.config / "skills", folders.config / "plugins"]
    found = [each for holder in holders if not holder.is_symlink() for each in holder.glob("*")]
    if folders.config == folders.state:
        found += filter(os.path.lexists, (folders.config_file, folders.hooks_file))
    else:
        found += (p for p in folders.config.iterdir() if p not in holders or p.is_symlink())
    ours = {copy.folder for copy in find_copies(folders).values() if copy.is_unedited}
    return sorted(p for p in found if p not in ours and not is_state_dir(str(p), folders))


def erase(folder: Path, folders: Folders) -> None:
    """Erase one of `folders_to_erase`. No link in it is followed, and one to it still works."""
    layout = Layout(folders)
    has_daemon = folder == folders.state and layout.daemon.is_dir()
    with control.paused(layout) if has_daemon else nullcontext():
        _make_writable(folder)
        for path in list(folder.iterdir()):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
    is_linked = platformdirs.user_state_path(APP, appauthor=False).is_symlink()
    if not (is_linked and folder == folders.state):
        folder.rmdir()
        remove_empty_parents(folder, folders.home, folder)


def _make_writable(folder: Path) -> None:
    """A skill may have made a folder of its state read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not (path.is_symlink() or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                path.chmod(stat.S_IRWXU)
