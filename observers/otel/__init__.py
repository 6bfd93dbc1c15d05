"""Events as OpenTelemetry traces, sent to the collector that the user's `config.toml` names.

spans -> traces (ids, times) -> conventions (names) -> sender -> collector -> wire

Only `wire` imports OpenTelemetry, and nothing here touches its global state.
"""

from observers.otel.status import problems

__all__ = ["problems"]
