"""A collector on loopback, which decodes what it gets with the official protobuf classes."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support import write_config


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes


def attributes(holder):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in holder.attributes}


def milliseconds(span):
    return (span.end_time_unix_nano - span.start_time_unix_nano) / 1e6


def tree(spans, parent=b""):
    """Return `(name, children)` for each span below `parent`, in the order they ended."""
    below = sorted((s for s in spans if s.parent_span_id == parent), key=_end)
    return [(span.name, tree(spans, span.span_id)) for span in below]


def _end(span):
    return span.end_time_unix_nano


def decode(body):
    request = ExportTraceServiceRequest.FromString(body)
    return [s for r in request.resource_spans for scope in r.scope_spans for s in scope.spans]


class Receiver(ThreadingHTTPServer):
    """Gives `answers`, as `(status, headers, body)`, and then 200. Holds back until `awake`."""

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.accepted, self.answers = [], [], []
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A sender that gave up has hung up."""

    def configure(self, home, extra=""):
        write_config(home, f'[otel]\nendpoint = "{self.url}"\n{extra}')

    @property
    def spans(self):
        return [span for body in self.accepted for span in decode(body)]

    @property
    def names(self):
        return [span.name for span in self.spans]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        server.requests.append(Request(self.path, headers, body))
        server.awake.wait()
        status, headers, answer = server.answers.pop(0) if server.answers else (200, {}, b"")
        if status == 200:
            server.accepted.append(body)
        self.send_response(status)
        for name, value in {**headers, "content-length": len(answer)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *arguments):
        pass
