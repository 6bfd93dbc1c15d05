"""A transcript that is read again may be divided into other turns. Nothing is doubled or lost."""

import pytest

from tests.history.helpers import events, imported, record, session, usage, usage_of
from tests.history.test_once import as_live
from tests.history.transcripts import Claude, Gemini
from tests.support import write


def prompts(event="AfterConversationTurn"):
    return [row["prompt"] for row in events(event)]


def test_a_prompt_that_proves_to_be_a_message_leaves_no_turn_behind(home, project):
    made = session(Claude, home, project).ask("Again").run("ls", "a.py")
    returned = made.rows.pop()
    made.ask("Only jars").save()
    imported()
    assert prompts() == ["Run the tests", "Again", "Only jars"]
    made.rows.append(returned | {"timestamp": made.time(1)})
    made.answer("Three.").save()
    imported()
    assert prompts("BeforeConversationTurn") == ["Run the tests", "Again"]
    assert prompts() == ["Run the tests", "Again\n\nOnly jars"]
    assert usage() == usage_of(made)


@pytest.mark.parametrize("observed", [False, True])
def test_an_event_that_moves_to_the_agents_own_turn_is_not_doubled(home, project, observed):
    """Without the report's row, the transcript reads as it did to a release that skipped it."""
    made = session(Claude, home, project)
    place = len(made.rows)
    made.ask("<task-notification><task-id>x</task-id></task-notification>")
    made.reply([{"type": "tool_use", "id": "c", "name": "Skill", "input": {"skill": "a"}}], None)
    made.row("user", 1, message={"content": [{"type": "tool_result", "tool_use_id": "c"}]})
    made.answer("Seen.")
    if observed:
        record(as_live(made))
    report = made.rows.pop(place)
    made.save()
    imported()
    made.rows.insert(place, report)
    made.save()
    imported()
    assert [row["origin"] for row in events("AfterConversationTurn")] == ["user", "agent"]
    assert [row["turn_id"] for row in events("SkillInvoked")] == [made.turn]
    assert usage() == usage_of(made)


def test_a_turn_that_the_agent_has_taken_out_of_its_file_stays(home, project):
    made = session(Gemini, home, project)
    first = len(made.rows)
    last = len(made.ask("Two").answer("Yes.").rows)
    made.ask("Three").answer("Yes.").save()
    imported()
    del made.rows[first:last]
    made.save()
    imported()
    assert prompts() == ["Run the tests", "Two", "Three"]


def test_a_turn_whose_prompt_has_since_been_damaged_stays(home, project):
    made = session(Claude, home, project).ask("Two").answer("Yes.").save()
    imported()
    write(made.path, made.path.read_text().replace('"Two"', '"Two'))
    assert imported()["problems"]
    assert prompts("BeforeConversationTurn") == ["Run the tests", "Two"]
