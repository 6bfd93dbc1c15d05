"""Usage and summaries outlive pruning, until `purge`."""

import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from observers import Runtime
from observers.events import AfterModelCall, BeforeToolExecution
from observers.paths import Folders
from tests.history.helpers import (
    START,
    events,
    groups,
    imported,
    kinds,
    record,
    report,
    session,
    usage,
    usage_of,
)
from tests.history.transcripts import Claude, Codex, Gemini
from tests.support import FIXTURES, cli, json_lines, write_config

COUNTS = ("turns", "tool_calls", "tool_errors", "model_calls", "input_tokens", "cost_usd")


@pytest.fixture
def let_pass(monkeypatch):
    """Use the journal on each of these days to come."""

    def let_pass(*days):
        today = time.time_ns()
        for day in days:
            with monkeypatch.context() as patch:
                patch.setattr(time, "time_ns", lambda day=day: today + day * 86400 * 10**9)
                cli("emit", "tool:before", "tool_name=Later")

    return let_pass


def summaries():
    names = ("session_id", "host", "project", "prompt", *COUNTS)
    return [[row[name] for name in names] for row in report()["sessions"]]


def install(fixture):
    Folders.find().state.mkdir(parents=True)
    return shutil.copy(fixture, Folders.find().journal_file)


def test_old_history_stays_as_long_as_any_entry_and_its_totals_for_good(home, project, let_pass):
    made = [session(agent, home, day=n).save() for n, agent in enumerate([Claude, Codex, Gemini])]
    imported()
    before = summaries(), groups("day"), groups("branch"), groups("user")
    let_pass(0, 80, 89)
    assert kinds()["AfterToolExecution"] == 6
    let_pass(91, 99)
    assert not kinds()
    assert imported("--again")["events"] == 0
    assert (summaries(), groups("day"), groups("branch"), groups("user")) == before
    assert usage() == usage_of(*made)
    assert report("--session", made[0].id[:8])["totals"]["input_tokens"] == made[0].input
    made[0].ask("Much later").answer("Yes.").save()
    imported()
    assert usage() == usage_of(*made)
    assert report()["totals"]["turns"] == 4


def test_what_was_live_and_has_been_pruned_is_not_counted_again(home, project, let_pass):
    made = session(Claude, home, project).save()
    imported()
    live = [row | {"event_id": f"live-{n}"} for n, row in enumerate(events())]
    cli("purge")
    record(live)
    before = summaries()
    let_pass(91, 99)
    assert (kinds(), imported("--again")["events"]) == ({}, 0)
    assert (summaries(), usage()) == (before, usage_of(made))


def test_in_a_full_journal_imported_events_give_way_to_live_ones(home, project):
    write_config(home, "[journal]\nmax_mb = 1")

    def observe(number):
        with Runtime.load() as runtime:
            for _ in range(number):
                runtime.emit(BeforeToolExecution(tool_name="Live", arguments={"a": "." * 900}))

    observe(300)
    made = [session(Claude, home, f"/code/{n % 9}", day=n, seed=n).save() for n in range(90)]
    assert "imported events gave way" in cli("import").stderr
    observe(150)
    assert [row["tool_name"] for row in events("BeforeToolExecution")].count("Live") == 450
    assert usage() == usage_of(*made)
    assert report()["totals"]["tool_errors"] == 90


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.parametrize("which", ["--session", "--project", "--older-than", "all"])
def test_what_was_purged_is_gone_and_comes_back_only_if_asked(home, let_pass, which, pruned):
    gone = session(Claude, home, "/code/hidden").ask("A private matter").answer("Yes.").save()
    other = session(Codex, home, day=5).save()
    imported()
    let_pass(*([91, 99] if pruned else []))
    value = {"--session": gone.id, "--project": gone.cwd, "--older-than": "2026-03-06"}.get(which)
    cli("purge", *([which, value] if value else []))
    gone.save()
    assert "Left out, as purged" in cli("import").stderr
    assert usage() == (usage_of(other) if value else (0, 0, 0))
    stored = b"".join(file.read_bytes() for file in Folders.find().state.glob("journal.db*"))
    assert [
        word for word in (gone.id, "hidden", "private", *gone.requests) if word.encode() in stored
    ] == []
    imported("--again")
    assert usage() == usage_of(gone, other)


def test_groups_are_of_local_days_weeks_and_months(home, monkeypatch):
    for day in (-4, -3, -2):  # From noon on Saturday, 28 February, in UTC.
        session(Claude, home, day=day, seed=day).save()
    imported()

    def calls(by, zone):
        found = groups(by, env={"HOME": str(home), "TZ": zone})
        return [(key, row["model_calls"]) for key, row in found.items()]

    assert calls("day", "EAST-13") == [(f"2026-03-0{day}", 3) for day in (1, 2, 3)]
    assert calls("week", "UTC") == [("2026-02-23", 6), ("2026-03-02", 3)]
    assert calls("month", "UTC") == [("2026-02", 3), ("2026-03", 6)]
    [one] = groups("day", "--since", "2026-03-01T06:00Z", "--until", "2026-03-02T06:00Z").values()
    assert one["model_calls"] == 3


def test_groups_follow_the_users_prices_and_never_hide_an_unknown_cost(home, project):
    session(Claude, home, project).save()
    imported()
    with Runtime.load() as runtime:
        runtime.emit(AfterModelCall(model="novel", input_tokens=10**6, timestamp=START))
    listed = groups("model")["claude-sonnet-4-6"]["cost_usd"]
    [row] = groups("project").values()
    assert (row["cost_usd"], row["known_cost_usd"]) == (None, listed)
    assert "+ unknown" in cli("report", "--by", "project").stdout.splitlines()[-1]
    prices = "novel = {input = 2, output = 0}\nclaude-sonnet-4-6 = {input = 0, output = 0}"
    write_config(home, f"[prices]\n{prices}")
    assert groups("project")[str(project)]["cost_usd"] == 2 == report()["totals"]["cost_usd"]


def test_tokens_that_only_a_turn_has_are_in_the_groups(project):
    cli("emit", "AfterConversationTurn", "input_tokens=7", "output_tokens=2", "session_id=s")
    assert usage() == (0, 7, 2)


def test_the_releases_journal_is_upgraded_whole_and_it_can_still_write():
    journal = install(FIXTURES / "format-1/state/journal.db")
    with closing(sqlite3.connect(journal)) as running:
        call = """{"event": "AfterModelCall", "event_id": "' || n || '", "model": "gpt-4o",
            "timestamp": "2026-03-04T12:00:00+00:00", "input_tokens": 10, "output_tokens": 1}"""
        insert = f"""WITH RECURSIVE numbers (n)
            AS (SELECT ? UNION ALL SELECT n + 1 FROM numbers LIMIT ?)
            INSERT INTO entries (uid, time, stored, event, project, skills, body)
            SELECT n, 0, 0, 'AfterModelCall', '/many', '', '{call}' FROM numbers"""
        with running:
            running.execute(insert, (0, 25_000))
        before = running.execute("SELECT * FROM entries").fetchall()
        assert groups("project")["/many"]["model_calls"] == 25_000
        assert running.execute("SELECT * FROM entries").fetchall() == before
        assert running.execute("PRAGMA user_version").fetchall() == [(1,)]
        with running:
            running.execute(insert, (25_000, 5))
        with running:
            running.execute("DELETE FROM entries WHERE project = '/many'")  # As it prunes.
    assert report("--project", "/many")["totals"]["input_tokens"] == 250_050


def test_a_journal_with_the_first_lasting_tables_opens():
    """It has a pruned session of Claude Code, one of Codex, and a purged one of Gemini CLI."""
    install(FIXTURES / "lasting-1/journal.db")
    assert {row["host"] for row in json_lines("export") if row["session_id"]} == {"codex"}
    assert [(row["turns"], row["model_calls"]) for row in report()["sessions"]] == [(1, 3)] * 2
    assert groups("branch").keys() == {"main", "dev"}
    session(Gemini, Folders.find().home).save()
    assert (imported()["model_calls"], imported("--again")["model_calls"]) == (0, 3)


def test_newer_lasting_tables_are_left_untouched():
    journal = install(FIXTURES / "lasting-1/journal.db")
    with closing(sqlite3.connect(journal)) as connection, connection:
        connection.execute("UPDATE additions SET version = 2")
    assert "newer version (format 1.2)" in cli("import", code=1).stderr
