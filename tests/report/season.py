"""Sessions of 36 days, with 23 long model names and 72 deep paths."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from observers import events as e
from tests.report.story import START, Story

PROJECT = "/code/shop"
FOLDER = "services/checkout/src/main/kotlin/com/example/shop/checkout/pricing/adapters/outbound"
FILES = [f"CouponRoundingPolicy{number:02}.kt" for number in range(72)]
MODELS = [f"us.anthropic.claude-sonnet-4-5-202509{number:02}-v1:0" for number in range(23)]
#: The day on which the session `night` ends, and the prompts that it has before and on that day.
MORNING, BEFORE_MIDNIGHT, AFTER_MIDNIGHT = "2026-03-13", "Start the migration.", "Now backfill."


def local(day, hour):
    """Return when a story starts, for an hour of the local clock on a day counted from 0."""
    moment = datetime(2026, 3, 2) + timedelta(days=day, hours=hour)
    return (moment.astimezone() - START).total_seconds()


def turn(story, prompt, usd, model=MODELS[0], files=()):
    story.ask(prompt)
    story.now += 5
    story.add(e.AfterModelCall, model=model, input_tokens=1_234_567, host_cost_usd=usd)
    for name in files:
        story.edit(f"{PROJECT}/{FOLDER}/{name}")
    story.now += 1
    story.add(e.AfterConversationTurn, response="Done.")


def season():
    """On day N, counted from 0, the session `day-N` costs N + 1 cents. Two more are on day 11."""
    stories = [Story(f"day-{number}", local(number, 9)) for number in range(36)]
    for number, story in enumerate(stories):
        files = FILES[2 * number : 2 * number + 2]
        turn(story, f"Task {number}.", (number + 1) / 100, MODELS[number % 23], files)
    night, noon = Story("night", local(10, 23.5)), Story("noon", local(11, 12))
    turn(night, BEFORE_MIDNIGHT, 5.26)
    night.now += 3600
    turn(night, AFTER_MIDNIGHT, 5.98)
    turn(noon, "Review it.", 7.5)
    events = (event for story in (*stories, night, noon) for event in story.events)
    return [replace(event, host="claude-code", project=PROJECT) for event in events]
