import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data_snapshot import get_snapshot

from observers import events as e
from observers.config import Price
from observers.paths import Folders
from observers.prices import Meter, Prices, Tokens
from observers.prices.listed import _LONG_CONTEXT
from observers.report import summarize
from tests.report.story import SONNET, START, journal
from tests.support import cli, python, write_config


def request(model=SONNET, given=1000, output=100, **fields):
    fields = {"timestamp": START, **fields}
    return e.AfterModelCall(model=model, input_tokens=given, output_tokens=output, **fields)


def costs():
    return {row["model"]: row["cost_usd"] for row in summarize()["usage"]}


def test_cached_tokens_cost_their_own_rates_and_are_not_charged_twice(project):
    journal(project, [request(cache_read_tokens=800, cache_write_tokens=100)])
    [row] = summarize()["usage"]
    assert (row["input_tokens"], row["cache_read_tokens"]) == (1000, 800)
    assert row["cost_usd"] == pytest.approx((100 * 3 + 800 * 0.3 + 100 * 3.75 + 100 * 15) / 1e6)


def test_input_that_leaves_out_the_cached_tokens_is_put_right(project):
    journal(project, [request(given=100, output=0, cache_read_tokens=900)])
    [row] = summarize()["usage"]
    assert (row["input_tokens"], row["cost_usd"]) == (1000, pytest.approx(0.00057))


def test_each_request_is_priced_by_itself(project):
    journal(project, [request(given=150_000, output=0), request(given=150_000, output=0)])
    assert costs() == {SONNET: pytest.approx(0.9)}
    journal(project, [request(given=300_000, output=0)])
    assert costs() == {SONNET: pytest.approx(0.9 + 1.8)}


def test_our_arithmetic_agrees_with_genai_prices_for_every_model():
    prices, compared = Prices({}), 0
    sizes = [Tokens(0, 0, 0, 0), Tokens(900, 70, 500, 30), Tokens(200_000, 5, 0, 9)]
    sizes += [Tokens(200_001, 5, 100, 0), Tokens(2_000_000, 9000, 1_500_000, 10)]
    names = [f"{name}_tokens" for name in Tokens._fields[:4]]
    for provider in get_snapshot().providers:
        for model in provider.models:
            for tokens, year in zip(sizes, (2024, 2027, 2025, 2026, 2027), strict=True):
                if model.id in _LONG_CONTEXT and tokens.input > _LONG_CONTEXT[model.id].above:
                    continue
                when = datetime(year, 6, 1, tokens.output % 24, tzinfo=UTC)
                usage = Usage(**dict(zip(names, tokens[:4], strict=True)))
                try:
                    theirs = calc_price(
                        usage, model.id, provider_id=provider.id, genai_request_timestamp=when
                    )
                except LookupError:
                    continue
                ours = prices.cost(model.id, provider.id, tokens, when)
                assert ours == pytest.approx(float(theirs.total_price), abs=1e-9), model.id
                compared += 1
    assert compared > 1000


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("claude-sonnet-4-5-20250929", "anthropic"),
        ("claude-sonnet-4-5[1m]", None),
        ("anthropic/claude-sonnet-4-5", None),
        ("anthropic:claude-sonnet-4-5", "test"),
        ("claude-sonnet-4-5", "my-proxy"),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "anthropic"),
    ],
)
def test_a_model_is_found_however_a_host_spells_it(model, provider):
    assert Prices({}).cost(model, provider, Tokens(1000, 0, 0, 0), START) == pytest.approx(0.003)


GOV = "us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0"
PROFILE = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/"
LATE = datetime(2026, 12, 1, tzinfo=UTC)


@pytest.mark.parametrize(
    ("model", "fields", "dollars"),
    [
        (SONNET, {"cache_write_tokens": 1000, "cache_write_1h_tokens": 400}, 0.00615),
        (SONNET, {"web_searches": 2}, 0.0245),
        (SONNET, {"tier": "standard", "region": "not_available"}, 0.0045),
        (SONNET, {"tier": "batch"}, 0.00225),
        (SONNET, {"region": "us", "web_searches": 1}, 0.01495),
        ("claude-opus-4-6", {"tier": "fast"}, 0.045),
        ("claude-opus-4-8", {"tier": "fast"}, 0.015),
        ("claude-opus-5-6[1m]", {}, 0.006),
        ("anthropic/claude-opus-5-6", {"tier": "fast", "region": "us"}, 0.0132),
        ("claude-opus-5.6", {"provider": "github"}, 0.006),
        ("claude-fable-5.1", {"provider": "github"}, 0.015),
        ("qwen3.7-max", {"provider": "qwen"}, 0.00325),
        ("gpt-5.5", {"tier": "priority"}, 0.02),
        ("gpt-5.5", {"tier": "flex"}, 0.004),
        ("codex-auto-review", {"timestamp": datetime(2026, 7, 29, tzinfo=UTC)}, 0.004),
        ("codex-auto-review", {}, 0.00032),
        ("deepseek-r1:8b", {"provider": "ollama"}, 0),
        ("ollama/deepseek-r1", {}, 0),
        (GOV, {}, 0.0054),
        ("global.anthropic.claude-opus-5-6", {}, 0.006),
        (f"{PROFILE}eu.anthropic.claude-opus-5-6-v1:0", {}, 0.0066),
        ("us-gov.anthropic.claude-opus-5-6[1m]", {}, 0.0072),
        ("claude-opus-5-6@default", {"region": "US"}, 0.0066),
        ("us.deepseek.r1-v1:0", {}, 0.00189),
        (f"{PROFILE.replace(':aws:', ':aws-us-gov:')}{GOV}", {}, 0.0054),
        (PROFILE + GOV.replace("us-gov", "us"), {"provider": "anthropic"}, 0.00495),
        ("models/gemini-3.1-pro-preview", {"provider": "google_genai"}, 0.0032),
        ("house-model", {"host_cost_usd": 0.5}, 0.5),
        (SONNET, {"host_cost_usd": 0.5}, 0.0045),
        (SONNET, {"host_cost_usd": 0.5, "inferred": True}, 0.5),
        # Each of these would be wrong at the ordinary price of a model with a like name.
        ("gpt-5.5", {"tier": "unheard-of"}, None),
        ("gpt-5.3-codex", {"web_searches": 1}, None),
        ("deepseek-r1:8b", {"provider": "openai"}, None),
        ("deepseek-v3.1:671b-cloud", {"provider": "ollama"}, None),
        ("us.anthropic.claude-opus-5-9", {}, None),
        (PROFILE.replace("inference", "application-inference") + "a1b2c3", {}, None),
        (SONNET, {"given": 300_000, "inferred": True}, None),
    ],
)
def test_a_request_costs_what_its_provider_charges_or_is_unknown(model, fields, dollars):
    cost = Prices({}).of(request(model, **{"timestamp": LATE, **fields}))
    assert cost == (None if dollars is None else pytest.approx(dollars))


SONNET_4 = "claude-sonnet-4-20250514"
FEBRUARY = datetime(2026, 2, 20, tzinfo=UTC)


@pytest.mark.parametrize(
    ("model", "fields", "per_million"),
    [
        (SONNET_4, {}, (6, 0.6, 22.5)),
        ("anthropic/claude-sonnet-4", {"provider": "openrouter"}, (6, 0.6, 22.5)),
        ("claude-sonnet-4@20250514", {"provider": "google-vertex"}, (6, 0.6, 22.5)),
        (f"us.anthropic.{SONNET_4}-v1:0", {}, (6, 0.6, 22.5)),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", {}, (6.6, 0.66, 24.75)),
        (SONNET, {}, (6, 0.6, 22.5)),
        ("claude-sonnet-4-6", {"timestamp": FEBRUARY}, (6, 0.6, 22.5)),
        ("global.anthropic.claude-opus-4-6-v1", {"timestamp": FEBRUARY}, (10, 1, 37.5)),
        ("global.anthropic.claude-opus-4-6-v1", {}, (5, 0.5, 25)),
        ("gemini-3-pro", {"provider": "opencode"}, (4, 0.4, 18)),
        ("google/gemini-3.1-pro", {}, (4, 0.4, 18)),
        ("google/gemini-3.1-pro-preview", {"provider": "openrouter"}, (4, 0.4, 18)),
        ("gpt-5.5", {}, (10, 1, 45)),
        ("openai.gpt-5.5", {}, (11, 1.1, 49.5)),
        ("grok-4", {}, (6, 0.75, 30)),
        ("grok-4-fast", {}, (0.4, 0.05, 1)),
    ],
)
def test_a_long_request_costs_the_rates_of_its_size(model, fields, per_million):
    fields = {"timestamp": datetime(2026, 4, 1, tzinfo=UTC), **fields}
    call = request(model, 410_000, 2000, cache_read_tokens=400_000, **fields)
    given, cached, output = per_million
    assert Prices({}).of(call) == pytest.approx(given / 100 + cached * 0.4 + output / 500)


def test_the_long_rates_begin_above_the_limit_and_apply_to_cache_writes():
    prices = Prices({})
    assert prices.of(request(SONNET_4, 200_000, 0)) == pytest.approx(0.6)
    assert prices.of(request(SONNET_4, 200_001, 0)) == pytest.approx(1.200006)
    written = {"cache_write_tokens": 300_000, "cache_write_1h_tokens": 100_000}
    assert prices.of(request(SONNET_4, 300_000, 0, **written)) == pytest.approx(1.5 + 1.2)


def test_each_long_context_entry_names_a_model_of_the_list():
    listed = {model.id for provider in get_snapshot().providers for model in provider.models}
    assert _LONG_CONTEXT.keys() - listed == set()


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("gpt-5.5-flex", "openai", 0.004),
        ("gpt-5.5-priority", "openai", 0.02),
        ("claude-opus-4-6-fast", "anthropic", 0.045),
        ("claude-opus-4.6-fast", "github", 0.045),
        ("claude-sonnet-4-5:batch", None, 0.00225),
        ("kimi-k2.5-free", "opencode", 0),
        ("deepseek-r1:free", None, 0),
        ("claude-sonnet-4-5-thinking", None, 0.0045),
        ("claude-sonnet-4-5", "my-proxy", 0.0045),
        ("gemini-3-pro", "google", 0.0032),
        ("claude-sonnet-4-5-fast", "anthropic", None),
        ("kimi-k2.6-flex", None, None),
        ("kimi-k2.6-highspeed", None, None),
        ("gemini-3.6-flash-lite", "google", None),
        ("deepseek-r1-distill-llama-70b", None, None),
    ],
)
def test_a_variant_has_its_own_price_or_none_and_the_hosts_figure_comes_first(
    model, provider, dollars
):
    prices, fields = Prices({}), {"provider": provider, "timestamp": LATE}
    expected = None if dollars is None else pytest.approx(dollars)
    assert prices.of(request(model, **fields)) == expected
    assert prices.of(request(model, **fields, host_cost_usd=0.5)) == 0.5


@pytest.mark.parametrize(
    ("model", "provider", "dollars"),
    [
        ("claude-sonnet-4-5-20250929", "anthropic", 0.0045),
        ("gemini-3.1-pro-preview-customtools", "google", 0.0032),
        ("qwen.qwen3-coder-30b-a3b-instruct", "amazon-bedrock", 0.00021),
        ("grok-3-fast", "xai", 0.0075),
        ("ft:gpt-4o-mini-2024-07-18:acme:support:a1b2", "openai", 0.00042),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon-bedrock", 0.0045),
    ],
)
def test_an_exact_match_comes_before_the_hosts_figure(model, provider, dollars):
    call = request(model, provider=provider, host_cost_usd=0.5)
    assert Prices({}).of(call) == pytest.approx(dollars)


def test_a_cost_that_a_python_host_sets_beats_only_a_loose_match(project):
    journal(project, [request("gpt-5.5-flex", cost_usd=0.5), request(cost_usd=0.5)])
    assert costs() == {"gpt-5.5-flex": 0.5, SONNET: pytest.approx(0.0045)}


def test_the_estimate_in_an_export_is_not_taken_for_the_hosts_figure():
    call = request(SONNET_4, 300_000, 0, provider="github", cost_usd=0.9)
    cli("import", "-", input=json.dumps(call.to_dict()))
    assert costs() == {SONNET_4: pytest.approx(1.8)}


def test_usage_that_was_stored_at_other_prices_is_priced_again(project):
    journal(project, [request(SONNET_4, 300_000, 0, cost_usd=0.9)])
    with closing(sqlite3.connect(Folders.find().journal_file)) as connection, connection:
        assert connection.execute("UPDATE usage SET cost = 0.9, priced = priced + 1").rowcount == 1
    [row] = json.loads(cli("report", "--by", "model", "--json").stdout)["groups"]
    assert row["cost_usd"] == costs()[SONNET_4] == pytest.approx(1.8)


def test_the_users_prices_can_cover_tiers_searches_and_long_caching(project, home):
    write_config(
        home,
        """
        [prices.mine]
        input = 1
        output = 10
        cache_write_1h = 3
        web_search = 0.5
        tiers = { fast = 2 }
        """,
    )
    cached = {"cache_write_tokens": 1000, "cache_write_1h_tokens": 1000}
    journal(project, [request("mine", **cached, tier="fast", web_searches=1, host_cost_usd=9)])
    assert costs() == {"mine": pytest.approx(0.508)}


@pytest.mark.parametrize("more", [request(partial=True), e.AfterConversationTurn(partial=True)])
def test_a_partial_total_is_not_given_as_the_cost(project, more):
    journal(project, [request(), more])
    totals = summarize()["totals"]
    assert totals["cost_usd"] is None
    assert totals["known_cost_usd"] >= 0.0045


def test_an_unknown_cost_is_null_and_never_zero(project):
    journal(project, [request("house-model"), request(), request("gpt-4o", None, None)])
    assert costs() == {SONNET: pytest.approx(0.0045), "house-model": None, "gpt-4o": None}
    totals = summarize()["totals"]
    assert (totals["cost_usd"], totals["known_cost_usd"]) == (None, pytest.approx(0.0045))
    lines = {line.split()[0]: line for line in cli("report").stdout.splitlines() if line}
    assert lines["house-model"].endswith("  unknown")
    assert lines["Total"].endswith("$0.0045 + unknown")


def test_the_users_prices_come_first(project, home):
    write_config(
        home,
        f"""
        [prices]
        House-Model = {{ input = 2, output = 10, cache_read = 1 }}
        "{SONNET}" = {{ input = 0, output = 0 }}
        """,
    )
    cached = {"cache_read_tokens": 500, "cache_write_tokens": 100}
    journal(project, [request("house-model[1m]", **cached), request()])
    assert costs() == {"house-model[1m]": pytest.approx(0.0025), SONNET: 0}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("bad = { input = -1, output = 1 }", "`bad`: Expected `float` >= 0.0 - at `$.input`"),
        ("gpt-5.5 = { input = 1, output = 1 }", "`gpt-5`: a name that has a dot needs quotes"),
    ],
)
def test_a_bad_price_is_reported_with_its_line_and_the_rest_hold(project, home, entry, message):
    write_config(home, f"[prices]\nmine = {{ input = 1, output = 0 }}\n{entry}")
    journal(project, [request("mine")])
    assert f"config.toml:3: `prices`, {message}" in cli("report").stderr
    assert costs() == {"mine": 0.001}


def test_a_turns_tokens_count_only_where_no_model_call_has_any(project):
    turn = {"input_tokens": 1000, "output_tokens": 100}
    journal(
        project,
        [
            request(session_id="both"),
            e.AfterConversationTurn(session_id="both", **turn),
            e.AfterConversationTurn(session_id="turns only", **turn),
        ],
    )
    usage = [(row["model"], row["calls"], row["input_tokens"]) for row in summarize()["usage"]]
    assert usage == [(SONNET, 1, 1000), ("unknown", 0, 1000)]
    assert costs()["unknown"] is None


def test_prices_are_imported_only_when_there_is_something_to_price(project):
    script = """
        import sys
        from observers.report import summarize
        summarize()
        print([name for name in ("genai_prices", "jinja2") if name in sys.modules])
    """
    journal(project, [e.SessionStart()])
    assert python(script).stdout == "[]\n"
    journal(project, [request()])
    assert python(script).stdout == "['genai_prices']\n"


@pytest.mark.parametrize(
    ("fields", "window"),
    [
        ({"model": "claude-sonnet-4-5-20250929"}, 200_000),
        ({"model": "claude-sonnet-4-5", "given": 200_000}, 200_000),
        ({"model": "claude-sonnet-4-5", "given": 200_001}, None),
        ({"model": "claude-sonnet-4-5[1m]", "given": 200_001}, 1_000_000),
        ({"model": "claude-sonnet-4-5", "tier": "unheard-of"}, 200_000),
        ({"model": "claude-sonnet-4-5", "context_window": 150_000}, 150_000),
        ({"model": "claude-sonnet-4-5", "inferred": True}, None),
        ({"model": "gemini-2.5-pro"}, 1_048_576),
        ({"model": "gpt-4o"}, 128_000),
        ({"model": "gpt-4o-shrunk"}, None),
        ({"model": "gpt-oss-20b", "provider": "ollama"}, None),
        ({"model": "house"}, None),
    ],
)
def test_a_call_gets_its_models_context_window_if_that_is_known(fields, window):
    meter = Meter({"gpt-4o": Price(input=1, output=1)})
    assert meter.price(request(**fields)).context_window == window
