"""A scripted model on loopback, which speaks the APIs of Anthropic, OpenAI and Google.

A script maps a word of a prompt to the answers that follow it, in order. An answer is a list of
`[tool, arguments]` calls, or `"error"` for a failed request. When they run out it says "Done."
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: What every request is said to cost. The input includes the cached tokens.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 120, 30, 20


class Model(ThreadingHTTPServer):
    """Serves from a thread of its own, and keeps the body of each request in `requests`."""

    def __init__(self, script, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.script = {word: list(answers) for word, answers in script.items()}
        self.requests = []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request):
        """Return a number that no other run uses, and the next answer in its conversation."""
        with self.lock:
            self.requests.append(request)
            said = json.dumps([request.get(key) for key in ("messages", "input", "contents")])
            # A parent's conversation quotes its sub-agent's prompt, but its own comes first.
            word = min((word for word in self.script if word in said), key=said.find, default=None)
            answers = self.script.get(word) if request.get("tools") else None
            if answers == ["error"]:
                return 0, "error"  # It stays, for an agent that tries again.
            return time.time_ns(), answers.pop(0) if answers else []


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(404, "application/json", "{}")

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        speak = next((speak for path, speak in _APIS.items() if path in self.path), None)
        if speak is None:
            return self.do_GET()
        number, calls = self.server.answer(request)
        if calls == "error":
            error = {"type": "invalid_request_error", "code": 400, "message": "scripted failure"}
            return self.reply(400, "application/json", json.dumps({"error": error}))
        events = (
            (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"
            for data in speak(request, number, calls)
        )
        return self.reply(200, "text/event-stream", "".join(events))

    def reply(self, status, kind, body):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


def _anthropic(request, number, calls):
    usage = {"input_tokens": INPUT_TOKENS - CACHED_TOKENS, "cache_read_input_tokens": CACHED_TOKENS}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request["model"], "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": message}
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for index, (name, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": "Done."})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    delta = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": OUTPUT_TOKENS}}
    yield {"type": "message_stop"}


def _openai(request, number, calls):
    yield {"type": "response.created", "response": {"id": f"resp_{number}"}}
    for index, (name, arguments) in enumerate(calls):
        namespace, _, name = name.rpartition(".")
        item = {"call_id": f"call_{number}_{index}", "name": name}
        item |= {"namespace": namespace} if namespace else {}
        if isinstance(arguments, str):
            item |= {"type": "custom_tool_call", "input": arguments}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(arguments)}
        yield {"type": "response.output_item.done", "item": item}
    if not calls:
        content = [{"type": "output_text", "text": "Done."}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": INPUT_TOKENS,
        "input_tokens_details": {"cached_tokens": CACHED_TOKENS},
        "output_tokens": OUTPUT_TOKENS,
        "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def _google(request, number, calls):
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    if not calls:
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": "Do"}]}}]}
    content = {"role": "model", "parts": parts or [{"text": "ne."}]}
    usage = {
        "promptTokenCount": INPUT_TOKENS,
        "cachedContentTokenCount": CACHED_TOKENS,
        "candidatesTokenCount": OUTPUT_TOKENS,
        "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
    }
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


_APIS = {"/v1/messages?": _anthropic, "/v1/responses": _openai, ":streamGenerateContent": _google}
