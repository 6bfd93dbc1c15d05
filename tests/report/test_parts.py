"""A large journal is added up in parts, which it keeps. No figure may depend on that."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from observers import events as e
from observers.daemon import spool
from observers.journal import report_cache, schema
from observers.paths import Folders
from observers.report import summarize
from tests.hosts.conftest import live
from tests.hosts.live import daemons
from tests.report.story import SONNET, at, call, journal, working_session
from tests.report.week import week
from tests.support import FIXTURES, ROOT, cli, python, wait_until, write_config

__all__ = ["live"]


@pytest.fixture
def large(project, monkeypatch):
    """Sessions that overlap, and events of no session, in a journal of about ten parts."""
    overlapping = [event for n in range(3) for event in working_session(f"beside-{n}", n * 7.3)]
    events = [*week(), *overlapping, *call("Bash", 5, error="no", session=None)]
    journal(project, sorted(events, key=lambda event: event.timestamp))
    monkeypatch.setattr(report_cache, "PART_ENTRIES", 200)


def rounded(text):
    return json.loads(text, parse_float=lambda number: round(float(number), 8))


def in_parts(**query):
    return rounded(json.dumps(summarize(**query)))


def in_one_pass(**query):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report_cache, "PART_ENTRIES", 10**9)
        patch.setattr(report_cache, "divide", lambda *_: [])
        return in_parts(**query)


def sql(statement):
    with closing(sqlite3.connect(Folders.find().journal_file)) as connection, connection:
        schema.prepare(connection)
        return connection.execute(statement).fetchall()


def kept():
    return set(sql("SELECT id FROM tallies WHERE figures IS NOT NULL"))


def test_parts_give_the_figures_of_one_pass_when_they_are_new_and_when_they_are_kept(large):
    expected = in_one_pass()
    assert all((expected["chains"], expected["checkpoints"]["patterns"], expected["files"]))
    assert in_parts() == expected
    assert len(first := kept()) > 5
    assert in_parts() == expected
    assert kept() == first
    for query in ({"since": at(38_010)}, {"until": at(100_000)}, {"project": "."}):
        assert in_parts(**query) == in_one_pass(**query)


def test_several_processes_give_the_same_figures(large):
    code = """
        import sys
        from observers.cli import main
        from observers.journal import tallies
        tallies.PART_ENTRIES, sys.argv[1:] = 200, ["report", "--json"]
        main()
    """
    assert rounded(python(code).stdout) == in_one_pass()


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM entries WHERE session = 'beside-1' AND event = 'AfterToolExecution'",
        "UPDATE entries SET body = json_set(body, '$.output_tokens', 7) WHERE session = 'beside-1'",
        """INSERT INTO entries (uid, time, stored, event, session, skills, body)
        SELECT uid || '+', time, stored, event, session, skills, body FROM entries
        WHERE session = 'beside-1' AND event = 'AfterModelCall'""",
    ],
    ids=lambda statement: statement.split()[0],
)
def test_a_change_by_any_writer_erases_only_its_own_part(large, change):
    before, first = in_parts(), kept()
    sql(change)
    assert len(first - kept()) == 1
    assert before != in_parts() == in_one_pass()


def test_a_change_while_a_report_works_is_in_the_next_one(large, monkeypatch):
    keep = report_cache.keep

    def keep_late(*arguments):
        sql("UPDATE entries SET body = json_set(body, '$.status', 'error') WHERE event NOTNULL")
        keep(*arguments)

    monkeypatch.setattr(report_cache, "keep", keep_late)
    assert in_parts() != in_parts() == in_one_pass()


def test_a_session_erased_as_a_report_begins_spoils_no_later_one(large, monkeypatch):
    reserve = report_cache.reserve

    def reserve_late(*arguments):
        sql(f"DELETE FROM entries WHERE session = '{week()[0].session_id}'")
        return reserve(*arguments)

    monkeypatch.setattr(report_cache, "reserve", reserve_late)
    assert in_parts() == in_parts() == in_one_pass()


def test_a_host_that_runs_through_an_upgrade_leaves_no_figures_for_the_new_code(large, tmp_path):
    for folder in ("observers", "skills"):
        shutil.copytree(ROOT / folder, tmp_path / "site" / folder)
    code = """
        import pathlib, sys
        sys.path.insert(0, sys.argv[1])
        from observers.journal import tallies
        from observers.report import summarize, tally
        tallies.PART_ENTRIES, source = 200, pathlib.Path(tally.__file__)
        if sys.argv[2:]:
            source.write_text(source.read_text() + "_Tally._add_edit = lambda *_: None")
        print(bool(summarize()["files"]))
    """
    assert python(code, tmp_path / "site", "upgrade").stdout == "True\n"
    assert python(code, tmp_path / "site").stdout == "False\n"


def test_new_prices_apply_to_what_was_kept(large, home):
    before = in_parts()
    write_config(home, f'[prices]\n"{SONNET}" = {{ input = 100, output = 100 }}')
    assert before != in_parts() == in_one_pass()


def test_what_was_purged_is_in_no_part(large, project):
    turn = {"prompt": "a private matter", "session_id": "private", "timestamp": at(10**6)}
    journal(project, [e.BeforeConversationTurn(**turn)])
    in_parts()
    assert any(b"a private matter" in row for (row,) in sql("SELECT figures FROM tallies"))
    cli("purge", "--session", "private", "--yes")
    assert b"a private matter" not in Folders.find().journal_file.read_bytes()


def test_damaged_figures_and_a_locked_journal_cost_only_time(large):
    expected = in_parts()
    sql("UPDATE tallies SET figures = x'c1'")
    with closing(sqlite3.connect(Folders.find().journal_file)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert in_parts() == expected


def test_a_daemon_that_leaves_idle_has_the_parts_ready_for_the_first_report(live):
    def leave(way):
        live.call(way.__name__)
        wait_until(lambda: not spool.names(live.layout))
        way()
        wait_until(lambda: not daemons(live.layout), timeout=120)

    def idle():
        write_config(live.home, "[daemon]\nidle_seconds = 0.2\n")

    edits = range(2 * report_cache.PART_ENTRIES)
    journal(live.project, [e.AfterFileEdit(session_id=f"s{n % 4}", path="a") for n in edits])
    live.install()
    leave(live.stop)
    assert not kept()
    leave(idle)
    assert len(ready := kept()) > 2
    assert in_parts() == in_one_pass()
    assert kept() == ready


def test_a_journal_with_the_first_tallies_opens(monkeypatch):
    Folders.find().state.mkdir(parents=True)
    shutil.copy(FIXTURES / "tallies-1/journal.db", Folders.find().journal_file)
    monkeypatch.setattr(report_cache, "PART_ENTRIES", 2)
    assert kept()
    assert in_parts() == in_one_pass()
    cli("purge", "--yes")
    assert not kept()
