"""What is deleted from a journal that is old or full, and what never is."""

import time
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

from observers.config import Config, JournalConfig
from observers.journal import reader
from observers.journal.entries import Record, Seen
from observers.journal.writer import Writer
from observers.paths import Folders
from tests.core.helpers import journal, run, seen, tool
from tests.support import cli, write_config, write_skill

IDS = map(str, count())


def store(*entries, **limits):
    config = Config(content="full", journal=JournalConfig(**limits))
    with closing(Writer(Folders.find().journal_file, config)) as writer:
        assert writer.write(entries)


def calls(project, number, size=900):
    made = (tool(str(n), project=project, arguments={"a": "." * size}) for n in range(number))
    return [Seen(event, ("system:audit",)) for event in made]


def notes(label, project, number, size=20_000, kind="note"):
    scope, skill = label.split(":")
    about = {"kind": kind, "skill": skill, "scope": scope, "project": project}
    now = datetime.now(UTC)
    return [
        Record(data={"v": "." * size}, timestamp=now, record_id=next(IDS), **about)
        for _ in range(number)
    ]


@pytest.fixture
def kept_after(home, monkeypatch):
    """Store an event with the clock at each of these days, and return the days still there."""

    def kept_after(*days, **limits):
        today = time.time_ns()
        for day in days:
            with monkeypatch.context() as patch:
                patch.setattr(time, "time_ns", lambda day=day: today + day * 86400 * 10**9)
                store(Seen(tool(str(day)), ("system:audit",)), **limits)
        return [int(row["tool_name"]) for row in journal()]

    return kept_after


@pytest.mark.parametrize(
    ("days", "kept"),
    [
        pytest.param([0, 91, 99], [91, 99], id="after a long pause"),
        pytest.param([0, 8, 50, 92, 96, 100], [8, 50, 92, 96, 100], id="in steady use"),
        pytest.param([0, 365, 1, 60, 120, 128], [60, 120, 128], id="behind a wrong date"),
    ],
)
def test_the_journal_is_pruned_by_age(kept_after, days, kept):
    assert kept_after(*days) == kept


@pytest.mark.parametrize(
    "days",
    [
        pytest.param([0, 85, 450, 86], id="a year ahead once"),
        pytest.param([0, 1, 365, 367, 371, 8, 20], id="ahead for days"),
        pytest.param([0, 365, 1, 380, 2], id="ahead twice"),
        pytest.param([0, -9000, -8990, 10, 20, 30], id="decades behind"),
        pytest.param([365, 0, 10, 20], id="ahead from the start"),
    ],
)
def test_a_wrong_clock_erases_nothing(kept_after, days):
    assert kept_after(*days) == days


def test_a_short_retention_is_not_stretched_by_a_week(kept_after):
    assert kept_after(0, 2, 4, max_age_days=1) == [2, 4]


def test_the_journal_is_pruned_by_size_oldest_first(home, project):
    write_skill(home, "all", "BeforeToolExecution")
    write_config(home, "[journal]\nmax_mb = 1")
    run(*(tool(str(number), arguments={"a": "." * 900}) for number in range(5000)))
    kept = [int(row["tool_name"]) for row in seen("all")]
    assert kept == list(range(kept[0], 5000))
    assert 100 < len(kept) < 2500
    assert Folders.find().journal_file.stat().st_size < 3 << 20
    said = f"the {kept[0]:,} oldest events in {project} were erased"
    assert said in cli("doctor", code=1).stdout


@pytest.mark.parametrize(
    "flood",
    [
        pytest.param(lambda: notes("project:a", "/bad", 200), id="a skill of another project"),
        pytest.param(lambda: notes("project:a", "/good", 200), id="a skill of the same project"),
        pytest.param(lambda: notes("project:a", "/bad", 4, 10**6, "failure"), id="huge failures"),
        pytest.param(lambda: calls("/bad", 200, 20_000), id="another project's events"),
        pytest.param(
            lambda: [note for n in range(100) for note in notes(f"project:{n}", "/bad", 2)],
            id="many skills in one project",
        ),
        pytest.param(
            lambda: [note for n in range(100) for note in notes("user:a", f"/bad{n}", 2)],
            id="one skill in many projects",
        ),
    ],
)
def test_in_a_full_journal_the_largest_share_is_evicted_and_that_is_recorded(home, flood):
    store(*calls("/good", 100), max_mb=1)
    sent = flood()
    store(*sent, max_mb=1)
    erased = sum(row["data"]["entries"] for row in journal("journal"))
    assert len([row for row in seen("audit") if row["project"] == "/good"]) == 100
    assert len(journal()) - len(journal("journal")) == 100 + len(sent) - erased
    assert erased > len(sent) / 2
    assert reader.crowded_out(Folders.find().journal_file)
