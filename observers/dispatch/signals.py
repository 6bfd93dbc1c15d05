"""The blinker signal of one event, which is also the list of its observers."""

from collections.abc import Callable, Generator
from typing import Any

import blinker

from observers.dispatch.observer import Observer, Receiver
from observers.events import Event

#: Takes the events, the function, the class of observer to wrap it in, and the sender.
_Register = Callable[[list[type[Event]], Callable[..., object], type[Receiver], object], None]


class Signal(blinker.Signal):
    """A signal whose receivers are observers, called as `receiver(sender, event=event)`.

    One that does not take those arguments is called with the event alone, as by `observe`.
    blinker keeps the list and matches senders. Its own `send` has no order, waits for each
    receiver and stops at the first exception, so the dispatcher delivers instead: `observe`,
    `unobserve` and `deliver` are its methods.
    """

    def __init__(
        self,
        kind: type[Event],
        observe: _Register,
        unobserve: _Register,
        deliver: Callable[[object, Event], None],
    ) -> None:
        super().__init__(kind.__doc__)
        self._kind = kind
        self._observe = observe
        self._unobserve = unobserve
        self._deliver = deliver

    def connect(self, receiver: Any, sender: Any = blinker.ANY, weak: bool = False) -> Any:
        """Observe the event. Whatever `weak` says, the receiver stays until it disconnects."""
        if not callable(receiver):
            raise TypeError(f"a receiver is a function of (sender, event), not {receiver!r}")
        self._observe([self._kind], receiver, Receiver, sender)
        return receiver

    def disconnect(self, receiver: Any, sender: Any = blinker.ANY) -> None:
        """Undo `connect`. What was sent before this call still arrives."""
        self._unobserve([self._kind], receiver, Receiver, sender)

    def send(self, sender: Any = None, /, **kwargs: Any) -> list[Any]:
        """Deliver `event=` as `emit` does. Observers return nothing, so the list is empty."""
        if kwargs.keys() != {"event"} or type(kwargs["event"]) is not self._kind:
            name = self._kind.__name__
            raise TypeError(f"this signal is sent as send(sender, event=events.{name}(...))")
        if not self.is_muted:
            self._deliver(sender, kwargs["event"])
        return []

    async def send_async(self, sender: Any = None, /, **kwargs: Any) -> list[Any]:
        """The same as `send`, which does not wait for async receivers."""
        return self.send(sender, **kwargs)

    def receivers_for(self, sender: Any) -> Generator[Any, None, None]:
        for observer in self.observers_for(sender):
            yield observer.function if isinstance(observer, Receiver) else observer

    def observers_for(self, sender: Any) -> list[Any]:
        """Return the observers of what `sender` sends, in the order they connected."""
        matching = set(super().receivers_for(sender))
        return [observer for observer in self.receivers.values() if observer in matching]

    def add(self, observer: Observer, sender: Any) -> None:
        super().connect(observer, sender, weak=False)

    def remove(self, observer: Observer, sender: Any) -> None:
        super().disconnect(observer, sender)
