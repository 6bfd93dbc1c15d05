"""What is particular to OpenCode and pi, which load JavaScript of ours."""

from datetime import UTC, datetime

import pytest

from observers.hosts import HOSTS, translator
from tests.hosts.live import recording
from tests.hosts.test_doctor import problems
from tests.hosts.test_translation import pick, translate
from tests.support import cli, write

BOTH = pytest.mark.parametrize("host", ["opencode", "pi"])


@BOTH
@pytest.mark.parametrize("options", [(), ("--gate",), ("--no-shell",)])
def test_the_shim_is_written_checked_renewed_and_removed(live, host, options):
    path = live.settings(host)
    live.install(host, *options)
    text = path.read_text()
    assert "Nothing changed" in live.install(host, *options).stdout
    [report] = (each for each in live.doctor(code=0)["hosts"] if each["installed"])
    assert (report["name"], report["gate"]) == (host, "--gate" in options)
    assert "has been edited" not in cli("doctor").stdout

    path.write_text(text[:-50])
    assert f"{path} has been edited, or is from an earlier release" in cli("doctor").stdout
    live.install(host, *options)
    assert path.read_text() == text

    cli("uninstall", host)
    assert not list(path.parent.glob("*.js"))


@BOTH
def test_somebody_elses_module_of_that_name_is_left_alone(live, host):
    path = write(live.settings(host), "export default () => {};\n")
    assert "we did not write this file" in cli("install", host, code=1).stderr
    assert path.read_text() == "export default () => {};\n"


@pytest.mark.parametrize(("entry", "off"), [("-extensions/observers.js", True), ("-a.js", False)])
def test_doctor_reads_which_extensions_pi_leaves_out(live, entry, off):
    live.install("pi")
    write(
        live.home / HOSTS["pi"].settings.folder / "settings.json", f'{{"extensions": ["{entry}"]}}'
    )
    assert ("`extensions` excludes ours" in problems(live)) == off


@BOTH
def test_a_call_to_no_such_tool_fails_and_a_resumed_session_is_restored(host):
    found = translate(host, "invalid_resume")
    assert ("nosuch", "error") in pick(found, "AfterToolExecution", "tool_name", "status")
    assert pick(found, "SessionRestore", "session_id") == pick(found, "SessionStart", "session_id")
    assert pick(found, "AppStartup", "reason") == ["startup", "resume"]


@BOTH
def test_a_failed_request_ends_its_turn_once(host):
    found = translate(host, "api_error")
    assert pick(found, "AfterConversationTurn", "status") == ["error"]
    assert ["scripted failure" in error for error in pick(found, "AgentError", "error")] == [True]


@pytest.mark.parametrize(("host", "tokens"), [("opencode", None), ("pi", 20)])
def test_a_kill_in_a_call_interrupts_the_turn_and_hides_no_request(host, tokens):
    feeder, payloads = translator(host), recording(host, "sigkill")
    found = [e for n, payload in enumerate(payloads) for e in feeder.feed(payload, key=str(n))]
    found += feeder.crash(found[0].session_id, key="gone", at=datetime.now(UTC))
    assert pick(found, "AfterConversationTurn", "status") == ["interrupted"]
    assert pick(found, "AfterModelCall", "output_tokens") == [tokens]


def test_pi_ends_its_session_itself_at_sigterm():
    found = translate("pi", "sigterm")
    assert pick(found, "AfterToolExecution", "status", "inferred") == [("interrupted", False)]
    assert pick(found, "AppShutdown", "inferred") == [False]


def test_a_session_in_opencodes_terminal():
    found = translate("opencode", "interactive")
    assert pick(found, "AfterConversationTurn", "prompt", "status", "partial") == [
        ("go-a", "interrupted", True),
        ("second", "interrupted", False),
        ("third", "interrupted", True),
        ("fourth", "ok", False),
        ("fifth", "ok", False),
    ]
    assert pick(found, "PermissionResolved", "decision") == ["allowed", "denied"]
    assert pick(found, "AfterCompaction", "trigger", "status") == [("manual", "ok")]
    assert pick(found, "ModelSwitch", "model") == ["claude-haiku-4-5-20251001"]
    assert pick(found, "AfterModelCall", "output_tokens") == [None, 20, 20, 20, 20]


def test_a_reload_of_pi_is_no_new_session_and_a_new_session_no_new_process():
    found = translate("pi", "interactive")
    assert pick(found, "SessionStart", "reason") == ["startup", "new"]
    assert pick(found, "SessionEnd", "reason") == ["new", "quit"]
    assert len(pick(found, "AppStartup", "reason") + pick(found, "AppShutdown", "reason")) == 2
    assert pick(found, "AfterConversationTurn", "status") == ["interrupted"] * 2 + ["ok"] * 2


@pytest.mark.parametrize(("provider", "cost"), [("opencode", 0), ("my-own", None)])
def test_a_cost_of_nothing_is_believed_only_of_opencodes_own_service(provider, cost):
    payloads = recording("opencode", "skill_slash")
    for payload in payloads:
        info = payload.get("input", {}).get("event", {}).get("properties", {}).get("info", {})
        info |= {"providerID": provider, "cost": 0}
    assert pick(translate("opencode", payloads), "AfterModelCall", "host_cost_usd") == [cost]
