"""Keeping the few latest or slowest of many rows, in whatever order they come."""

from collections.abc import Callable
from typing import Any, TypeVar

_Row = TypeVar("_Row")


def trim(rows: list[_Row], most: int, key: Callable[[_Row], Any]) -> list[_Row]:
    """Sort `rows`, leave only the `most` with the highest keys, and return them."""
    rows.sort(key=key)
    del rows[:-most]
    return rows


def add(rows: list[_Row], row: _Row, most: int, key: Callable[[_Row], Any]) -> None:
    """Add a row to those that `trim` will choose from, which stay few."""
    rows.append(row)
    if len(rows) > 4 * most:
        trim(rows, most, key)
