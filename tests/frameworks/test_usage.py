"""The providers' real clients, against a model on loopback, keep all that a price depends on."""

import asyncio
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import agents
import pydantic_ai
import pytest
from anthropic import AsyncAnthropic
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import HumanMessage
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.openai import OpenAIProvider

from observers.frameworks.langchain import callback
from observers.frameworks.openai_agents import hooks
from observers.frameworks.pydantic_ai import capability
from observers.prices import Prices, Tokens, tokens_of

OPUS, GPT = "claude-opus-4-8", "gpt-5.5"
# In fast mode at twice the price, in the US at a tenth more, and with one search.
OPUS_USED = Tokens(1000, 20, 600, 300, 200, 1)
OPUS_COST = (100 * 5 + 20 * 25 + 600 * 0.5 + 100 * 6.25 + 200 * 10) / 1e6 * 2 * 1.1 + 0.01
# In the flex tier, at half the price.
GPT_USED = Tokens(1000, 20, 600)
GPT_COST = (400 * 5 + 20 * 30 + 600 * 0.5) / 1e6 / 2

COUNTS = {
    "input_tokens": 100,
    "output_tokens": 20,
    "cache_read_input_tokens": 600,
    "cache_creation_input_tokens": 300,
    "server_tool_use": {"web_search_requests": 1, "web_fetch_requests": 0},
}
MESSAGE = {
    "id": "m",
    "type": "message",
    "role": "assistant",
    "model": OPUS,
    "stop_reason": "end_turn",
    "content": [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "tea"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
        {"type": "text", "text": "Done."},
    ],
    "usage": {
        **COUNTS,
        "cache_creation": {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200},
        "speed": "fast",
        "inference_geo": "us",
    },
}
COMPLETION = {
    "id": "c",
    "object": "chat.completion",
    "created": 1,
    "model": GPT,
    "service_tier": "flex",
    "choices": [
        {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}
    ],
    "usage": {
        "prompt_tokens": 1000,
        "completion_tokens": 20,
        "total_tokens": 1020,
        "prompt_tokens_details": {"cached_tokens": 600},
    },
}
SEARCH = {"type": "web_search_call", "id": "w", "status": "completed"}
RESPONSE = {
    "id": "r",
    "object": "response",
    "created_at": 1,
    "model": GPT,
    "service_tier": "flex",
    "status": "completed",
    "output": [
        {**SEARCH, "action": {"type": "search", "query": "tea"}},
        {**SEARCH, "id": "x", "action": {"type": "open_page", "url": "https://example.com"}},
        {
            "type": "message",
            "id": "m",
            "role": "assistant",
            "status": "completed",
            "content": [{"type": "output_text", "text": "Done.", "annotations": []}],
        },
    ],
    "usage": {
        "input_tokens": 1000,
        "output_tokens": 20,
        "total_tokens": 1020,
        "input_tokens_details": {"cached_tokens": 600, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    },
}


def streamed_message(message):
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": COUNTS}
    yield {"type": "message_stop"}


def streamed_completion(completion):
    chunk = {**completion, "type": "message", "object": "chat.completion.chunk", "usage": None}
    delta = {"role": "assistant", "content": "Done."}
    yield {**chunk, "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
    yield {**chunk, "choices": [], "usage": completion["usage"]}


def streamed_response(response):
    yield {"type": "response.created", "response": {**response, "output": [], "usage": None}}
    for index, item in enumerate(response["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        if item["type"] == "message":
            place = {"output_index": index, "content_index": 0, "item_id": item["id"]}
            yield {"type": "response.output_text.delta", "delta": "Done.", **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


ANSWERS = {
    "messages": (MESSAGE, streamed_message),
    "completions": (COMPLETION, streamed_completion),
    "responses": (RESPONSE, streamed_response),
}


class Model(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer, streamed = ANSWERS[self.path.partition("?")[0].rpartition("/")[2]]
        kind, body = "application/json", json.dumps(answer)
        if request.get("stream"):
            rows = (
                f"event: {row['type']}\ndata: {json.dumps(row)}\n\n" for row in streamed(answer)
            )
            kind, body = "text/event-stream", "".join(rows)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """These tests do connect, to loopback, and must not go through a proxy."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model:
        threading.Thread(target=model.serve_forever, args=(0.02,), daemon=True).start()
        yield {"base_url": f"http://127.0.0.1:{model.server_port}", "api_key": "dummy"}
        model.shutdown()


def priced(seen):
    [call] = seen.of("AfterModelCall")
    return tokens_of(call), pytest.approx(Prices({}).of(call))


def for_gpt(responses):
    """Only the Responses API searches."""
    searches = int(responses)
    return GPT_USED._replace(web_searches=searches), GPT_COST + 0.01 * searches


@pytest.mark.parametrize("blocks", [None, "v1"])
def test_langchain_anthropic(server, runtime, seen, blocks):
    model = ChatAnthropic(model=OPUS, output_version=blocks, **server)
    model.invoke("hi", {"callbacks": [callback(runtime)]})
    assert priced(seen) == (OPUS_USED, OPUS_COST)


@pytest.mark.parametrize("ttl", ["5m", "1h"])
def test_a_stream_that_hides_its_one_hour_writes_is_partial(server, runtime, seen, ttl):
    block = {"type": "text", "text": "hi", "cache_control": {"type": "ephemeral", "ttl": ttl}}
    search = {"type": "web_search_20250305", "name": "web_search"}
    model = ChatAnthropic(model=OPUS, streaming=True, **server)
    model = model.bind_tools([search], speed="fast", inference_geo="us", betas=["fast"])
    model.invoke([HumanMessage([block])], {"callbacks": [callback(runtime)]})
    [call] = seen.of("AfterModelCall")
    assert tokens_of(call) == OPUS_USED._replace(cache_write_1h=0)
    assert (call.tier, call.region, call.partial) == ("fast", "us", ttl == "1h")


@pytest.mark.parametrize("responses", [False, True])
@pytest.mark.parametrize("blocks", [None, "v1"])
@pytest.mark.parametrize("streaming", [False, True])
def test_langchain_openai(server, runtime, seen, responses, blocks, streaming):
    options = {"use_responses_api": responses, "output_version": blocks, "streaming": streaming}
    model = ChatOpenAI(model=GPT, stream_usage=True, **options, **server)
    model.invoke("hi", {"callbacks": [callback(runtime)]})
    assert priced(seen) == for_gpt(responses)


def run_pydantic(runtime, client, model):
    async def run():
        async with client:
            await pydantic_ai.Agent(model, capabilities=[capability(runtime)]).run("hi")

    asyncio.run(run())


def test_pydantic_ai_with_anthropic(server, runtime, seen):
    client = AsyncAnthropic(**server)
    provider = AnthropicProvider(anthropic_client=client)
    model = AnthropicModel(OPUS, provider=provider, settings={"anthropic_inference_geo": "us"})
    run_pydantic(runtime, client, model)
    assert priced(seen) == (OPUS_USED, OPUS_COST)


@pytest.mark.parametrize("responses", [False, True])
def test_pydantic_ai_with_openai(server, runtime, seen, responses):
    client, kind = AsyncOpenAI(**server), OpenAIResponsesModel if responses else OpenAIChatModel
    run_pydantic(runtime, client, kind(GPT, provider=OpenAIProvider(openai_client=client)))
    assert priced(seen) == for_gpt(responses)


@pytest.mark.parametrize("responses", [False, True])
def test_openai_agents(server, runtime, seen, responses):
    async def run():
        kind = agents.OpenAIResponsesModel if responses else agents.OpenAIChatCompletionsModel
        flex = agents.ModelSettings(extra_args={"service_tier": "flex"})
        async with AsyncOpenAI(**server) as client:
            agent = agents.Agent("a", model=kind(GPT, client), model_settings=flex)
            await agents.Runner.run(agent, "hi", hooks=hooks(runtime))

    asyncio.run(run())
    assert priced(seen) == for_gpt(responses)
