"""The runtime: what a host holds, and emits to."""

from typing import Any

from observers.runtime.api import Runtime

__all__ = ["Runtime", "journalled", "open_runtime", "record_hook_failure", "survey_of"]


def open_runtime(project: Any, voice: str = "", **options: Any) -> Any:
    from observers.runtime.relay import Relay

    return Relay(project, quiet=voice == "quiet", **options)


def journalled(runtime: Any, timeout: float | None) -> Any:
    return runtime.journalled(timeout)


def record_hook_failure(runtime: Any, name: str, event: Any, error: str) -> None:
    runtime.record_hook_failure(name, event, error)


def survey_of(runtime: Any) -> Any:
    return runtime.survey
