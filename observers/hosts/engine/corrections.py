"""Correct the facts of a saved session by what its later rows show."""

from datetime import datetime

from msgspec.structs import replace

from observers.hosts.engine import facts as f
from observers.hosts.engine.transcript import Dated

_ENDS = (f.Ended, f.Exited, f.Forked)
_WORK = (f.Usage, f.Called, f.Returned, f.Answer, f.Ended)


def corrected(facts: list[Dated]) -> list[Dated]:
    """Return the facts in the form that `EventBuilder` can take one by one."""
    return _with_true_prompts(_with_final_counts(_with_times(_with_known_tasks(facts))))


def _with_known_tasks(facts: list[Dated]) -> list[Dated]:
    """Leave out a task that may have ended unseen, and would then seem to run for ever."""
    unsure = {
        fact.task_id for _, _, fact in facts if type(fact) is f.TaskStarted and fact.ends_unseen
    }
    if not unsure:
        return facts
    unsure -= {fact.task_id for _, _, fact in facts if isinstance(fact, f.TaskEnded)}
    return [d for d in facts if not (isinstance(d[2], f.TaskStarted) and d[2].task_id in unsure)]


def _with_times(facts: list[Dated]) -> list[Dated]:
    """Give the first time to the facts before it. Later facts have that of an earlier row."""
    for index, (first, _, _) in enumerate(facts):
        if first:
            return [(first, agent_id, fact) for _, agent_id, fact in facts[:index]] + facts[index:]
    return facts


def _with_final_counts(facts: list[Dated]) -> list[Dated]:
    """Give an early row of a request, which may have a placeholder, the count of a later one."""
    fullest: dict[str, f.Usage] = {}
    for index in reversed(range(len(facts))):
        at, agent_id, usage = facts[index]
        if isinstance(usage, f.Usage):
            later = fullest.setdefault(usage.call_id, usage)
            if (usage.output_tokens or 0) < (later.output_tokens or 0):
                copy = replace(later, agent_id=usage.agent_id, partial=usage.partial)
                facts[index] = at, agent_id, copy
            else:
                fullest[usage.call_id] = usage
    return facts


def _with_true_prompts(facts: list[Dated]) -> list[Dated]:
    """Keep a prompt only where a turn starts.

    One after which the earlier answer or call goes on was typed during a turn. The agent's own
    starts no turn unless it is answered.
    """
    result: list[Dated] = []
    #: The main agent's running calls, and its latest request if that may still be streaming.
    calls: set[str] = set()
    streaming = None
    #: Where in `result` the last turn ended, unless a prompt has come since.
    ended: int | None = 0
    for index, dated in enumerate(facts):
        at, agent_id, fact = dated
        if agent_id:
            pass
        elif isinstance(fact, f.Usage):
            streaming = fact.call_id if fact.partial else None
        elif isinstance(fact, f.Called):
            calls.add(fact.call_id)
        elif isinstance(fact, f.Returned):
            calls.discard(fact.call_id)
        elif isinstance(fact, _ENDS):
            calls, streaming, ended = set(), None, len(result) + 1
        elif isinstance(fact, f.Prompt):
            own = isinstance(fact, f.OwnPrompt)
            after = _next_work(facts, index, own) if own or calls or streaming else None
            joins = ended is None and _goes_on(after, calls, streaming)
            if joins and not own:
                result.append((at, None, f.Message(fact.text or "", fact.row_id or fact.turn_id)))
            elif not joins and (after or not own):
                result.insert(_place_by_time(result, at, ended), dated)
                calls, streaming, ended = set(), None, None
            continue
        result.append(dated)
    return result


def _next_work(facts: list[Dated], index: int, until_prompt: bool) -> f.Fact | None:
    """Return the first thing that the main agent did after `index`, before its process exited."""
    for later in range(index + 1, len(facts)):
        _, agent_id, fact = facts[later]
        if agent_id or (isinstance(fact, f.Usage) and fact.inferred):
            continue
        if isinstance(fact, _WORK):
            return fact
        if isinstance(fact, f.Exited) or (until_prompt and isinstance(fact, f.Prompt)):
            break
    return None


def _goes_on(fact: f.Fact | None, calls: set[str], streaming: str | None) -> bool:
    if isinstance(fact, f.Returned):
        return fact.call_id in calls and fact.status in ("ok", "error")
    return isinstance(fact, f.Usage) and fact.call_id == streaming


def _place_by_time(facts: list[Dated], at: datetime | None, ended: int | None) -> int:
    """Return where a prompt belongs. Claude Code may write it after the start of its answer."""
    place = len(facts)
    while ended is not None and place > ended:
        before, agent_id, fact = facts[place - 1]
        if not (at and before and before > at) or (isinstance(fact, f.Opened) and not agent_id):
            break
        place -= 1
    return place
