"""The runtime: what a host holds, and emits to."""

from observers.runtime.api import Runtime
from observers.runtime.relay import journalled, open_runtime, record_hook_failure, survey_of

__all__ = ["Runtime", "journalled", "open_runtime", "record_hook_failure", "survey_of"]
