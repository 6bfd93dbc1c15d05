"""A chat service on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver(ThreadingHTTPServer):
    """Keeps the JSON that it is sent, and answers with `status` once it is `awake`."""

    def __init__(self, status=200, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'jsons' if tls else 'json'}://127.0.0.1:{self.server_port}/s3cret-path"
        self.status, self.bodies = status, []
        self.awake = threading.Event()
        self.awake.set()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *exception):
        self.awake.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A sender that gave up has hung up."""

    @property
    def texts(self):
        return [body["message"] for body in self.bodies]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.server.awake.wait()
        self.send_response(self.server.status)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *arguments):
        pass
