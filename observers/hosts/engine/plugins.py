"""What the readers of agents' plugins share. They read the agents' files, and change none."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, NamedTuple

from observers.hosts.engine.payload import Payload, parse
from observers.util import files, limits, text

# Many plugins can share one marketplace and one manifest, so a project's few bytes can multiply.
MAX_PROJECT_PLUGINS = 500
MAX_PROJECT_SKILL_PATHS = 20_000
_MAX_PATH_CHARS = 4096


class Plugin(NamedTuple):
    """The version of a plugin or extension that an agent would load."""

    #: What the agent calls it, such as `demo@local`. An upgrade leaves that as it is.
    id: str
    root: Path
    version: str | None
    #: Who enables it: the user, the settings in a folder of the project, or nobody.
    enabled_by: Literal["user"] | Path | None
    #: Its folders that hold skills or are one, relative to `root`.
    skills: tuple[str, ...] = ("skills",)

    @property
    def name(self) -> str:
        return self.id.partition("@")[0]


class DamagedPluginFile(Exception):
    """An agent's file that cannot be used."""

    def __init__(self, path: Path, cause: object) -> None:
        super().__init__(f"{path} cannot be used: {cause}.")


class Search:
    """One scan for plugins in an agent's own `folder`.

    `places` are the folders of the project whose settings count, from its root down, and
    `working` those in which the agent runs.
    """

    def __init__(self, folder: Path, places: Sequence[Path], working: Sequence[Path]) -> None:
        self.folder, self.places, self.working = folder, places, working
        #: Every path that was read or looked for. The result changes only if one of these does.
        self.watched: list[str] = []
        self.faults: list[str] = []
        self._read: dict[str, Payload] = {}
        #: A cache by file stamp, so that a file is parsed once, however many links lead to it.
        self._parsed: dict[object, Payload | str] = {}
        self._skill_paths_left = MAX_PROJECT_SKILL_PATHS

    def read(self, folder: Path, name: str) -> Payload:
        """Return what a JSON or TOML file contains. It is empty if the file is absent."""
        path = f"{folder}/{name}"
        if path not in self._read:
            self.watched.append(path)
            stamp = files.stamp(path) or path, name
            if stamp not in self._parsed:
                self._parsed[stamp] = _decode(path)
            parsed = self._parsed[stamp]
            if isinstance(parsed, str):
                raise DamagedPluginFile(Path(path), parsed)
            self._read[path] = parsed
        return self._read[path]

    def table(self, folder: Path, name: str, key: str) -> Payload:
        """Return one table of a file. Raise `DamagedPluginFile` if it is another type."""
        file = self.read(folder, name)
        if not isinstance(file.get(key), dict | None):
            raise DamagedPluginFile(folder / name, f"`{key}` is not a table")
        return file[key]

    def subfolders(self, folder: Path) -> list[str]:
        self.watched.append(str(folder))
        try:
            return sorted(entry.name for entry in os.scandir(folder) if os.path.isdir(entry))
        except (FileNotFoundError, NotADirectoryError):
            return []
        except OSError as error:
            raise DamagedPluginFile(folder, error.strerror) from None

    @contextmanager
    def step(self) -> Iterator[None]:
        """Record a damaged file in `faults`, and skip only the rest of this block."""
        try:
            yield
        except DamagedPluginFile as fault:
            self.faults.append(str(fault))

    def in_projects(self, name: str, key: str) -> Iterator[tuple[Path, Payload]]:
        """Yield a table of the project's settings for each place, as far as they can be read."""
        for place in self.places:
            with self.step():
                table = self.table(place, name, key)
                if len(table.data) > MAX_PROJECT_PLUGINS:
                    cause = f"`{key}` is past the limit of {MAX_PROJECT_PLUGINS} entries"
                    raise DamagedPluginFile(place / name, cause)
                yield place, table

    def count_skill_paths(self, root: Path, *given: object) -> None:
        """Count the `skills` paths of a project's plugin against the limit for the project."""
        self._skill_paths_left -= sum(len(each) for each in given if isinstance(each, list))
        if self._skill_paths_left < 0:
            limit = f"the limit of {MAX_PROJECT_SKILL_PATHS:,} paths"
            raise DamagedPluginFile(root, f"the `skills` of the project's plugins are past {limit}")


class Plugins(NamedTuple):
    """How an agent keeps plugins."""

    find: Callable[[Search], Iterator[Plugin]]
    #: The files and folders, in the agent's own, that say which are installed and enabled.
    records: tuple[str, ...]
    #: The name in a folder that marks it as a plugin.
    marker: str


def is_id(word: str) -> bool:
    """Say whether `word` is `plugin@marketplace`, with halves that are safe as folders' names."""
    halves = word.split("@")
    plain = word.isprintable() and len(word) < 250 and not {"/", "\\"} & set(word)
    return plain and len(halves) == 2 and not {"", ".", ".."} & set(halves)


def path_in(base: Path, value: object) -> Path | None:
    """Return the path that a file gives, absolute or relative to `base`, if it is one."""
    if not isinstance(value, str) or not 0 < len(value) <= _MAX_PATH_CHARS:
        return None
    if text.printable(value) != value:
        return None
    return Path(os.path.normpath(os.path.join(base, value)))


def inner_paths(value: object) -> tuple[str, ...]:
    """Return those of a manifest's one or more paths that stay inside the plugin."""
    if value is None:
        return ()
    given = value if isinstance(value, list) else [value]
    paths = (path_in(Path(), each) for each in given)
    return tuple(str(p) for p in paths if p and not p.is_absolute() and ".." not in p.parts)


def _decode(path: str) -> Payload | str:
    """Return what a file says, or why it cannot be used."""
    try:
        source = limits.read_text(path)
        if path.endswith(".toml"):
            return Payload(limits.parse_toml(source))
        data = parse(source.strip().encode() or b"{}")
    except (FileNotFoundError, NotADirectoryError):
        return Payload(None)
    except OSError as error:
        return str(error.strerror)
    except ValueError as error:
        return str(error)
    return Payload(data) if isinstance(data, dict) else "it is not a JSON object"
