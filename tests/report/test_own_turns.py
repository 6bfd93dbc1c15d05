"""The turns that an agent gives itself count with the prompt that caused them."""

from observers import events as e
from observers.report import summarize
from tests.report.story import at, journal


def turn(name, start, end, prompt, *, origin="user", tasks=0, typed=""):
    ids = {"session_id": "s", "turn_id": name}
    about = {"origin": origin, **ids}
    whole = prompt and prompt + typed
    return [
        e.BeforeConversationTurn(prompt=prompt, timestamp=at(start), **about),
        e.AfterModelCall(model="house", cost_usd=1.0, input_tokens=1, timestamp=at(start), **ids),
        e.AfterConversationTurn(prompt=whole, background_tasks=tasks, timestamp=at(end), **about),
    ]


def rows(summary):
    return [(row["prompt"], row["duration_ms"], row["cost_usd"]) for row in summary["turns"]]


def test_a_job_lasts_from_its_prompt_to_the_end_of_its_report(project):
    report = turn("2", 21.9, 22, "Count", origin="agent", typed="\n\nThanks")
    journal(project, [*turn("1", 0, 3, "Count", tasks=1), *report])
    summary = summarize()
    assert rows(summary) == [("Count Thanks", 22_000, 2.0)]
    assert summary["slowest_turns"] == summary["turns"]
    assert (summary["totals"]["turns"], summary["totals"]["turn_ms"]) == (1, 22_000)


def test_the_time_of_a_prompt_that_came_between_is_not_counted_twice(project):
    events = [*turn("1", 0, 3, "Count", tasks=1), *turn("2", 10, 14, "Chat", tasks=1)]
    events += [
        *turn("3", 20, 21, "Count", origin="agent"),
        *turn("4", 30, 32, None, origin="agent"),
    ]
    journal(project, events)
    summary = summarize()
    assert rows(summary) == [("Count", 4000, 2.0), ("Chat", 4000, 1.0), (None, 2000, 1.0)]
    assert (summary["totals"]["turns"], summary["totals"]["turn_ms"]) == (2, 10_000)
