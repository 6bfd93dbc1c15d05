"""The blinker signal of one event."""

from typing import Any

import blinker

from observers.dispatch.observer import Observer


class Signal(blinker.Signal):
    """A signal that holds its receivers strongly, and in the order they connected.

    blinker's `send` has no order and stops at the first exception, so delivery reads `ordered`.
    """

    ordered: tuple[Observer, ...] = ()

    def connect(self, receiver: Any, sender: Any = blinker.ANY, weak: bool = False) -> Any:
        super().connect(receiver, sender, weak=False)
        self._reorder()
        return receiver

    def disconnect(self, receiver: Any, sender: Any = blinker.ANY) -> None:
        super().disconnect(receiver, sender)
        self._reorder()

    def _reorder(self) -> None:
        self.ordered = tuple(r for r in self.receivers.values() if isinstance(r, Observer))
