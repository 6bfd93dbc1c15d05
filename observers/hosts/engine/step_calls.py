"""The second layer of `Step`: tool calls, the waits for the user in them, and sub-agents."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec.structs import asdict

from observers import events as e
from observers.events import Event, Status, build
from observers.events.meaning import absolute_path, command_of, paths_of
from observers.hosts.engine import edits
from observers.hosts.engine.payload import Payload, ToolUse
from observers.hosts.engine.state import Call, Dialog, SubAgent
from observers.hosts.engine.step_requests import RequestStep
from observers.util.values import FrozenList


class CallStep(RequestStep):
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
        self.abandon_dialogs("unknown", call_id=call.call_id)
        del self.session.calls[call.call_id]
        self.session.end_task(call.call_id)
        self.session.complete(call.call_id)
        if self.session.turn and not self.session.turn.stop:
            self.session.turn.call_ended = self.at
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

    def _use_plugin(self, server: str) -> None:
        """Hosts do not announce an MCP server, so its first call stands for the connection."""
        if server not in self.session.plugins:
            self.session.plugins.append(server)
            self.emit(e.BeforePluginConnect, name=server, inferred=True)
            self.emit(e.AfterPluginConnect, name=server, inferred=True)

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

    def abandon_dialogs(self, decision: str, **fields: str | None) -> None:
        """Close each dialog that has these `fields`, as the host will not report its end."""
        for key, dialog in list(self.session.dialogs.items()):
            if fields.items() <= asdict(dialog).items():
                self.close_dialog(key, decision, inferred=True)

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
        if agent_id in self.session.agents and self.session.turn:
            self.session.start_task(agent_id)  # Its report may still cause a turn.
        agent = self.session.pop_agent(agent_id)
        if agent is None:
            return
        self.session.complete(ended_agent(agent_id))
        left: Status = "interrupted" if status == "interrupted" else "unknown"
        self.abandon(self.calls_of(agent_id), left, refused=status == "ok")
        self.abandon_requests(agent_id)
        self.abandon_dialogs("unknown", agent_id=agent_id)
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


def _question_in(arguments: Payload) -> str:
    """Return what one of a host's `questions` tools asks. One with no question offers a plan."""
    asked = "\n".join(filter(None, (each.text("question") for each in arguments.each("questions"))))
    asked = asked or arguments.text("question") or arguments.text("message") or ""
    plan = arguments.text("plan") or arguments.text("summary") or ""
    return asked or f"Do you approve the plan?\n{plan}".strip()


def ended_agent(agent_id: str | None) -> str:
    """Return the entry for a sub-agent in `Session.completed`."""
    return f"agent {agent_id}"
