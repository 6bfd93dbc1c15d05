"""The user's `config.toml`: its schema, and a reader in which one bad setting spoils no other."""

import os
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from observers.util import limits, text

if TYPE_CHECKING:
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
    state_mb: _Amount = 1024
    min_confinement: Confinement = "kernel"
    max_threads: Annotated[int, Meta(ge=4, le=1 << 20)] = 128
    max_live: Annotated[int, Meta(ge=1, le=1 << 20)] = 128
    backoff_seconds: _Amount = 0.1
    rest_seconds: _Amount = 60


class DaemonConfig(Struct, frozen=True):
    idle_seconds: _Amount = 600
    spool_mb: _Amount = 256
    max_projects: Annotated[int, Meta(ge=1, le=1 << 20)] = 64
    #: How often transcripts, agents' processes and this file are checked when no hook fires.
    poll_seconds: Annotated[float, Meta(ge=0.01, le=60)] = 1
    #: How long the end of a turn waits for the transcript to show its last tokens.
    token_wait_seconds: Annotated[float, Meta(ge=0, le=600)] = 0.8


class OtelConfig(Struct, frozen=True):
    endpoint: str | None = None
    headers: dict[str, str] = {}
    content: bool = False
    identity: bool = False


class NotifyConfig(Struct, frozen=True):
    desktop: bool = True
    #: If it is left out, the terminal is used when `desktop` is on and the session has none.
    terminal: bool | None = None
    urls: tuple[str, ...] = ()


class Price(Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. A cache price that is left out is the input price."""

    input: _Price
    output: _Price
    cache_read: _Price | None = None
    cache_write: _Price | None = None
    #: If it is left out, `cache_write`.
    cache_write_1h: _Price | None = None
    #: For one search.
    web_search: _Price = 0
    #: What each tier, such as `fast`, multiplies the prices of tokens by.
    tiers: dict[str, _Price] = {}


class Config(Struct, frozen=True):
    version: Annotated[int, Meta(ge=1, le=VERSION)] = VERSION
    content: Content = "preview"
    journal: JournalConfig = JournalConfig()
    workers: WorkersConfig = WorkersConfig()
    daemon: DaemonConfig = DaemonConfig()
    otel: OtelConfig = OtelConfig()
    prices: dict[str, Price] = {}
    notify: NotifyConfig = NotifyConfig()


# A setting that cannot be read must not loosen what the user meant to tighten, or erase
# what they meant to keep.
_SAFE_FALLBACK = Config(
    content="off",
    journal=JournalConfig(max_age_days=1e6, max_mb=1e6),
)

_Table = TypeVar("_Table", bound=Struct)
_Keys = tuple[str, ...]


def load_config(project: "Project") -> tuple[Config, list[str]]:
    """Return the settings, and a message for each thing wrong with the file. Never raises."""
    path = project.folders.config_file
    if os.path.lexists(path) and project.owns(path):
        return Config(), [f"{path} is ignored: it lies inside the project {project.root}."]
    return read_config(path)


def read_config(path: Path) -> tuple[Config, list[str]]:
    """Like `load_config`, for a command that is about no project."""
    try:
        source = limits.read_text(path)
        table = limits.parse_toml(source)
    except (FileNotFoundError, NotADirectoryError):
        return Config(), []
    except (OSError, ValueError) as error:
        return _SAFE_FALLBACK, [
            f"{path}: {error}. Until it is fixed, the journal keeps no content and skills' "
            "code runs only under kernel confinement."
        ]
    faults: list[tuple[_Keys, str]] = []
    config = _read(table, _SAFE_FALLBACK, (), faults)
    return config, [f"{path}:{_line_of(keys, source)}: {message}" for keys, message in faults]


def _read(
    table: dict[str, Any], fallbacks: _Table, within: _Keys, faults: list[tuple[_Keys, str]]
) -> _Table:
    """Return the settings of `table`. A bad one is added to `faults`, and gets its fallback."""
    fields = {field.name: field for field in msgspec.structs.fields(fallbacks)}
    settings: dict[str, Any] = {}
    for key, value in table.items():
        keys = (*within, key)
        if key not in fields:
            faults.append((keys, f"`{key}` is not a setting here.{text.suggestion(key, fields)}"))
            continue
        fallback = getattr(fallbacks, key)
        if isinstance(fallback, Struct) and isinstance(value, dict):
            settings[key] = _read(value, fallback, keys, faults)
            continue
        if keys == ("prices",) and isinstance(value, dict):
            settings[key] = _read_prices(value, faults)
            continue
        try:
            settings[key] = msgspec.convert(value, fields[key].type, strict=False)
        except msgspec.ValidationError as error:
            settings[key] = fallback
            faults.append((keys, _explain(key, fields[key].type, error, fallback)))
    return type(fallbacks)(**settings)


def _read_prices(table: dict[str, Any], faults: list[tuple[_Keys, str]]) -> dict[str, Price]:
    """Return each model's price. A bad one is added to `faults`, and the others are kept."""
    prices = {}
    for model, entry in table.items():
        try:
            prices[model] = msgspec.convert(entry, Price, strict=False)
        except msgspec.ValidationError as error:
            # TOML reads a bare `gpt-5.5` as the key `5` of a table `gpt-5`.
            dotted = isinstance(entry, dict) and any(
                isinstance(inner, dict) for key, inner in entry.items() if key != "tiers"
            )
            cause = "a name that has a dot needs quotes around it" if dotted else error
            message = f"`prices`, `{model}`: {cause}. This price is ignored until it is fixed."
            faults.append((("prices", model), message))
    return prices


def _explain(key: str, kind: Any, error: msgspec.ValidationError, fallback: object) -> str:
    if key == "version":
        return f"this release reads `version = {VERSION}`. Upgrade skill-observers."
    choices = f" Choose from: {', '.join(kind.__args__)}." if kind in (Content, Confinement) else ""
    instead = msgspec.json.encode(fallback).decode()
    return f"`{key}`: {error}.{choices} Using {instead} until it is fixed."


def _line_of(keys: _Keys, source: str) -> int:
    """Return a setting's line. Each key is sought after its parent, as tables may share a name."""
    lines = [line.partition("#")[0] for line in source.split("\n")]
    at = 0
    for key in keys:
        word = re.compile(rf"\b{re.escape(key)}\b")
        at = next((n for n in range(at, len(lines)) if word.search(lines[n])), at)
    return at + 1
