"""Each agent's default model has a price, and our own table agrees with Claude Code."""

import json
import platform
from datetime import UTC, datetime

import pytest

from observers.prices import Prices, Tokens
from tests.e2e.model import answer
from tests.otel.receiver import Receiver, attributes
from tests.support import write_skill

pytestmark = pytest.mark.timeout(600)

WITNESS = "def observe(event, skill):\n    skill.record('cost', usd=event.cost_usd)\n"
# No two kinds have the same count, so that one wrong rate cannot hide another.
USED = Tokens(20_000, 700, 11_000, 5000, 3000)


def price(model):
    return Prices({}).cost(model, None, USED, datetime.now(UTC))


@pytest.mark.parametrize("options", [[], ["--model", "sonnet"]])
def test_a_request_costs_what_claude_code_says(claude, options):
    counts = {f"{name}_tokens": getattr(USED, name) for name in Tokens._fields[:5]}
    run = claude.run("hi", {"*": answer(**counts)}, options=[*options, "--output-format", "json"])
    [request] = run.requests
    result = json.loads(run.output.splitlines()[-1])
    assert price(request["model"]) == pytest.approx(result["total_cost_usd"])


@pytest.mark.parametrize("agent", ["codex", "gemini-cli", "qwen-code"], indirect=True)
def test_the_default_models_have_prices(agent):
    command = agent.command("hi", resume=False)
    if agent.host == "codex":
        config = agent.home / ".codex/config.toml"
        config.write_text(config.read_text().replace('model = "gpt-5.5"\n', ""))
        models = [request["model"] for request in agent.start(command, None)().requests]
    elif agent.host == "qwen-code":
        del agent.env["OPENAI_MODEL"]
        settings = agent.home / ".qwen/settings.json"
        settings.write_text(json.dumps(json.loads(settings.read_text()) | {"modelProviders": {}}))
        models = [request["model"] for request in agent.start(command, None)().requests]
    else:
        output = agent.start([command[0], "-p", "hi", "-o", "json"], None)().output
        models = json.loads(output[output.rindex('{\n  "session_id"') :])["stats"]["models"]
    assert models
    assert [model for model in models if not price(model)] == []


def test_a_skill_and_a_collector_get_what_claude_code_counted(live, claude):
    write_skill(live.home, "witness", "AfterModelCall, AfterConversationTurn", WITNESS)
    with Receiver() as collector:
        collector.configure(live.home, "identity = true")
        live.install(claude.host)
        # A daemon that the agent started would share its network, and not reach the collector.
        live.send("SessionEnd", claude.host, session_id="warm-up")
        live.daemon()
        script = {"@@a": [[claude.shell("true")]]}
        run = claude.run("go @@a", script, options=["--output-format", "json"])
        live.stop()
        spans = [attributes(span) for span in collector.spans]
    result = json.loads(run.output.splitlines()[-1])
    first, second, turn = (row["data"]["usd"] for row in live.rows("cost"))
    assert first + second == pytest.approx(turn) == result["total_cost_usd"]
    output = sum(span.get("gen_ai.usage.output_tokens", 0) for span in spans)
    assert output == result["usage"]["output_tokens"]
    assert {span.get("host.name") for span in spans} == {platform.node()}
