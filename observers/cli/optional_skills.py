"""What `add` and `remove` share: turning names into the copies of optional skills."""

from observers.errors import ObserversError
from observers.manifests.added import Copy, find_copies
from observers.paths import Folders
from observers.util.text import suggestion


def named_copies(names: list[str], folders: Folders) -> list[Copy]:
    copies = find_copies(folders)
    for name in names:
        if name not in copies:
            hint = suggestion(name, copies) or f" There are: {', '.join(copies)}."
            raise ObserversError(f"{name!r} is not an optional skill.{hint}")
    return [copies[name] for name in dict.fromkeys(names)]
