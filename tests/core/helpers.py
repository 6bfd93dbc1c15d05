"""Short ways to run one skill and see what it left, without a process for each question."""

import threading
from contextlib import contextmanager
from unittest import mock

from observers import Runtime, events
from observers.dispatch.intake import Intake
from observers.journal import reader
from observers.paths import Folders

#: An observer that proves that it ran, by a record and by a file.
MARKER = """
def observe(event, skill):
    (skill.state_dir / "marker").write_text("ran")
    skill.record("ran")
"""


def tool(name="Bash", **fields):
    return events.BeforeToolExecution(tool_name=name, **fields)


def load(project=".", **options):
    return Runtime.load(project, **{"scopes": ("user", "project"), **options})


def run(*sent, **options):
    with load(**options) as runtime:
        for event in sent or [tool()]:
            runtime.emit(event)
        assert runtime.flush(90)


@contextmanager
def dispatcher_held(runtime):
    """Keep all that is emitted in the block from reaching any observer until the block ends."""
    go, consume = threading.Event(), Intake.consume
    runtime.flush()
    with mock.patch.object(Intake, "consume", lambda *given: go.wait() and consume(*given)):
        try:
            yield
        finally:
            go.set()


def journal(skill=None):
    rows = reader.read(Folders.find().journal_file, reader.Query())
    return [
        row
        for row in rows
        if skill in (None, row.get("skill"), *(s.partition(":")[2] for s in row.get("skills", ())))
    ]


def seen(skill):
    return [row for row in journal(skill) if "event" in row]


def noted(skill, kind):
    return [row["data"] for row in journal(skill) if row.get("record") == kind]


def markers(tmp_path):
    return list(tmp_path.rglob("marker"))
