"""The operations that handlers use to change a session and emit its events."""

from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from msgspec.structs import asdict, replace

from observers import events as e
from observers.events import Event, Status, build
from observers.events.meaning import absolute_path, base_model, command_of, paths_of
from observers.events.types import Origin
from observers.hosts.engine import edits
from observers.hosts.engine.facts import SideUsage, Usage
from observers.hosts.engine.host import Dialect
from observers.hosts.engine.payload import Envelope, Payload, ToolUse
from observers.hosts.engine.state import Call, Compaction, Dialog, Session, Stop, SubAgent, Turn
from observers.util.values import FrozenList

#: A hook's time is its spool file's mtime, and that clock can be this far behind.
TICK = timedelta(milliseconds=10)
_MILLISECOND = timedelta(milliseconds=1)
#: How long after the hook for a compaction's end its row may be dated.
_ROW_DELAY = timedelta(seconds=1)
_NO_PAYLOAD = Envelope(event="")
_Session = TypeVar("_Session", bound=Session)


class Step:
    """One payload's effect on one session. Its events collect in `events`.

    Event ids derive from `key`. Whatever is started here is ended exactly once.
    """

    def __init__(
        self,
        host: Dialect,
        session: Session,
        key: str,
        at: datetime | None,
        envelope: Envelope = _NO_PAYLOAD,
    ) -> None:
        self.host, self.session, self.key, self.at = host, session, key, at
        self.envelope, self.timestamp = envelope, at or datetime.now(UTC)
        self.turn_id = envelope.turn_id or (session.turn.turn_id if session.turn else None)
        self.agent_id = envelope.agent_id
        self.events: list[Event] = []
        #: The number in the next id.
        self.number = 0
        #: The turn that is about to start. Its transcript may already have its first request.
        self.next_turn_id: str | None = None

    def session_as(self, session_type: type[_Session]) -> _Session:
        """Return the session, typed as the host's `session_type`."""
        assert isinstance(self.session, session_type)
        return self.session

    def emit(self, kind: Callable[..., Event], **fields: Any) -> None:
        if "event_id" not in fields:
            fields["event_id"] = self._next_id()
        fields.setdefault("timestamp", self.timestamp)
        fields.setdefault("turn_id", self.turn_id)
        fields.setdefault("agent_id", self.agent_id)
        fields["session_id"], fields["host"] = self.session.session_id, self.host.name
        self.events.append(kind(**fields))

    def _add(self, *events: Event) -> None:
        for event in events:
            self.events.append(replace(event, event_id=self._next_id(), timestamp=self.timestamp))

    def _next_id(self) -> str:
        self.number += 1
        return f"{self.key}-{self.number - 1}"

    def since(self, started: datetime | None) -> float | None:
        """Return the milliseconds from `started`, or `None` if either time is unknown."""
        if started is None or self.at is None:
            return None
        return max(0.0, (self.at - started) / _MILLISECOND)

    # Sessions

    def start_session(
        self, reason: str, config: dict[str, str], *, launched: bool, restored: bool = False
    ) -> None:
        """Start or restore the session. If `launched`, the host's process has started too."""
        session = self.session
        if session.started:
            self.end_session("restarted", "unknown", inferred=True)
        session.started, session.ended, session.since = True, False, self.at
        session.completed.clear()
        if launched:
            self.emit(e.AppStartup, reason=reason, config=config)
        self.emit(e.SessionRestore if restored else e.SessionStart, reason=reason, config=config)
        self.note_model()

    def end_session(self, reason: str | None, status: Status, *, inferred: bool = False) -> None:
        """Complete all that is open, then the session."""
        session = self.session
        self.close_all(status)
        if session.started or not inferred:
            self.emit(e.BeforeSessionEnd, reason=reason, inferred=inferred)
            self.emit(e.SessionEnd, reason=reason, inferred=inferred)
        session.started, session.ended = False, True
        session.plugins.clear()

    def close_all(self, status: Status) -> None:
        session = self.session
        busy = bool(session.calls)
        self.count_usage(session_over=True)
        for agent_id in list(session.agents):
            self.end_agent(agent_id, status, inferred=True)
        session.tasks.clear()
        while session.queued:
            self.add_message(session.queued.pop(0))
        for key in list(session.dialogs):
            self.close_dialog(key, "unknown", inferred=True)
        self.abandon(session.calls.values(), status, refused=False)
        self.end_compaction("unknown", inferred=True)
        # With no tool running, a turn that never ended may as well have failed.
        self.end_turn(status if busy else "unknown", inferred=True)
        self.abandon_requests(None)
        self.turn_id = self.agent_id = None

    # Turns

    def start_turn(
        self,
        turn_id: str | None,
        prompt: str | None,
        inferred: bool = False,
        origin: Origin = "user",
    ) -> None:
        self.turn_id = self.session.turn.turn_id if self.session.turn else None
        self.next_turn_id = None if turn_id == self.turn_id else turn_id
        self.end_compaction("unknown", inferred=True)
        self.end_turn("unknown", inferred=True)
        self.turn_id, self.next_turn_id = turn_id or self.key, None
        started = None if inferred else self.at
        prompt = self.host.typed(prompt)
        turn = Turn(turn_id=self.turn_id, prompt=prompt, started=started, origin=origin)
        self.session.open_turn(turn)
        self.emit(e.BeforeConversationTurn, prompt=prompt, origin=origin, inferred=inferred)

    def start_own_turn(self, turn_id: str | None, task_id: str | None = None) -> None:
        """Start a turn that the agent gives itself. It has the prompt that launched the task.

        If the host does not say which task reports, it is taken to be the last that has ended.
        """
        tasks = self.session.tasks
        ended = (task for task in reversed(tasks.values()) if not task.running)
        task = tasks.get(task_id or "") or next(ended, None)
        self.start_turn(turn_id, task.prompt if task else None, origin="agent")

    def resume_turn(self) -> None:
        """Start a turn for work that is under way with none, as no hook announced its start."""
        queued, self.session.queued = self.session.queued, []
        self.start_turn(self.envelope.turn_id, "\n\n".join(queued) or None, inferred=True)

    def add_message(self, text: str | None) -> None:
        """Keep what the user typed during the open turn, for the prompt of its end."""
        typed = self.host.typed(text)
        if self.session.turn and typed:
            self.session.turn.messages.append(typed)

    def stop_turn(self, response: object) -> None:
        """Note that the agent has answered. `Translator` decides when that ends the turn."""
        if self.session.turn is None:
            self.end_turn("ok", response=response)
        else:
            self.session.turn.stop = Stop(
                key=self.key, at=self.at, response=response, emitted=self.number
            )

    def end_turn(self, status: Status, *, inferred: bool = False, **fields: Any) -> None:
        """Complete the main agent's calls and its turn. Sub-agents may work on."""
        session = self.session
        if not session.had_turn and not inferred:
            self.start_turn(self.turn_id, None, inferred=True)
        self.count_usage(turn_over=True)
        for key in list(session.held_edits):
            self.release_edits(key, {})
        cut_short = status == "interrupted"
        calls = [call for call in self.calls_of(None) if not session.is_running(call.call_id)]
        self.abandon(calls, status if cut_short else "unknown", refused=not cut_short)
        self.abandon_requests(None)
        turn = session.turn
        if turn is None:
            return
        for key, dialog in list(session.dialogs.items()):
            if dialog.turn_id == turn.turn_id and dialog.agent_id is None:
                self.close_dialog(key, "denied" if cut_short else "unknown", inferred=True)
        session.complete(ended_turn(turn.turn_id))
        for agent_id in session.agents:
            session.start_task(agent_id)
        partial, session.turn, session.unseen = session.unseen, None, False
        ids = {"turn_id": turn.turn_id, "agent_id": None, "inferred": inferred}
        outcome = session.outcomes.pop(turn.turn_id, None)
        if outcome and inferred:
            status, fields["error"] = outcome.status, outcome.error
        error_type = fields.pop("error_type", None)
        if status == "error":
            self.emit(e.AgentError, error=fields.get("error"), error_type=error_type, **ids)
        self.emit(
            e.AfterConversationTurn,
            status=status,
            prompt=turn.whole_prompt,
            origin=turn.origin,
            background_tasks=session.running_tasks,
            duration_ms=None if inferred else self.since(turn.started),
            iterations=turn.requests or None,
            input_tokens=turn.input_tokens,
            output_tokens=turn.output_tokens,
            partial=partial,
            **ids,
            **fields,
        )

    # Tool calls

    def calls_of(self, agent_id: str | None) -> list[Call]:
        return [call for call in self.session.calls.values() if call.agent_id == agent_id]

    def _start_event(self, call: Call, inferred: bool = False, event_id: str = "") -> Event:
        return e.BeforeToolExecution(
            event_id=event_id,
            timestamp=self.timestamp,
            session_id=self.session.session_id,
            host=self.host.name,
            turn_id=call.turn_id,
            agent_id=call.agent_id,
            inferred=inferred,
            tool_name=call.tool_name,
            tool_kind=call.tool_kind,
            call_id=call.call_id,
            arguments=call.arguments,
            command=command_of(call.tool_kind, call.arguments),
            paths=self.paths_of(call),
        )

    def paths_of(self, call: Call) -> FrozenList:
        return FrozenList(paths_of(call.tool_kind, call.arguments, call.cwd))

    def start_call(self, tool: ToolUse, inferred: bool = False, *, held: bool = False) -> Call:
        """Start a call. If it is `held`, its start event waits for `announce` or for its end."""
        if tool.server and not inferred:
            self._use_plugin(tool.server)
        call = Call(
            call_id=tool.call_id or self.key,
            tool_name=tool.name or "unknown",
            tool_kind=self.host.tool_kind(tool.name or ""),
            arguments=tool.arguments,
            turn_id=self.turn_id,
            agent_id=self.agent_id,
            started=None if inferred else self.at,
            cwd=self.envelope.cwd,
            held=held,
        )
        self.session.calls[call.call_id] = call
        if not held:
            self.announce(call, inferred)
            if call.tool_name in self.host.questions and not inferred:
                self.ask(call)
        return call

    def announce(self, call: Call, inferred: bool = False) -> None:
        call.held = False
        self.events.append(self._start_event(call, inferred, self._next_id()))

    def ask(self, call: Call, reason: str | None = None) -> None:
        """Request permission for a call or, if its tool asks a question, the answer."""
        if not call.asked:
            call.asked = True
            about = self._asks(call, reason)
            self._add(build.following(self._start_event(call), e.PermissionRequested, **about))

    def _asks(self, call: Call, reason: str | None) -> dict[str, Any]:
        if call.tool_name in self.host.questions:
            return {"asks": "question", "reason": _question_in(Payload(call.arguments))}
        return {"reason": reason}

    def allow(self, call: Call) -> None:
        """Resolve the permission request of a call that is seen to be running."""
        call.asked = False
        about = self._asks(call, None)
        self._add(build.resolution(self._start_event(call), "allowed", inferred=True, **about))

    def end_call(
        self,
        call: Call,
        status: Status,
        *,
        error: str | None = None,
        inferred: bool = False,
        **fields: Any,
    ) -> None:
        if call.held:
            self.announce(call, inferred=True)
        for key, dialog in list(self.session.dialogs.items()):
            if dialog.call_id == call.call_id:
                self.close_dialog(key, "unknown", inferred=True)
        del self.session.calls[call.call_id]
        self.session.end_task(call.call_id)
        self.session.complete(call.call_id)
        outcome = self.session.outcomes.pop(call.call_id, None)
        if call.tool_kind in self.host.uncounted and status != "denied":
            self.session.unseen = True
        start = self._start_event(call, inferred)
        if call.asked and call.tool_name in self.host.questions:
            # The call ends with the answer, so this is as certain as its end.
            answered = {"ok": "allowed", "unknown": "unknown"}.get(status, "denied")
            self._add(build.resolution(start, answered, **self._asks(call, None)))
        elif call.asked or status == "denied":
            ran = "allowed" if status in ("ok", "error") or not inferred else "unknown"
            decision, why = ("denied", error) if status == "denied" else (ran, None)
            self._add(build.resolution(start, decision, why, inferred=True))
        if fields.get("duration_ms") is None and not inferred:
            fields["duration_ms"] = self.since(call.started)
        # A sub-agent that we know only through this call cannot outlive it.
        self.end_agent(call.call_id, status, error=error, inferred=True)
        if status != "denied":
            whole = outcome.output if outcome else None
            result = fields.get("result") if whole is None else whole
            fields = self._output(call, status, result, error) | fields
        self._add(*build.completion(start, status, error=error, **fields))

    def _output(self, call: Call, status: Status, result: Any, error: str | None) -> dict[str, Any]:
        text, code, running = self.host.output(call.tool_kind, result, error)
        if code is None and call.tool_kind == "shell" and status == "ok" and not running:
            code = 0
        # Some agents drop the last newline, so we do for all.
        return {"output": text and text.rstrip("\n"), "exit_code": code}

    def edited(self, call: Call, diffs: Mapping[str, str | None], *, hold: str = "") -> None:
        """Emit an `AfterFileEdit` for each file in `diffs`, or else for each that the call names.

        With `hold`, they wait under that key for `release_edits`, or for the end of the turn.
        """
        given = {absolute_path(call.cwd, path): hunks for path, hunks in diffs.items()}
        about = {"tool_name": call.tool_name, "call_id": call.call_id, "agent_id": call.agent_id}
        for path, hunks in (given or dict.fromkeys(self.paths_of(call))).items():
            fields = {"path": path, "diff": edits.unified(path, hunks), **about}
            if hold:
                self.session.held_edits.setdefault(hold, []).append(fields)
            else:
                self.emit(e.AfterFileEdit, **fields)

    def release_edits(self, key: str, diffs: Mapping[str, str | None]) -> None:
        for fields in self.session.held_edits.pop(key, ()):
            diff = edits.unified(fields["path"], diffs.get(fields["path"]))
            self.emit(e.AfterFileEdit, **fields | {"diff": diff})

    def abandon(self, calls: Iterable[Call], status: Status, *, refused: bool) -> None:
        """End calls whose end the host won't report. If `refused`, one that asked was denied."""
        for call in list(calls):
            if call.call_id not in self.session.calls:
                continue
            outcome = self.session.outcomes.get(call.call_id)
            if call.asked and refused:
                self.end_call(call, "denied", inferred=True)
            elif status == "unknown" and outcome:
                self.end_call(call, outcome.status, error=outcome.error, inferred=True)
            else:
                self.end_call(call, status, inferred=True)

    # Dialogs

    def open_dialog(self, key: str, reason: str | None, call: Call | None = None) -> None:
        """Wait for the user until `close_dialog`, or the end of the call or turn that waits."""
        self.close_dialog(key, "unknown", inferred=True)
        if call and call.asked:
            self.allow(call)
        self.session.dialogs[key] = Dialog(
            reason=reason,
            turn_id=self.turn_id,
            agent_id=call.agent_id if call else self.agent_id,
            call_id=call.call_id if call else None,
        )
        self._emit_dialog(e.PermissionRequested, self.session.dialogs[key])

    def close_dialog(self, key: str, decision: str, inferred: bool = False) -> None:
        if dialog := self.session.dialogs.pop(key, None):
            self._emit_dialog(e.PermissionResolved, dialog, decision=decision, inferred=inferred)

    def _emit_dialog(self, kind: type[Event], dialog: Dialog, **fields: Any) -> None:
        if call := self.session.calls.get(dialog.call_id or ""):
            fields |= {"tool_name": call.tool_name, "arguments": call.arguments}
        self.emit(kind, asks="question", **asdict(dialog), **fields)

    # Sub-agents

    def start_agent(self, agent_id: str, name: str, prompt: str | None, inferred: bool) -> None:
        if agent_id not in self.session.agents:
            agent = SubAgent(name=name, prompt=prompt, turn_id=self.turn_id, started=self.at)
            self.session.agents[agent_id] = agent
            about = {"agent_id": agent_id, "name": name, "prompt": prompt}
            self.emit(e.BeforeSubAgentExecution, inferred=inferred, **about)

    def end_agent(self, agent_id: str, status: Status, **fields: Any) -> None:
        agent = self.session.pop_agent(agent_id)
        if agent is None:
            return
        self.session.complete(ended_agent(agent_id))
        left: Status = "interrupted" if status == "interrupted" else "unknown"
        self.abandon(self.calls_of(agent_id), left, refused=status == "ok")
        self.abandon_requests(agent_id)
        for key, dialog in list(self.session.dialogs.items()):
            if dialog.agent_id == agent_id:
                self.close_dialog(key, "unknown", inferred=True)
        self.emit(
            e.AfterSubAgentExecution,
            agent_id=agent_id,
            turn_id=agent.turn_id,
            name=agent.name,
            prompt=agent.prompt,
            status=status,
            duration_ms=self.since(agent.started) if status in ("ok", "error") else None,
            **fields,
        )

    # Compactions, model switches, skills and MCP servers

    def start_compaction(
        self, trigger: str | None, inferred: bool = False, tokens: int | None = None
    ) -> None:
        """Start a compaction. Unless the host gives its `tokens`, they are the last request's."""
        self.end_compaction("unknown", inferred=True)
        if trigger == "manual":
            self.end_turn("unknown", inferred=True)
        started = None if inferred else self.at
        self.count_usage()
        tokens = tokens or (None if self.agent_id else self.session.context_tokens)
        self.session.compaction = Compaction(
            trigger=trigger,
            turn_id=self.turn_id,
            agent_id=self.agent_id,
            started=started,
            tokens_before=tokens,
        )
        self.emit(e.BeforeCompaction, trigger=trigger, tokens_before=tokens, inferred=inferred)

    def end_compaction(
        self,
        status: Status,
        *,
        inferred: bool = False,
        before: int | None = None,
        after: int | None = None,
    ) -> None:
        session, compaction = self.session, self.session.compaction
        if compaction is None:
            return
        about, session.compaction = asdict(compaction), None
        started = about.pop("started")
        for at, row in session.compacted:
            if started and started - TICK <= at <= self.timestamp + _ROW_DELAY:
                before, after = before or row.tokens_before, after or row.tokens_after
        about |= {"tokens_before": before or compaction.tokens_before, "tokens_after": after}
        about["duration_ms"] = None if inferred else self.since(started)
        self.emit(e.AfterCompaction, status=status, inferred=inferred, **about)
        if status == "ok" and compaction.agent_id is None:
            session.context_tokens = after

    def note_model(self) -> None:
        if self.agent_id is None:
            if self.envelope.model:
                self.use_model(self.envelope.model)
            self.session.context_window = (
                self.envelope.context_window or self.session.context_window
            )

    def use_model(self, model: str, previous: str | None = None, inferred: bool = True) -> None:
        """Note the main agent's model. Emit `ModelSwitch` if it has changed."""
        known, self.session.model = self.session.model or previous, model
        if known and base_model(known) != base_model(model):
            self.session.context_window = None
            self.emit(e.ModelSwitch, model=model, previous_model=known, inferred=inferred)

    def use_skill(self, name: str, path: str | None = None, scope: str | None = None) -> None:
        self.emit(e.SkillInvoked, name=name, path=path, scope=scope, inferred=True)
        self.session.note_skill(name)

    def _use_plugin(self, server: str) -> None:
        """Hosts do not announce an MCP server, so its first call stands for the connection."""
        if server not in self.session.plugins:
            self.session.plugins.append(server)
            self.emit(e.BeforePluginConnect, name=server, inferred=True)
            self.emit(e.AfterPluginConnect, name=server, inferred=True)

    # Requests to models

    def end_request(self, usage: Usage, *, event_id: str | None = None, **fields: Any) -> None:
        about = asdict(usage)
        about["timestamp"] = about.pop("at") or self.timestamp
        about["event_id"] = event_id or self._next_id()
        about["model"] = usage.model or self.session.model or "unknown"
        about["provider"] = self.host.provider
        session, turn = self.session, self.session.turn
        if session.context_window and not (usage.context_window or usage.inferred):
            same_model = base_model(about["model"]) == base_model(session.model or about["model"])
            about["context_window"] = session.context_window if same_model else None
        self.emit(e.AfterModelCall, **about | fields)
        if usage.input_tokens and not (
            usage.agent_id or usage.inferred or type(usage) is SideUsage
        ):
            session.context_tokens = usage.input_tokens + (usage.output_tokens or 0)
        if turn and turn.turn_id == usage.turn_id and usage.agent_id is None:
            turn.requests += 1
            turn.response = usage.response
            if usage.input_tokens is not None:
                turn.input_tokens = (turn.input_tokens or 0) + usage.input_tokens
                turn.output_tokens = (turn.output_tokens or 0) + (usage.output_tokens or 0)

    def end_announced(self, key: str, **fields: Any) -> None:
        """Complete, at this step's time, a request whose start a hook reported."""
        usage = self.session.requests.pop(key)
        usage.at = None
        self.end_request(usage, **fields)

    def abandon_requests(self, agent_id: str | None) -> None:
        for key, usage in list(self.session.requests.items()):
            if usage.agent_id == agent_id:
                self.end_announced(key, status="unknown", inferred=True)

    def count_usage(self, *, turn_over: bool = False, session_over: bool = False) -> None:
        """Emit one `AfterModelCall` for each request from a transcript that was made by now.

        One that may still be streaming waits until its agent has moved on or stopped.
        """
        session = self.session
        latest = {usage.agent_id: usage for usage in session.usage.values()}
        for usage in list(session.usage.values()):
            if usage.turn_id and usage.turn_id == self.next_turn_id:
                continue
            if usage.inferred:
                # Tokens that only the host's total has belong to no turn, and come last.
                due = self._was_made(usage) and (session_over or self.at is not None)
            else:
                # A row from just after this hook may be of a sub-agent that is not yet reported.
                newer = usage.agent_id and usage.at and self.at and usage.at > self.at
                at_work = newer or usage.agent_id in session.agents
                stopped = session_over or (turn_over and not at_work)
                final = stopped or not usage.partial or latest[usage.agent_id] is not usage
                due = final and self._was_made(usage)
            if due:
                session.complete(session.usage.pop(usage.call_id).call_id)
                if not usage.inferred:
                    usage.turn_id = usage.turn_id or self.turn_id
                cut_off = session_over and usage.partial and latest[usage.agent_id] is usage
                self.end_request(usage, event_id=None if cut_off else self._stable_id(usage))

    def _stable_id(self, usage: Usage) -> str | None:
        """With no times, the step that emits a request varies, so its id must not use the key."""
        return None if self.at else f"{self.host.name}:{self.session.session_id}:{usage.call_id}"

    def _was_made(self, usage: Usage) -> bool:
        # The transcript may be far ahead of this payload: in a replay, it is complete.
        if self.at and usage.at:
            return usage.at <= self.at + TICK
        return usage.turn_id in (None, self.turn_id)


def _question_in(arguments: Payload) -> str:
    """Return what one of a host's `questions` tools asks. One with no question offers a plan."""
    asked = "\n".join(filter(None, (each.text("question") for each in arguments.each("questions"))))
    asked = asked or arguments.text("question") or arguments.text("message") or ""
    plan = arguments.text("plan") or arguments.text("summary") or ""
    return asked or f"Do you approve the plan?\n{plan}".strip()


def ended_turn(turn_id: str | None) -> str:
    """Return the entry for a turn in `Session.completed`."""
    return f"turn {turn_id}"


def ended_agent(agent_id: str | None) -> str:
    """Return the entry for a sub-agent in `Session.completed`."""
    return f"agent {agent_id}"
