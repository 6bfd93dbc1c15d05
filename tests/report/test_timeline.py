"""What the page's waterfall is given. The browser's part is in tests/e2e."""

import json
import re

from observers import events as e
from observers.report import render_page, timeline
from tests.report.story import START, at, call, journal, working_session
from tests.support import FIXTURES, cli, write_config


def rows(**narrowed):
    [data] = re.findall(r'<script id="data"[^>]*>(.*?)</script>', render_page(**narrowed))
    return json.loads(data)["rows"]


def outline(**narrowed):
    """Return each row's name, behind a dot for each row that holds it."""
    depths, lines = [], []
    for row in rows(**narrowed):
        depths.append(depths[row["parent"]] + 1 if "parent" in row else 0)
        lines.append("." * depths[-1] + row["name"])
    return lines


def agent(name, start, seconds, parent=None):
    about = {"name": name, "agent_id": name, "parent_agent_id": parent, "session_id": "s1"}
    took = {"timestamp": at(start + seconds), "duration_ms": seconds * 1000}
    return [e.AfterSubAgentExecution(**about, **took)]


def turn(start, end, **ids):
    return [
        e.BeforeConversationTurn(session_id="s1", timestamp=at(start), **ids),
        e.AfterConversationTurn(session_id="s1", timestamp=at(end), **ids),
    ]


def test_without_turn_ids_a_turn_holds_what_happens_while_it_lasts(project):
    work = call("A", 0) + agent("outer", 2, 6) + agent("inner", 3, 4, "outer")
    work += call("B", 4, agent_id="inner") + call("Between", 12) + call("C", 21)
    journal(project, turn(0, 10) + turn(20, 30) + work)
    assert outline(session="s1") == [
        *("s1", ".Turn", "..A", "..outer", "...inner", "....B", "..diagnostics: duration"),
        *(".Between", ".Turn", "..C", "..diagnostics: duration"),
    ]


def test_agents_that_name_each_other_as_parents_are_all_shown(project):
    journal(project, agent("a", 0, 5, "b") + agent("b", 0, 5, "a") + agent("c", 1, 1, "c"))
    assert outline(session="s1") == ["s1", ".a", ".b", ".c"]


def test_a_real_sub_agents_calls_are_under_it(project):
    recording = FIXTURES / "hosts/claude-code/subagent.jsonl"
    cli("replay", "--host", "claude-code", recording, "--record")
    assert "\n..Agent\n...general-purpose\n....Bash" in "\n".join(outline())


def test_a_call_starts_when_its_work_did_and_not_when_it_began_to_wait(project):
    about = {"tool_name": "Bash", "session_id": "s1"}
    before = e.BeforeToolExecution(timestamp=at(0), **about)
    journal(project, [before, e.AfterToolExecution(timestamp=at(60), duration_ms=2000, **about)])
    assert rows(session="s1")[1]["start"] - START.timestamp() * 1000 == 58_000


def test_long_content_is_cut_with_a_mark(project, home):
    write_config(home, 'content = "full"')
    journal(project, call("Read", result="x" * 5000))
    assert "x[cut: 1000 more characters; " in rows(session="s1")[1]["details"]["result"]


def test_too_many_rows_leave_the_latest_and_a_warning(project, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_ROWS", 2)
    journal(project, call("A", 0) + call("B", 2) + call("C", 4))
    assert outline(session="s1") == ["s1", ".B", ".C"]
    assert "shows the latest 2 of 3 rows" in render_page(session="s1")


def test_turns_outlast_the_other_rows_with_their_whole_cost(project, monkeypatch):
    monkeypatch.setattr(timeline, "MAX_ROWS", 2)
    journal(project, working_session())
    turns = [row["details"] for row in rows(session="fix-checkout") if row["kind"] == "turn"]
    assert [turn["cost"] for turn in turns] == ["$0.0871", "$0.1646", "$0.0808"]
    assert turns[0]["response"].startswith("The discount was rounded before tax.")
