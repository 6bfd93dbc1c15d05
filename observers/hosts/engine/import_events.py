"""Convert the facts of a saved session to events, reusing `Step`."""

from datetime import UTC, datetime
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from observers import events as e
from observers.events import Event, Status
from observers.hosts.engine import common
from observers.hosts.engine import facts as f
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope, ToolUse
from observers.hosts.engine.state import Call, Session
from observers.hosts.engine.step import Step

_COMPACTIONS = (e.BeforeCompaction, e.AfterCompaction)


class _Work(Struct, kw_only=True):
    """A turn or a sub-agent's run. Only later rows show whether its latest answer was its last."""

    started: datetime
    latest: datetime
    turn_id: str | None
    prompt: str | None = None
    response: str | None = None
    #: Its status if no more rows come.
    status: Status = "unknown"
    error: str | None = None
    #: Whether the transcript says that it has stopped.
    stopped: bool = False
    #: Whether its model has answered or called a tool, and whether a request of it has tokens.
    answered: bool = False
    counted: bool = False

    def lacks_tokens(self) -> bool:
        return self.answered and not self.counted


class EventBuilder:
    """Collects a session's facts through `take`, and returns all its events from `finish`."""

    def __init__(self, host: Dialect) -> None:
        self.host, self.session = host, Session(session_id=None, since=None)
        self.latest: datetime | None = None
        self._opened = f.Opened(session_id="")
        self._began: datetime | None = None
        self._events: list[Event] = []
        self._turn_id: str | None = None
        #: By sub-agent, and under `None` the open turn.
        self._work: dict[str | None, _Work] = {}
        self._names: dict[str, str] = {}
        self._row_ids: dict[str | None, str] = {}
        self._usage: dict[str, f.Usage] = {}
        self._calls: dict[str, f.Called] = {}
        self._outcomes: dict[str, f.Outcome] = {}
        #: The size of each agent's context at its last request.
        self._context_tokens: dict[str | None, int] = {}
        #: The size that the host gave for a compaction, by the times of its events.
        self._given_tokens: dict[datetime, int | None] = {}
        self._skills: set[tuple[str | None, str | None, str]] = set()
        #: These wait for the end of the open turn, since only a later row shows when that was.
        self._task_changes: list[tuple[datetime, f.TaskStarted | f.TaskEnded]] = []
        #: Calls that have returned while their commands ran on, each with when and what it gave.
        self._running: dict[str, tuple[Call, datetime, f.Returned]] = {}
        #: The ids of the requests, calls and prompts so far, by which to drop duplicates.
        self._seen: set[str] = set()

    def take(self, at: datetime | None, agent_id: str | None, fact: f.Fact) -> None:
        at = at or self.latest
        if at is None:
            return
        at = at.astimezone(UTC)
        if self.latest is None or at > self.latest:
            self.latest = at
        # The commonest come first, and are tested for without `match`, which is slow.
        if isinstance(fact, f.Usage):
            if fact.call_id not in self._seen:
                self._request(fact, at, agent_id)
        elif isinstance(fact, f.Called):
            if fact.call_id not in self._seen:
                self._call(fact, at, agent_id)
        elif isinstance(fact, f.Returned):
            if fact.call_id in self.session.calls:
                self._return(fact, at)
        else:
            self._take_other(at, agent_id, fact)

    def _take_other(self, at: datetime, agent_id: str | None, fact: f.Fact) -> None:
        match fact:
            case f.Answer():
                if work := self._working(at, agent_id):
                    work.response, work.error = fact.text, None
                    work.status, work.stopped = "ok", fact.last
                    work.answered |= not fact.relayed
            case f.Prompt() if (fact.row_id or fact.turn_id) not in self._seen:
                self._prompt(fact, at, agent_id)
            case f.Ended():
                work = self._work.get(agent_id)
                if work and work.status in ("ok", "unknown"):
                    work.status, work.error, work.stopped = fact.status, fact.error, True
                    work.latest = max(at, work.latest)
            case f.Opened():
                self._open(fact, at)
            case f.Outcome():
                self._outcomes[fact.subject] = fact
            case f.Forked(parent_kept=True):
                self._drop_copies()
            case f.Exited():
                self._end_session("exit")
            case f.Compacted():
                self._compact(fact, at, agent_id)
            case f.SkillUsed():
                self._use_skill(fact.name, fact.path, at, agent_id)
            case f.Message() if not agent_id and fact.row_id not in self._seen:
                self._seen.update(filter(None, [fact.row_id]))
                self._step(at).add_message(fact.text)
            case f.TaskStarted():
                self._task_changes.append((at, fact))
            case f.TaskEnded():
                self._end_task(fact, at)
            case f.Uncounted():
                self.session.unseen = True

    def finish(self, *, over: bool) -> list[Event]:
        """Return the events in the order of time. Unless it is `over`, what is open stays so."""
        if over:
            self._end_session("end of transcript")
        self._emit_requests()
        for agent_id, work in self._main_first():
            if work.stopped and not any(
                c.agent_id == agent_id for c in self.session.calls.values()
            ):
                self._end_work(agent_id)
            elif agent_id:
                self._start_agent(agent_id, work)
        self._end_tasks()
        if self.session.unseen and self._events and None not in self._work:
            self._mark_partial()
        self._events.sort(key=attrgetter("timestamp"))
        repeats: dict[str, int] = {}
        for event in self._events:
            name = f"{self.host.name}:{type(event).__name__}:{self._subject(event)}"
            repeat = repeats[name] = repeats.get(name, -1) + 1
            force_setattr(event, "event_id", f"{name}:{repeat}" if repeat else name)
            force_setattr(event, "project", self._opened.cwd)
        return self._events

    def _mark_partial(self) -> None:
        """Show that tokens are missing where no turn can, as in a sub-agent's file read alone."""
        for index, event in reversed(list(enumerate(self._events))):
            if isinstance(event, e.AfterModelCall):
                self._events[index] = replace(event, partial=True)
                return
        agent_id = self._opened.agent_id
        step = self._step(self._events[-1].timestamp)
        step.note_uncounted(agent_id or self.session.session_id, agent_id)

    def _subject(self, event: Event) -> str:
        """Return what an event is about, as a key that is the same in a fork's copy of its rows."""
        if call_id := getattr(event, "call_id", None):
            return str(call_id)
        if type(event) in (e.BeforeSubAgentExecution, e.AfterSubAgentExecution):
            return str(event.agent_id)
        if isinstance(event, _COMPACTIONS):
            return f"{event.timestamp.timestamp()}:{self._given_tokens[event.timestamp]}"
        if type(event) in (e.SessionStart, e.SessionRestore, e.BeforeSessionEnd, e.SessionEnd):
            return str(event.session_id)
        turn = self._row_ids.get(event.turn_id) or event.turn_id or event.session_id
        return f"{turn}:{event.agent_id}" if event.agent_id else str(turn)

    def _step(self, at: datetime, agent_id: str | None = None) -> Step:
        step = Step(self.host, self.session, "", at)
        step.events, step.agent_id = self._events, agent_id
        work = self._work.get(agent_id)
        step.turn_id = work.turn_id if work else self._turn_id
        return step

    def _open(self, opened: f.Opened, at: datetime) -> None:
        if opened.agent_id and opened.agent_name:
            self._names[opened.agent_id] = opened.agent_name
        if not self._opened.session_id or (self._opened.agent_id and not opened.agent_id):
            self._opened, self._began, self.session.session_id = opened, at, opened.session_id
        self._opened.cwd = self._opened.cwd or opened.cwd

    def _drop_copies(self) -> None:
        """Drop what a fork copied from its parent, except a last prompt that has no answer yet."""
        work, turn = self._work.pop(None, None), self.session.turn
        self.session = Session(session_id=self.session.session_id, since=None)
        self._events.clear()
        self._usage.clear()
        self._task_changes.clear()
        self._running.clear()
        self._opened.forked, self._began = True, None
        if work and turn and work.latest == work.started:
            row_id = self._row_ids.pop(turn.turn_id)
            kind = f.OwnPrompt if turn.origin == "agent" else f.Prompt
            self._prompt(kind(turn.turn_id, turn.prompt, row_id), work.started, None)

    def _working(self, at: datetime, agent_id: str | None) -> _Work | None:
        """Note that an agent has done something, and return its work unless it is between turns."""
        session, opened = self.session, self._opened
        # A sub-agent's file that is read alone has only a part of its session.
        if not session.started and not opened.agent_id:
            reason = "resume" if session.ended else "fork" if opened.forked else "startup"
            self._step(at if session.ended else min(at, self._began or at)).emit(
                e.SessionStart if reason == "startup" else e.SessionRestore,
                reason=reason,
                config={"cwd": opened.cwd} if opened.cwd else {},
                branch=opened.branch,
                turn_id=None,
            )
        session.started, session.ended = True, False
        if agent_id and agent_id not in self._work:
            self._work[agent_id] = _Work(started=at, latest=at, turn_id=self._turn_id)
        work = self._work.get(agent_id)
        if work and at > work.latest:
            work.latest = at
        return work

    def _prompt(self, prompt: f.Prompt, at: datetime, agent_id: str | None) -> None:
        self._seen.add(prompt.row_id or prompt.turn_id)
        own, work = isinstance(prompt, f.OwnPrompt), self._work.get(agent_id)
        if own and work and not work.stopped and (agent_id or prompt.turn_id == work.turn_id):
            return
        # A sub-agent that had stopped and is woken runs anew.
        if own or not agent_id:
            self._end_work(agent_id)
        work = self._working(at, agent_id)
        if work:
            work.prompt = work.prompt or (None if own else prompt.text)
            work.turn_id = work.turn_id or prompt.turn_id
            return
        # A queued prompt may have the id of the one before it.
        repeated = prompt.turn_id in self._row_ids
        self._turn_id = prompt.row_id if repeated and prompt.row_id else prompt.turn_id
        self._row_ids[self._turn_id] = prompt.row_id or prompt.turn_id
        self._work[None] = _Work(started=at, latest=at, turn_id=self._turn_id)
        self._change_tasks(until=None)
        if isinstance(prompt, f.OwnPrompt):
            self._step(at).start_own_turn(self._turn_id, prompt.task_id)
        else:
            self._step(at).start_turn(self._turn_id, prompt.text)

    def _end_task(self, ended: f.TaskEnded, at: datetime) -> None:
        self._task_changes.append((at, ended))
        work = self._work.get(ended.task_id)
        if work and not work.stopped:
            work.status, work.stopped, work.latest = ended.status, True, max(at, work.latest)

    def _change_tasks(self, until: datetime | None) -> None:
        """Start and end the tasks that had done so by a time, or with none all."""
        changes, self._task_changes = self._task_changes, []
        for at, change in changes:
            if until and at > until:
                self._task_changes.append((at, change))
            elif isinstance(change, f.TaskStarted):
                self.session.start_task(change.task_id)
            else:
                self.session.end_task(change.task_id)
                if change.task_id in self._running:
                    call, _, returned = self._running.pop(change.task_id)
                    self._end_call(call, at, replace(returned, status=change.status))

    def _end_tasks(self) -> None:
        """Complete the calls of background commands, as `unknown` if no row has their end."""
        self._change_tasks(until=None)
        while self._running:
            self._end_call(*self._running.popitem()[1])

    def _request(self, usage: f.Usage, at: datetime, agent_id: str | None) -> None:
        is_side_request = isinstance(usage, f.SideUsage)
        # A side question's file repeats its parent's rows.
        if self._usage.get(usage.call_id, usage).agent_id != usage.agent_id:
            return
        usage.at, usage.partial = at, usage.partial and isinstance(usage, f.RelayedUsage)
        self._usage[usage.call_id] = usage
        work = self._work.get(agent_id)
        if usage.inferred or (is_side_request and work and work.stopped):
            return
        if work := self._working(at, agent_id):
            usage.turn_id = work.turn_id
            work.counted |= bool(usage.input_tokens or usage.output_tokens)
        if usage.input_tokens and not is_side_request:
            self._context_tokens[agent_id] = usage.input_tokens + (usage.output_tokens or 0)
        if usage.model and usage.model != self.session.model and not (agent_id or is_side_request):
            self._step(at).use_model(usage.model)

    def _emit_requests(self) -> None:
        """Emit the requests so far, each with the figures of its last row."""
        for call_id, usage in self._usage.items():
            self._seen.add(call_id)
            if usage.at:
                self._step(usage.at).end_request(usage)
        self._usage.clear()

    def _call(self, called: f.Called, at: datetime, agent_id: str | None) -> None:
        if work := self._working(at, agent_id):
            work.status, work.error, work.stopped, work.answered = "unknown", None, False, True
        self._seen.add(called.call_id)
        self._calls[called.call_id] = called
        tool = ToolUse(
            call_id=called.call_id,
            name=called.name,
            arguments=called.arguments,
            server=called.server,
        )
        step = self._step(at, agent_id)
        step.envelope = Envelope(event="", cwd=called.cwd)
        step.start_call(tool)

    def _return(self, returned: f.Returned, at: datetime) -> None:
        call = self.session.calls.pop(returned.call_id)
        at = max(at, call.started or at)
        work = self._working(at, call.agent_id)
        if work and work.status == "interrupted" and returned.status == "denied":
            # The call of a sub-agent that is stopped may read as refused.
            returned = replace(returned, status="interrupted")
        if returned.status == "unknown" and call.call_id not in self._outcomes:
            self._running[call.call_id] = call, at, returned
        else:
            self._end_call(call, at, returned)

    def _end_call(self, call: Call, at: datetime, returned: f.Returned) -> None:
        self.session.calls[call.call_id], called = call, self._calls.pop(call.call_id)
        known = self._outcomes.pop(call.call_id, None)
        outcome, step = known or returned, self._step(at, call.agent_id)
        if known:
            self.session.outcomes[call.call_id] = known
        step.end_call(call, outcome.status, error=outcome.error, result=returned.result)
        if outcome.status == "ok":
            if known and known.diffs:
                step.edited(call, known.diffs)
            elif call.tool_kind == "edit":
                common.file_edited(step, call, returned.diff)
            for name, folder in called.skills.items():
                self._use_skill(name, folder, at, call.agent_id)

    def _use_skill(self, name: str, path: str | None, at: datetime, agent_id: str | None) -> None:
        """Naming a skill and then reading its file, perhaps in pieces, is one use."""
        use = (self._turn_id, agent_id, name)
        if path is None or use not in self._skills:
            self._skills.add(use)
            self._step(at, agent_id).use_skill(name, path)

    def _compact(self, about: f.Compacted, at: datetime, agent_id: str | None) -> None:
        work = self._work.get(agent_id)
        if not agent_id and work and (work.stopped or about.trigger == "manual"):
            self._end_work(None)
        began = about.began(at)
        work = self._working(began, agent_id)
        self._given_tokens |= dict.fromkeys((began, at), about.tokens_before)
        last_request = self._context_tokens.pop(agent_id, None)
        fields = {"trigger": about.trigger, "tokens_before": about.tokens_before or last_request}
        fields["turn_id"] = work.turn_id if work else None
        self._step(began, agent_id).emit(e.BeforeCompaction, **fields)
        self._step(at, agent_id).emit(
            e.AfterCompaction,
            tokens_after=about.tokens_after,
            duration_ms=about.duration_ms,
            **fields,
        )

    def _start_agent(self, agent_id: str, work: _Work) -> None:
        name = self._names.get(agent_id, "agent")
        self._step(work.started, agent_id).start_agent(agent_id, name, work.prompt, False)

    def _end_work(self, agent_id: str | None) -> None:
        work = self._work.get(agent_id)
        if work is None:
            return
        step = self._step(work.latest, agent_id)
        ending = {"error": work.error, "response": work.response}
        inferred = work.status == "unknown"
        if agent_id:
            self._start_agent(agent_id, work)
            step.end_agent(agent_id, work.status, inferred=inferred, **ending)
            self.session.unseen |= bool(self._opened.agent_id) and work.lacks_tokens()
        else:
            self._emit_requests()
            self._change_tasks(until=work.latest)
            of_turn = (each for each in self._work.values() if each.turn_id == work.turn_id)
            self.session.unseen |= any(each.lacks_tokens() for each in of_turn)
            step.end_turn(work.status, inferred=inferred, **ending)
        del self._work[agent_id]

    def _main_first(self) -> list[tuple[str | None, _Work]]:
        """The turn ends first, so that it counts the sub-agents that outlived it."""
        return sorted(self._work.items(), key=lambda item: item[0] is not None)

    def _end_session(self, reason: str) -> None:
        self._emit_requests()
        for agent_id, _ in self._main_first():
            self._end_work(agent_id)
        self._end_tasks()
        if self.session.started and self.latest and not self._opened.agent_id:
            self._step(self.latest).end_session(reason, "unknown", inferred=True)
        self.session.started = False
