"""The pytest plugin. Every pytest run in the environment imports it, so it imports little."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from observers.runtime.api import StrPath
    from observers.testing.harness import Harness


@pytest.fixture
def skill_harness() -> Iterator[Callable[..., Harness]]:
    """Call it with a skill's folder for an `observers.testing.Harness` that ends with the test."""
    from observers.testing.harness import Harness

    with ExitStack() as stack:

        def start(path: StrPath, **options: Any) -> Harness:
            __tracebackhide__ = True
            return stack.enter_context(Harness(path, **options))

        yield start
