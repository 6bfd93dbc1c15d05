"""Merging colleagues' exports."""

import json

import pytest

from tests.history.helpers import events, groups, imported, session, usage, usage_of
from tests.history.transcripts import Claude, Codex
from tests.support import cli, write, write_config


@pytest.fixture
def export_of(tmp_path):
    def export_of(user, agent):
        home = tmp_path / user
        made = session(agent, home, f"/home/{user}/app").save()
        env = {"HOME": str(home), "LOGNAME": user}
        cli("import", env=env)
        file = tmp_path / f"{user}.jsonl"
        cli("export", "-o", file, env=env)
        return made, file

    return export_of


def test_exports_keep_their_origin_and_add_up_by_user(export_of, project):
    (one, first), (two, second) = export_of("dev1", Claude), export_of("dev2", Codex)
    assert "dev1.jsonl: added 1 session" in cli("import", first, second).stdout
    assert imported(first, "-", input=second.read_text())["events"] == 0
    sent = [json.loads(line) for file in (first, second) for line in file.read_text().splitlines()]
    assert {row["event_id"]: row for row in events()} == {row["event_id"]: row for row in sent}
    assert usage() == usage_of(one, two)
    for by, keys in {
        "user": ("dev1", "dev2"),
        "branch": ("main", "dev"),
        "project": (one.cwd, two.cwd),
    }.items():
        found = {key: row["input_tokens"] for key, row in groups(by).items()}
        assert found == dict(zip(keys, (one.input, two.input), strict=True))


def test_merging_ones_own_export_adds_nothing(home, tmp_path):
    made = session(Claude, home).save()
    imported()
    cli("export", "-o", tmp_path / "own.jsonl")
    assert (imported(tmp_path / "own.jsonl")["events"], usage()) == (0, usage_of(made))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_an_export_that_windows_has_saved_is_the_same(export_of, encoding):
    made, file = export_of("dev1", Claude)
    file.write_text(file.read_text(), encoding, newline="\r\n")
    assert (imported(file)["problems"], usage()) == ([], usage_of(made))


def test_bad_lines_and_files_are_named_and_the_rest_is_merged_redacted(home, tmp_path):
    write_config(home, 'content = "off"')
    turn = {"event": "BeforeConversationTurn", "timestamp": "2026-03-04T12:00:00Z", "prompt": "p"}
    edit = turn | {"event": "AfterFileEdit", "path": "ghp_" + "a1B2" * 9}
    lines = ["{", json.dumps(turn), '{"type": "user"}', json.dumps(edit), '{"event": "AppCrash"}']
    file = write(tmp_path / "mixed.jsonl", "\n".join(lines))
    for _ in range(2):
        said = cli("import", "missing.jsonl", file, code=1).stderr
    for cause in ("missing.jsonl: cannot be read", "1: not JSON", "3: not an exp", "5: the event"):
        assert cause in said
    assert [row.get("prompt") or row["path"] for row in events()] == ["[content off]", "[REDACTED]"]
