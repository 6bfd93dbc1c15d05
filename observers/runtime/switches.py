"""Deriving `ModelSwitch` from a change of model, unless the host emits its own."""

from collections import OrderedDict, deque
from contextlib import suppress

from observers.events import Event, ModelSwitch, build

_REMEMBERED = 256
_MAX_AGENTS = 10_000


class ModelSwitches:
    """One runtime's recent switches. Threads share it, so it uses only atomic operations."""

    def __init__(self) -> None:
        #: The host's events that no call has followed yet, and ours that it has not repeated.
        self._announced: deque[ModelSwitch] = deque(maxlen=_REMEMBERED)
        self._derived: deque[ModelSwitch] = deque(maxlen=_REMEMBERED)
        self._models: OrderedDict[tuple[str | None, str | None], str] = OrderedDict()

    def use(self, call: Event, model: str) -> list[Event]:
        """Remember the model of an agent's call, and return the switch to it, if it is one."""
        agent = call.session_id, call.agent_id
        previous = self._models.pop(agent, None)
        self._models[agent] = model
        if len(self._models) > _MAX_AGENTS:
            self._models.popitem(last=False)
        return self.between(call, previous, model)

    def between(self, call: Event, previous: str | None, model: str) -> list[Event]:
        """Return the switch from `previous`, unless there is none or the host has announced it."""
        changed = previous not in (None, model)
        for announced in list(self._announced):
            # The host may have its own name for a model.
            if _same_session(announced, call) and (changed or announced.model == model):
                _discard(self._announced, announced)
                return []
        if not changed:
            return []
        fields = {"model": model, "previous_model": previous}
        switch = build.following(call, ModelSwitch, inferred=True, **fields)
        assert isinstance(switch, ModelSwitch)
        self._derived.append(switch)
        return [switch]

    def is_duplicate(self, event: ModelSwitch) -> bool:
        """Take note of the host's own event, and say whether we have derived it already."""
        for derived in reversed(list(self._derived)):
            if _same_session(event, derived):
                if derived.model == event.model:
                    _discard(self._derived, derived)
                    return True
                if event.session_id == derived.session_id:
                    break
        self._announced.append(event)
        return False


def _same_session(from_host: Event, other: Event) -> bool:
    return from_host.session_id in (None, other.session_id)


def _discard(switches: deque[ModelSwitch], switch: ModelSwitch) -> None:
    with suppress(ValueError):
        switches.remove(switch)
