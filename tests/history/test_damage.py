"""A damaged page costs the rows on it and no others, and `doctor` says which."""

import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from observers.config import Config
from observers.events import BeforeToolExecution
from observers.journal.entries import Seen
from observers.journal.writer import Writer
from observers.paths import Folders
from tests.history.helpers import imported, session, usage
from tests.history.test_lasting import let_pass
from tests.history.test_migration import FIRST, install, sql
from tests.history.transcripts import Claude
from tests.support import cli, json_lines, write

__all__ = ["let_pass"]

#: The columns of each table that a repair must bring back.
KEPT = {
    "entries": "uid, time, stored, event, record, project, session, skills, body",
    "usage": "uid, time, session, project, host, request, is_call",
    "summaries": "*",
    "purged": "*",
    "starts": "*",
    "folders": "*",
}
#: Each kind of page: its table or index, and its type as `dbstat` names it.
PAGES = [
    *(("entries", kind) for kind in ("internal", "leaf", "overflow")),
    *((name, "leaf") for name in ("by_time", "by_session", "sqlite_autoindex_entries_1")),
    ("by_session", "internal"),
    *(("usage", kind) for kind in ("internal", "leaf")),
    *((name, "leaf") for name in ("usage_by_session", "summaries", "purged", "starts")),
    *((name, "leaf") for name in ("texts", "folders")),
    *((name, "leaf") for name in ("past", "sources", "sqlite_sequence")),
    ("the first page", 1),
    ("the pointer map", 2),
]


def tables():
    rows = {table: set(sql(f"SELECT {names} FROM {table}")) for table, names in KEPT.items()}
    rows["entries"] = {row for row in rows["entries"] if "host:journal" not in row[7]}
    return rows


def findings():
    found = json.loads(cli("doctor", "--json", code=1).stdout)["findings"]
    return [each for each in found if each["subject"] == "journal"]


@pytest.fixture
def history(home, let_pass):
    """Sessions that were pruned, one that was purged, and many that are whole."""
    for number in range(3):
        session(Claude, home, seed=number).save()
    imported()
    let_pass(91, 99)
    made = [session(Claude, home, day=n, seed=n) for n in range(3, 40)]
    for each in made:
        each.ask("long " * 4000).answer("Yes.").save()
    imported()
    cli("purge", "--session", made[0].id)
    imported()
    return made


def damage_page(name, kind, fill):
    [(size,)] = sql("PRAGMA page_size")
    try:
        pages = sql("SELECT pageno FROM dbstat WHERE name = ? AND pagetype = ?", name, kind)
    except sqlite3.OperationalError:
        pytest.skip("this SQLite has no `dbstat`")
    chance = random.Random(f"{name} {kind}")
    [number] = [kind] if isinstance(kind, int) else chance.choice(pages)
    with open(Folders.find().journal_file, "r+b") as file:
        file.seek((number - 1) * size)
        held = file.read(size)
        file.seek((number - 1) * size)
        file.write(bytes(size) if fill == "zeros" else chance.randbytes(size))
    return held


@pytest.mark.parametrize(("name", "kind"), PAGES)
def test_each_kind_of_page_costs_only_its_own_rows(history, name, kind, tmp_path):
    before, totals, state = tables(), usage(), Folders.find().state
    shutil.copytree(state, tmp_path / "sound")
    for fill in ("zeros", "noise"):
        shutil.rmtree(state)
        shutil.copytree(tmp_path / "sound", state)
        held = damage_page(name, kind, fill)
        [finding], after = findings(), tables()
        lost = {table: before[table] - after[table] for table in KEPT}
        assert all(after[table] <= before[table] for table in KEPT)
        assert not any(rows for table, rows in lost.items() if table != name)
        if (name, kind) == ("entries", "leaf"):
            assert all(row[0].encode() in held for row in lost[name])
        if name == "entries":
            assert min(len(lost[name]), 2) == {"internal": 0, "overflow": 1}.get(kind, 2)
            said = f"Lost: {len(lost[name])} entr" if lost[name] else "Nothing was lost."
            assert said in finding["message"]
        elif name in ("summaries", "purged"):
            assert "Perhaps lost" in finding["message"]
        elif name == "usage" and lost[name]:
            assert f"Lost: {len(lost[name])} call" in finding["message"]
        elif kind != 1:
            assert "Nothing was lost." in finding["message"]
        assert (finding["level"], sql("PRAGMA integrity_check")) == ("problem", [("ok",)])
        if not lost["usage"]:
            assert usage() == totals
        if not (lost["usage"] or lost["purged"]):
            assert imported()["purged"] > 0
            assert usage() == totals


def test_a_command_that_meets_damage_repairs_it_and_says_to_try_again(history):
    before = json_lines("export")
    damage_page("by_time", "leaf", "zeros")
    assert "has been repaired" in cli("export", code=1).stderr
    assert json_lines("export") == before


def test_changed_bytes_within_an_entry_cost_that_entry(history):
    before, journal = json_lines("export"), Folders.find().journal_file
    mark = f'"event_id":"{before[-1]["event_id"]}"'.encode()
    journal.write_bytes(journal.read_bytes().replace(mark, b"\xff" * len(mark)))
    assert "has been repaired" in cli("log", code=1).stderr
    assert json_lines("export") == before[:-1]
    assert "Lost: 1 entry." in findings()[0]["message"]


def test_what_is_only_in_the_write_ahead_log_is_salvaged(history):
    before = len(tables()["entries"])
    script = """if True:
        import os, sys
        from observers import Runtime, events
        runtime = Runtime.load()
        runtime.emit(events.BeforeToolExecution(tool_name="Logged"))
        runtime.flush()
        os._exit(0)
    """
    held = damage_page("usage_by_request", "leaf", "zeros")
    subprocess.run([sys.executable, "-c", script], check=True)
    assert held != bytes(len(held))
    assert b"Logged" not in Folders.find().journal_file.read_bytes()
    findings()
    assert len(tables()["entries"]) > before
    assert "Logged" in cli("log").stdout


def test_a_writer_that_meets_damage_loses_neither_the_old_nor_the_new(history):
    before, event = tables(), BeforeToolExecution(tool_name="New")
    with closing(Writer(Folders.find().journal_file, Config())) as writer:
        damage_page("sqlite_sequence", "leaf", "zeros")
        assert writer.write([Seen(event, ("user:a",))])
    after = tables()
    assert [row[0] for row in after["entries"] - before["entries"]] == [event.event_id]
    assert all(before[table] <= after[table] for table in KEPT)
    assert sql("SELECT uid FROM entries WHERE event NOT NULL ORDER BY id")[-1] == (event.event_id,)


def test_salvaged_entries_are_pruned_in_their_turn(history, let_pass):
    totals = usage()
    for _ in range(2):
        damage_page("by_time", "leaf", "zeros")
        findings()
    let_pass(191, 199)
    assert not any(row["session_id"] for row in json_lines("export"))
    assert usage() == totals


def test_a_copy_that_a_release_set_aside_is_salvaged_but_for_what_was_purged(home, history):
    journal = Folders.find().journal_file
    shutil.copy(journal, journal.with_name("journal.db.corrupt-0a1b2c3d"))
    cli("import", "-")
    totals = usage()
    shutil.copy(journal, home / "copy")
    cli("purge", "--session", history[1].id)
    assert not list(journal.parent.glob("*corrupt*"))
    shutil.copy(home / "copy", journal.with_name("journal.db.corrupt-0a1b2c3e"))
    assert usage()[0] == totals[0] - len(history[1].requests)


def test_the_first_releases_journal_is_salvaged_without_its_header():
    install(FIRST)
    before = set(sql(f"SELECT {KEPT['entries']} FROM entries"))
    damage_page("the first page", 1, "zeros")
    findings()
    assert tables()["entries"] == before


def test_a_copy_that_cannot_be_salvaged_is_an_error_and_not_a_short_report(history):
    copy = Folders.find().journal_file.with_name("journal.db.corrupt-0a1b2c3d")
    write(copy / "a folder in its place", "")
    assert f"cannot be salvaged from {copy}" in cli("report", code=1).stderr
