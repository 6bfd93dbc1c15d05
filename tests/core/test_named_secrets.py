"""An event's `secrets`, and the redaction of the fields that read the same in every agent."""

import json
import re

import pytest

from observers import events as e
from observers.events import codec
from observers.paths import Folders
from observers.redact import MARK, redact, redact_event
from observers.redact.patterns import FORMATS
from observers.util.values import as_text
from tests.core.helpers import noted, run
from tests.core.test_redaction import BODY, PEM
from tests.history.helpers import START, events, imported
from tests.history.transcripts import Claude
from tests.support import ROOT, cli, write_config, write_skill

GITHUB = "ghp_" + BODY
ALARM = """
def observe(event, skill):
    try:
        event.secrets.append("changed")
    except TypeError:
        skill.record("leak", secrets=event.secrets)
"""


def call(**fields):
    return e.AfterToolExecution(tool_name="Bash", **fields)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (GITHUB, ["github"]),
        (f"sk-ant-api03-{BODY}", ["anthropic"]),
        (f"sk-proj-{BODY}", ["openai"]),
        (f"sk-{BODY}", ["sk"]),
        (f"xoxb-{BODY} {PEM} {GITHUB} {GITHUB}", ["github", "private_key", "slack"]),
        (f"Authorization: Bearer eyJ{BODY}.eyJ{BODY}.{BODY}", ["jwt"]),
        (f"one\\n{GITHUB}", ["github"]),
        ("token = hunter2x", []),
        ("AKIA" + "IOSFODNN7EXAMPLE", []),
        ("ghp_" + "x" * 36, []),
        ("sk-ant-" + "your-api-key-goes-here", []),
        (f"ghp_{'x' * 36} {GITHUB}", ["github"]),
        (f"acme_live_{BODY}", []),
    ],
)
@pytest.mark.parametrize("padding", ["", "so " * 100])
def test_only_well_known_formats_are_named(text, names, padding):
    shared = redact_event(call(result=padding + text))
    assert (shared.secrets, MARK in shared.result) == (names, True)


@pytest.mark.parametrize(
    "fields",
    [
        {"arguments": {"token": GITHUB}},
        {"arguments": {GITHUB: 1}},
        {"result": [{"lines": ["a", GITHUB]}]},
        {"command": GITHUB},
        {"paths": [f"/{GITHUB}"]},
        {"output": GITHUB, "result": "something else"},
        {"output": GITHUB, "result": {"stdout": f"Output: {GITHUB}"}},
    ],
)
def test_a_key_is_named_wherever_it_stands_and_in_each_event_that_shares_it(fields):
    done = {}
    for shared in [redact_event(call(**fields), done) for _ in range(2)]:
        assert (shared.secrets, BODY in json.dumps(shared.to_dict())) == (["github"], False)


def test_an_output_that_is_the_result_as_json_hides_what_the_result_does():
    result = {"headers": [["X-Auth-Token", "hunter2x"]], "secret": [12, 34]}
    shared = redact_event(call(result=result, output=as_text(result)))
    assert json.loads(shared.output) == {"headers": [["X-Auth-Token", MARK]], "secret": MARK}


def test_the_docs_list_every_name():
    page = (ROOT / "docs/security.md").read_text()
    listed = page.partition("The names are:\n\n")[2].partition("\n\n")[0]
    assert re.findall(r"`(\w+)`", listed) == sorted(FORMATS)


def test_a_hosts_own_value_is_redacted_and_names_survive_a_second_redaction():
    shared = redact_event(call(secrets=["vault", GITHUB]))
    assert shared.secrets == [MARK, "github", "vault"]
    named = redact_event(call(result=f"{PEM} xoxb-{BODY}"))
    assert redact_event(named).secrets == redact(named.secrets) == ["private_key", "slack"]


@pytest.mark.parametrize(
    ("diff", "expected"),
    [
        ("".join(f"+{line}\n" for line in PEM.split("\n")), f"+{MARK}\n" * 3),
        (
            " {0}\n-{1}\n+{1}x\n {2}\n+kept".format(*PEM.split("\n")),
            f" {MARK}\n-{MARK}\n+{MARK}\n {MARK}\n+kept",
        ),
        (
            ' password:\n-  "hunter2x"\n+  "hunter3x"\n',
            f' password:\n-  "{MARK}"\n+  "{MARK}"\n',
        ),
        ("+secret: |\n+  one two\n+name: app\n", f"+secret: {MARK}\n+{MARK}\n+name: app\n"),
        (f"no diff: {GITHUB}", f"no diff: {MARK}"),
    ],
)
def test_a_diff_loses_its_secrets_and_keeps_its_lines(diff, expected):
    assert redact_event(e.AfterFileEdit(path="a", diff=diff)).diff == expected


@pytest.mark.parametrize("content", ["preview", "off"])
def test_a_skill_and_the_journal_get_the_name_of_a_key_that_is_cut_out(home, project, content):
    write_config(home, f'content = "{content}"')
    write_skill(home, "alarm", "AfterToolExecution", ALARM)
    half = "so " * (codec.MAX_EVENT_BYTES // 6 + 100)
    run(call(output=f"{half}{GITHUB} {half}"))
    assert noted("alarm", "leak") == [{"secrets": ["github"]}]
    assert [row["secrets"] for row in events("AfterToolExecution")] == [["github"]]


def test_a_trial_over_the_journal_gets_the_names(home, project):
    run(call(output=GITHUB), scopes=["system"])
    write_skill(home, "alarm", "AfterToolExecution", ALARM)
    assert "github" in cli("try", "alarm", "--since", "1h").stdout


def test_imported_and_merged_events_name_their_keys_and_lose_them(home, project):
    Claude(home, "/code/app", START).ask("Look").run("env", GITHUB).answer("Done.").save()
    imported()
    diff = "".join(f"+{line}\n" for line in PEM.split("\n"))
    cli("import", "-", input=json.dumps(e.AfterFileEdit(path="a", diff=diff).to_dict()))
    named = {row["event"]: row["secrets"] for row in events() if row["secrets"]}
    assert named == {"AfterToolExecution": ["github"], "AfterFileEdit": ["private_key"]}
    stored = b"".join(file.read_bytes() for file in Folders.find().state.glob("journal.db*"))
    assert BODY.encode() not in stored
