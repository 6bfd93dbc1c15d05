"""Running `import` and `report` as a user would, and reading what they say."""

import json
from collections import Counter
from datetime import UTC, datetime, timedelta

from tests.support import cli, json_lines

START = datetime(2026, 3, 4, 12, tzinfo=UTC)


def session(agent, home, cwd="/code/app", day=0, seed=0):
    """Return a session of one turn, two tool calls and three requests, yet to be saved."""
    made = agent(home, cwd, START + timedelta(days=day), seed).ask("Run the tests")
    return made.run("pytest", "1 failed", failed=True).run("ls", "a.py").answer("One fails.")


def imported(*arguments, **options):
    return json.loads(cli("import", *arguments, "--json", **options).stdout)


def report(*arguments, **options):
    return json.loads(cli("report", *arguments, "--json", **options).stdout)


def groups(by, *arguments, **options):
    return {row["key"]: row for row in report("--by", by, *arguments, **options)["groups"]}


def usage():
    """Return the calls and tokens on which the plain report and `--by` agree."""
    totals, rows = report()["totals"], groups("host").values()
    names = ("model_calls", "input_tokens", "output_tokens")
    assert [totals[name] for name in names] == [sum(row[name] for row in rows) for name in names]
    return tuple(totals[name] for name in names)


def usage_of(*sessions):
    figures = ((len(each.requests), each.input, each.output) for each in sessions)
    return tuple(map(sum, zip(*figures, strict=True)))


def events(*names):
    return [row for row in json_lines("export") if not names or row["event"] in names]


def kinds():
    """Count the events of sessions, by name."""
    return Counter(row["event"] for row in events() if row["session_id"])


def record(rows):
    """Put events in the journal as observed live."""
    cli("replay", "-", "--record", input="\n".join(map(json.dumps, rows)))
