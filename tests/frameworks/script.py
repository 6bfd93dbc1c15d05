"""An agent described once, which each rig builds with its own framework's fake model."""

from collections.abc import Callable
from dataclasses import dataclass, field

USAGE = {"input": 100, "output": 7, "cache_read": 60, "cache_write": 30}


@dataclass
class Script:
    """`steps` are the model's replies: text, a list of `(id, tool, text)`, or an async function
    that returns one of those. Every tool is async, and takes one argument, `text`.
    """

    steps: list
    tools: list[Callable] = field(default_factory=list)
    name: str = "main"
    model: str = "model-a"
    #: The tools that need a person's approval.
    approve: tuple[str, ...] = ()
    #: An agent that this one can call as a tool, or hand off to, under that agent's name.
    delegate: "Script | None" = None
    hand_off: "Script | None" = None
    #: For each request, the tool results that it showed to the model.
    shown: list[list[str]] = field(default_factory=list)

    async def reply(self, number, results):
        self.shown.append(results)
        step = self.steps[number]
        return await step() if callable(step) else step


class Recoverable(Exception):
    """A tool's failure that the framework is to hand to the model."""
