"""Spans to OTLP bytes, through the OpenTelemetry SDK's span and the official encoder.

No tracer provider is made. One would draw its own ids, and take its sampler, limits and
resource from `OTEL_*` variables, which are the host's or the project's to set.
"""

from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

import observers
from observers.otel.conventions import MODEL, Attributes, Moment, OtlpSpan

_RESOURCE = Resource({"service.name": "skill-observers"})
_SCOPE = InstrumentationScope("observers", observers.__version__)


def encode(spans: Sequence[OtlpSpan], *, content: bool) -> bytes:
    """Return the body of an export request."""
    body: bytes = encode_spans([_readable(span, content) for span in spans]).SerializeToString()
    return body


def rejected(answer: bytes) -> tuple[int, str]:
    """Return how many spans a collector that answered with success turned down, and why."""
    try:
        partial = ExportTraceServiceResponse.FromString(answer).partial_success
    except Exception:  # Some back ends answer with JSON, or with a word.
        return 0, ""
    return partial.rejected_spans, partial.error_message


def _readable(span: OtlpSpan, content: bool) -> ReadableSpan:
    def attributes(part: OtlpSpan | Moment) -> Attributes:
        return dict(sorted((part.facts | part.content if content else part.facts).items()))

    def context(span_id: int) -> SpanContext:
        return SpanContext(span.trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))

    own = attributes(span)
    status = Status()
    if "error.type" in own:
        status = Status(StatusCode.ERROR, str(own.get("exception.message", "")) or None)
    remote = own.get("gen_ai.operation.name") == MODEL
    return ReadableSpan(
        span.name,
        context(span.span_id),
        context(span.parent_id) if span.parent_id else None,
        _RESOURCE,
        own,
        [Event(moment.name, attributes(moment), moment.time) for moment in span.moments],
        kind=SpanKind.CLIENT if remote else SpanKind.INTERNAL,
        status=status,
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=_SCOPE,
    )
