"""The operations that handlers use to change a session and emit its events."""

from datetime import timedelta
from typing import Any

from msgspec.structs import asdict

from observers import events as e
from observers.events import Status
from observers.events.meaning import base_model
from observers.events.types import Origin
from observers.hosts.engine.state import Compaction, Stop, Turn
from observers.hosts.engine.step_calls import CallStep
from observers.hosts.engine.step_requests import TICK

#: How long after the hook for a compaction's end its row may be dated.
_ROW_DELAY = timedelta(seconds=1)


class Step(CallStep):
    """One payload's effect on one session. Whatever is started here is ended exactly once.

    This class has sessions, turns and compactions. Its bases have what happens inside them.
    """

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
        self.abandon_dialogs("unknown")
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
        decision = "denied" if cut_short else "unknown"
        self.abandon_dialogs(decision, turn_id=turn.turn_id, agent_id=None)
        session.turn_ended = self.at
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
