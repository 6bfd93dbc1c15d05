"""One published plugin, installed, upgraded and disabled in each real agent by its own commands."""

import json
import re
import shlex

import pytest

from tests.core.published import CODEX_LAYOUTS, found, write_layout
from tests.e2e.agents import Agent
from tests.support import cli, listed, wait_until, write, write_skill
from tests.test_docs import blocks

pytestmark = pytest.mark.timeout(600)

HOOKS = "SkillInvoked, BeforeConversationTurn, AfterPluginConnect, BeforePluginDisconnect"
COUNTER = """
def on_before_conversation_turn(event, skill):
    with open(skill.state_dir / "tally", "a") as file:
        file.write("x")
    skill.record("turn", version=VERSION, tally=(skill.state_dir / "tally").read_text())
    with open(GRANTED, "a") as file:
        file.write(VERSION + " ")

def on_skill_invoked(event, skill):
    skill.record("used", mine=event.path == str(skill.path), scope=event.scope)

def on_after_plugin_connect(event, skill):
    skill.record("plugin", did="connect", version=VERSION)

def on_before_plugin_disconnect(event, skill):
    skill.record("plugin", did="disconnect", version=VERSION)
"""
INSTALL = {
    "claude-code": "$AGENT plugin marketplace add $MARKET && $AGENT plugin install demo@local",
    "codex": "$AGENT plugin marketplace add $MARKET && $AGENT plugin add demo@local",
    "gemini-cli": "yes | $AGENT extensions install $MARKET/demo --consent",
}
UPGRADE = {
    "claude-code": "$AGENT plugin marketplace update local && $AGENT plugin update demo@local",
    "codex": "$AGENT plugin add demo@local",
    "gemini-cli": "yes | $AGENT extensions update demo",
}
DISABLE = {
    "claude-code": "$AGENT plugin disable demo@local",
    # Codex has no command for it.
    "codex": "sed -i '/demo@local/,/enabled/s/true/false/' ~/.codex/config.toml",
    "gemini-cli": "$AGENT extensions disable demo --scope workspace",
}
USE = {
    "claude-code": ("go @@s", [[["Skill", {"skill": "demo:counter"}]]]),
    "codex": ("use $demo:counter @@s", []),
    "gemini-cli": ("go @@s", [[["activate_skill", {"name": "counter"}]]]),
}


def publish(market, version, granted):
    """Write the layout of docs/publishing.md."""
    manifest = json.dumps({"name": "demo", "version": version})
    for name in (
        ".claude-plugin/plugin.json",
        ".codex-plugin/plugin.json",
        "gemini-extension.json",
    ):
        write(market / "demo" / name, manifest)
    listing = {"name": "local", "owner": {"name": "A test"}}
    listing["plugins"] = [{"name": "demo", "source": "./demo"}]
    write(market / ".claude-plugin/marketplace.json", json.dumps(listing))
    code = f"VERSION, GRANTED = {version!r}, {str(granted)!r}\n{COUNTER}"
    write_skill(market, "counter", HOOKS, code, under="demo/skills")
    write(market / "demo/PLUGIN.md", blocks("docs/publishing.md", "markdown")[0])


def manage(agent, commands, market):
    names = f"AGENT={shlex.quote(str(agent.executable()))} MARKET={shlex.quote(str(market))}"
    run = agent.start(["/bin/sh", "-c", f"{names}; {commands[agent.host]}"], None)()
    assert run.code == 0, run.output


@pytest.mark.parametrize("pinned", [True, False], ids=["pinned", "follow-edits"])
@pytest.mark.parametrize("host", INSTALL)
def test_a_plugin_observes_keeps_its_state_and_grants_and_stops(
    host, pinned, installed_agents, live, tmp_path
):
    agent = Agent(host, live.home, live.project)
    market, granted = tmp_path / "market", write(tmp_path / "granted", "")
    live.install(host)
    agent.approve_hooks()
    if host == "codex":
        config = live.home / ".codex/config.toml"
        config.write_text(config.read_text().replace("\nplugins = false", "\nplugins = true"))

    def prompt(text, calls=()):
        before = len(live.rows("AfterConversationTurn"))
        run = agent.run(text, {"@@s": calls} if calls else None)
        assert run.code == 0, run.output
        wait_until(lambda: len(live.rows("AfterConversationTurn")) > before)
        return run

    def recorded(kind):
        return [tuple(row["data"].values()) for row in live.rows(kind)]

    publish(market, "1.0.0", granted)
    manage(agent, INSTALL, market)
    cli("allow", "demo/counter", "--write", granted, *([] if pinned else ["--follow-edits"]))
    run = prompt(*USE[host])
    assert "A test." in json.dumps(run.requests)
    assert "Notes slow tool calls" not in json.dumps(run.requests)
    assert live.rows("AfterConversationTurn", skill="user:demo")
    assert wait_until(lambda: recorded("used")) == [(True, "user")]
    assert recorded("turn") == [("1.0.0", "x")]
    daemon = live.daemon()

    publish(market, "1.1.0", granted)
    manage(agent, UPGRADE, market)
    if pinned:
        prompt("before the review")
        [(notice,)] = wait_until(lambda: recorded("notification"))
        assert notice.endswith("--renew")
        review = cli("allow", "demo/counter", "--renew", "--yes").stdout
        assert "+VERSION, GRANTED = '1.1.0'" in review
    prompt("again")
    wait_until(lambda: granted.read_text() == "1.0.0 1.1.0 ")

    manage(agent, DISABLE, market)
    assert listed("counter")["state"] == "disabled"
    run = prompt("once more")
    assert "A test." not in json.dumps(run.requests)
    assert live.daemon() == daemon
    live.stop()
    assert recorded("turn") == [("1.0.0", "x"), ("1.1.0", "xx")]
    expected = {(did, each) for did in ("connect", "disconnect") for each in ("1.0.0", "1.1.0")}
    if pinned:
        # It was stopped while the plugin connected again. Changed in place, it stops at once.
        expected.remove(("connect", "1.1.0"))
        assert {*recorded("plugin"), ("disconnect", "1.0.0")} == expected
    else:
        assert {*recorded("plugin")} == expected
    assert live.rows("failure") == []


def test_we_find_the_skills_that_codex_offers_whatever_the_manifests(
    installed_agents, home, project, tmp_path
):
    agent, market = Agent("codex", home, project), tmp_path / "market"
    config = home / ".codex/config.toml"
    config.write_text(config.read_text().replace("\nplugins = false", "\nplugins = true"))
    for name in CODEX_LAYOUTS:
        write_layout(market / name, name)
    plugins = [{"name": name, "source": f"./{name}"} for name in CODEX_LAYOUTS]
    listing = {"name": "local", "owner": {"name": "A test"}, "plugins": plugins}
    write(market / ".claude-plugin/marketplace.json", json.dumps(listing))
    steps = ["marketplace add $MARKET", *(f"add {name}@local" for name in CODEX_LAYOUTS)]
    manage(agent, {"codex": " && ".join(f"$AGENT plugin {step}" for step in steps)}, market)
    offered = set(re.findall(r"- ([\w-]+):(in-\w+):", json.dumps(agent.run("hi").requests)))
    expected = {
        (name, f"in-{at}") for name, (_, folders) in CODEX_LAYOUTS.items() for at in folders
    }
    ours = {(plugin.removesuffix("@local"), name) for plugin, name in found("plugin", "name")}
    assert offered == ours == expected
