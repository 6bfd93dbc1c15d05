"""The user's `config.toml`: its schema, and a reader that keeps every setting it can."""

import re
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from observers import files, text
from observers.paths import Project

VERSION = 1

Content = Literal["off", "preview", "full"]
Confinement = Literal["process", "partial", "kernel"]
_Amount = Annotated[float, Meta(gt=0, le=1e6)]
_Price = Annotated[float, Meta(ge=0, le=1e6)]


class JournalConfig(Struct, frozen=True):
    max_age_days: _Amount = 90
    max_mb: _Amount = 2048


class WorkersConfig(Struct, frozen=True):
    timeout: _Amount = 10
    idle_seconds: _Amount = 300
    memory_mb: Annotated[int, Meta(ge=128, le=1 << 20)] = 1024
    min_confinement: Confinement = "process"


class DaemonConfig(Struct, frozen=True):
    idle_seconds: _Amount = 600
    spool_mb: _Amount = 256


class OtelConfig(Struct, frozen=True):
    endpoint: str | None = None
    headers: dict[str, str] = {}
    content: bool = False


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write: _Price | None = None


class Config(Struct, frozen=True):
    version: Annotated[int, Meta(ge=1, le=VERSION)] = VERSION
    content: Content = "preview"
    journal: JournalConfig = JournalConfig()
    workers: WorkersConfig = WorkersConfig()
    daemon: DaemonConfig = DaemonConfig()
    otel: OtelConfig = OtelConfig()
    prices: dict[str, Price] = {}


# A setting that cannot be read must not loosen what the user meant to tighten, or erase
# what they meant to keep.
_CAUTIOUS: dict[str, Any] = {
    "content": "off",
    "min_confinement": "kernel",
    "max_age_days": 1e6,
    "max_mb": 1e6,
}


def load_config(project: Project) -> tuple[Config, list[str]]:
    """Return the settings, and a message for each thing wrong with the file. Never raises."""
    path = project.folders.config_file
    try:
        source, _ = text.decode(files.read_regular(path))
        if project.owns(path):
            return Config(), [f"{path} is ignored: it lies inside the project {project.root}."]
        table = msgspec.toml.decode(source)
    except (FileNotFoundError, NotADirectoryError):
        return Config(), []
    except (OSError, RecursionError, msgspec.DecodeError) as error:
        cautious = {**_CAUTIOUS, "journal": _CAUTIOUS, "workers": _CAUTIOUS}
        return msgspec.convert(cautious, Config), [
            f"{path}: {error}. Until it is fixed, the journal keeps no content and skills' "
            "code runs only under kernel confinement."
        ]
    faults: list[tuple[str, str]] = []
    config = msgspec.convert(_usable(table, Config, faults), Config, strict=False)
    return config, [f"{path}:{_line_of(key, source)}: {message}" for key, message in faults]


def _usable(
    table: dict[str, Any], schema: type[Struct], faults: list[tuple[str, str]]
) -> dict[str, Any]:
    """Return the settings of `table` that fit `schema`, and add the rest to `faults`."""
    fields = {field.name: field for field in msgspec.structs.fields(schema)}
    usable = {}
    for key, value in table.items():
        field = fields.get(key)
        if field is None:
            faults.append((key, f"`{key}` is not a setting here.{text.suggestion(key, fields)}"))
        elif isinstance(field.default, Struct) and isinstance(value, dict):
            usable[key] = _usable(value, field.type, faults)
        else:
            try:
                msgspec.convert(value, field.type, strict=False)
                usable[key] = value
            except msgspec.ValidationError as error:
                faults.append((key, _explain(key, field.type, error)))
                if key in _CAUTIOUS:
                    usable[key] = _CAUTIOUS[key]
    return usable


def _explain(key: str, kind: Any, error: msgspec.ValidationError) -> str:
    if key == "version":
        return f"this release reads `version = {VERSION}`. Upgrade skill-observers."
    choices = f" Choose from: {', '.join(kind.__args__)}." if kind in (Content, Confinement) else ""
    instead = f"Using {_CAUTIOUS[key]!r}" if key in _CAUTIOUS else "Using the default"
    return f"`{key}`: {error}.{choices} {instead} until it is fixed."


def _line_of(key: str, source: str) -> int:
    found = re.search(rf"(?m)^[^#\n]*?\b{re.escape(key)}\b", source)
    return source.count("\n", 0, found.start()) + 1 if found else 1
