"""The runtime: what a host holds, and emits to.

`api` is what a host calls, and `relay` adds what our commands need. Both hold an `assembly`,
whose `load` takes a `survey` of the skills and has `loaded` connect those that may run.
"""

from observers.runtime.api import Runtime

__all__ = ["Runtime"]
