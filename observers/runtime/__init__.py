"""The runtime: what a host holds, and emits to."""

from observers.runtime.api import Runtime, journalled, open_runtime, survey_of

__all__ = ["Runtime", "journalled", "open_runtime", "survey_of"]
