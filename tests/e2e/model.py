"""A scripted model on loopback, which speaks the APIs of Anthropic, OpenAI and Google.

A script maps a word of a prompt to the answers that follow it, in order. An answer is a list of
`[tool, arguments]` calls, an `answer(...)`, or `"error"` for a failed request. When they run out
it says "Done.", at the cost and pace of the script's `"*": answer(...)` if it has one.
"""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

#: What a request is said to cost unless the script says otherwise.
INPUT_TOKENS, CACHED_TOKENS, OUTPUT_TOKENS = 120, 30, 20
#: Named as in `AfterModelCall`: the input includes the cache's, and the writes those for an hour.
USAGE = {
    "input_tokens": INPUT_TOKENS,
    "output_tokens": OUTPUT_TOKENS,
    "cache_read_tokens": CACHED_TOKENS,
    "cache_write_tokens": 0,
    "cache_write_1h_tokens": 0,
}


def answer(*calls, text="Done.", delay=0, pause=0, **usage):
    """Return an answer that begins after `delay` seconds, and stops for `pause` after each block.

    `usage` replaces counts of `USAGE`.
    """
    assert usage.keys() <= USAGE.keys()
    return {"calls": calls, "text": text, "delay": delay, "pause": pause, "usage": USAGE | usage}


class Model(ThreadingHTTPServer):
    """Serves from a thread of its own, and keeps each request's body and each answer's usage."""

    def __init__(self, script, port):
        super().__init__(("127.0.0.1", port), _Handler)
        self.usual = script.get("*", answer())
        self.script = {word: list(answers) for word, answers in script.items() if word != "*"}
        self.requests, self.served = [], []
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, request):
        """Return a number that no other run uses, and the next answer in its conversation."""
        with self.lock:
            self.requests.append(request)
            said = json.dumps([request.get(key) for key in ("messages", "input", "contents")])
            # A parent's conversation quotes its sub-agent's prompt, but its own comes first.
            word = min((word for word in self.script if word in said), key=said.find, default=None)
            # Codex's terminal asks for a title in a set format, at the same time as for the work.
            works = request.get("tools") and "format" not in request.get("text", {})
            answers = self.script.get(word) if works else None
            if answers == ["error"]:
                return 0, "error"  # It stays, for an agent that tries again.
            given = answers.pop(0) if answers else []
            if isinstance(given, list):
                given = self.usual | {"calls": given}
            return time.time_ns(), given


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(404, {})

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        route = self.path.partition("?")[0]
        speak = next((speak for path, speak in _APIS.items() if route.endswith(path)), None)
        if speak is None:
            return self.do_GET()
        started = time.time()
        number, given = self.server.answer(request)
        if given == "error":
            error = {"type": "invalid_request_error", "code": 400, "message": "scripted failure"}
            return self.reply(400, {"error": error})
        time.sleep(given["delay"])
        events = speak(request, number, given)
        if ":generateContent" in self.path:
            self.reply(200, *events)
        else:
            self.stream(events, given["pause"])
        about = {"number": number, "started": started, "ended": time.time()}
        return self.server.served.append(given["usage"] | about)

    def stream(self, events, pause):
        self.begin(200, "text/event-stream")
        for data in events:
            name = f"event: {data['type']}\n" if "type" in data else ""
            self.wfile.write(f"{name}data: {json.dumps(data)}\n\n".encode())
            if data.get("type") in ("content_block_stop", "response.output_item.done"):
                time.sleep(pause)

    def reply(self, status, data):
        self.begin(status, "application/json")
        self.wfile.write(json.dumps(data).encode())

    def begin(self, status, kind):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()

    def log_message(self, *arguments):
        pass


def _anthropic(request, number, given):
    calls, counts = given["calls"], given["usage"]
    read, written = counts["cache_read_tokens"], counts["cache_write_tokens"]
    usage = {
        "input_tokens": counts["input_tokens"] - read - written,
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": written - counts["cache_write_1h_tokens"],
            "ephemeral_1h_input_tokens": counts["cache_write_1h_tokens"],
        },
    }
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request["model"], "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": message}
    blocks = [
        (
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for index, (name, arguments) in enumerate(calls)
    ] or [({"type": "text", "text": ""}, {"type": "text_delta", "text": given["text"]})]
    for index, (block, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": counts["output_tokens"]}
    if any(tool.get("name") == "web_search" for tool in request.get("tools", [])):
        usage["server_tool_use"] = {"web_search_requests": 1}
    delta = {"stop_reason": "tool_use" if calls else "end_turn"}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}


def _openai(request, number, given):
    calls, text, counts = given["calls"], given["text"], given["usage"]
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
        content = [{"type": "output_text", "text": text}]
        item = {"type": "message", "role": "assistant", "id": f"msg_{number}", "content": content}
        yield {"type": "response.output_item.done", "item": item}
    usage = {
        "input_tokens": counts["input_tokens"],
        "input_tokens_details": {"cached_tokens": counts["cache_read_tokens"]},
        "output_tokens": counts["output_tokens"],
        "total_tokens": counts["input_tokens"] + counts["output_tokens"],
    }
    yield {"type": "response.completed", "response": {"id": f"resp_{number}", "usage": usage}}


def _chat(request, number, given):
    counts = given["usage"]
    calls = [
        {"index": index, "id": f"call_{number}_{index}", "type": "function"}
        | {"function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(given["calls"])
    ]
    chunk = {"id": f"chat_{number}", "object": "chat.completion.chunk", "model": request["model"]}
    delta = {"role": "assistant"} | ({"tool_calls": calls} if calls else {"content": given["text"]})
    yield chunk | {"choices": [{"index": 0, "delta": delta}]}
    usage = {
        "prompt_tokens": counts["input_tokens"],
        "prompt_tokens_details": {"cached_tokens": counts["cache_read_tokens"]},
        "completion_tokens": counts["output_tokens"],
        "total_tokens": counts["input_tokens"] + counts["output_tokens"],
    }
    last = {"index": 0, "delta": {}, "finish_reason": "tool_calls" if calls else "stop"}
    yield chunk | {"choices": [last], "usage": usage}


def _google(request, number, given):
    calls, text, counts = given["calls"], given["text"], given["usage"]
    parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    if not calls:
        yield {"candidates": [{"content": {"role": "model", "parts": [{"text": text[:2]}]}}]}
    content = {"role": "model", "parts": parts or [{"text": text[2:]}]}
    usage = {
        "promptTokenCount": counts["input_tokens"],
        "cachedContentTokenCount": counts["cache_read_tokens"],
        "candidatesTokenCount": counts["output_tokens"],
        "totalTokenCount": counts["input_tokens"] + counts["output_tokens"],
    }
    yield {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


def _google_whole(request, number, given):
    *_, last = _google(request, number, given)
    last["candidates"][0]["content"]["parts"] = [{"text": given["text"]}]
    yield last


_APIS = {
    "/v1/messages": _anthropic,
    "/v1/chat/completions": _chat,
    "/v1/responses": _openai,
    ":streamGenerateContent": _google,
    ":generateContent": _google_whole,
}
