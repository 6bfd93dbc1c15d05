"""Who began a turn, what was typed during it and what still ran at its end, as transcripts tell."""

import json

import pytest

from observers.hosts import HOSTS
from observers.hosts.engine import facts, transcript
from tests.hosts.test_counting import RECORD, answer, codex_event
from tests.hosts.test_formats import (
    at,
    call,
    history,
    item,
    message,
    meta,
    reply,
    result,
    save,
    turn,
    user,
    uses,
)
from tests.hosts.test_translation import pick


def turns(events):
    return pick(events, "AfterConversationTurn", "origin", "prompt", "background_tasks")


def says(request, text="Done.", **options):
    row = answer(request, **options)
    row["message"]["content"] = [{"type": "text", "text": text}]
    return row


def notice(task_id, status="completed", quoted="Done."):
    state = f"<status>{status}</status>\n" if status else ""
    return (
        f"<task-notification>\n<task-id>{task_id}</task-id>\n{state}"
        f"<summary>{quoted}</summary>\n</task-notification>"
    )


def enqueued(text):
    return {"type": "queue-operation", "operation": "enqueue", "content": text}


def joined(text, mode="prompt", **fields):
    queued = {"type": "queued_command", "prompt": text, "commandMode": mode, **fields}
    return {"type": "attachment", "attachment": queued}


def ran(name, **detail):
    return [uses(f"r-{name}", name, name), result(name, "Fine.", toolUseResult=detail)]


OVER = {"type": "system", "subtype": "turn_duration"}
COMMAND = ran("Bash", stdout="", backgroundTaskId="x")
AGENT = ran("Agent", isAsync=True, status="async_launched", agentId="x", prompt="Help. " * 9000)


class TestClaudeCode:
    host, asked = "claude-code", user("Count.", promptId="p", uuid="1")

    @pytest.fixture
    def main(self, home):
        return home / ".claude/projects/-code/s.jsonl"

    def read(self, main, *rows):
        return history(self.host, save(main, self.asked, *rows))

    @pytest.mark.parametrize(
        "launch",
        [
            COMMAND,
            AGENT,
            ran("Monitor", taskId="x", timeoutMs=60000, persistent=False),
            ran("Workflow", status="async_launched", taskId="x"),
            ran("SendMessage", success=True, resumedAgentId="x"),
            ran("SendMessage", message='Agent "x" was stopped; resumed it in the background.'),
            [uses("a", "c", "Bash"), result("c", "Command running in background with ID: x. Out")],
        ],
    )
    def test_a_tasks_report_is_the_agents_turn_with_the_prompt_that_launched_it(self, main, launch):
        between = [user("Wait.", promptId="q"), says("c"), OVER]
        report = [enqueued(notice("x")), user(notice("x"), promptId="r"), says("d")]
        assert turns(self.read(main, *launch, says("b"), OVER, *between, *report)) == [
            ("user", "Count.", 1),
            ("user", "Wait.", 1),
            ("agent", "Count.", 0),
        ]

    @pytest.mark.parametrize(
        "rows",
        [
            ran("TaskUpdate", success=True, taskId="1"),
            ran("Agent", status="completed", agentId="x"),
            ran("Workflow", status="async_launched", taskId="x", error="It does not compile."),
        ],
    )
    def test_other_results_with_an_id_launch_nothing(self, main, rows):
        assert turns(self.read(main, *rows, says("b"))) == [("user", "Count.", 0)]

    @pytest.mark.parametrize(
        ("ending", "status"),
        [
            ([enqueued(notice("x"))], "ok"),
            ([joined(notice("x", "failed"), "task-notification")], "error"),
            ([user(notice("x", "killed"), promptId="p")], "interrupted"),
            (ran("TaskStop", message="Stopped.", task_id="x"), "interrupted"),
            (ran("KillShell", message="Killed.", shell_id="x"), "interrupted"),
            (ran("TaskOutput", task={"task_id": "x", "status": "completed"}), "ok"),
            (ran("BashOutput", shellId="x", status="failed"), "error"),
            ([{"type": "system", "subtype": "agents_killed"}], "interrupted"),
            (ran("TaskOutput", task={"task_id": "x", "status": "running"}), None),
            ([enqueued(notice("x", None, "<status>failed</status>"))], None),
            ([enqueued(f"What is {notice('x')}?")], None),
        ],
    )
    def test_each_sign_of_a_tasks_end(self, main, ending, status):
        found = self.read(main, *AGENT, *ending, says("b"))
        assert turns(found) == [("user", "Count.", 0 if status else 1)]
        read = transcript.read(HOSTS[self.host].reader, {"": facts.Cursor(str(main))})
        ends = [fact for _, _, fact in read if isinstance(fact, facts.TaskEnded)]
        assert ends == ([facts.TaskEnded("x", status)] if status else [])

    def test_stopping_all_sub_agents_leaves_a_command_running(self, main):
        killed = {"type": "system", "subtype": "agents_killed"}
        assert turns(self.read(main, *COMMAND, killed, says("b"))) == [("user", "Count.", 1)]

    def test_a_quick_task_has_ended_though_that_is_written_before_its_start(self, main):
        called, launched = COMMAND
        ended = enqueued(notice("x")) | {"timestamp": at(4.5)}
        found = self.read(main, called, ended, launched, says("b"))
        assert turns(found) == [("user", "Count.", 0)]

    def test_an_old_report_does_not_end_a_sub_agent_that_was_woken_since(self, main):
        late = joined(notice("x"), "task-notification") | {"timestamp": at(4)}
        woken = ran("SendMessage", resumedAgentId="x")
        found = self.read(main, *AGENT, enqueued(notice("x")), *woken, late, says("b"))
        assert turns(found) == [("user", "Count.", 1)]

    def test_a_sub_agent_that_is_stopped_ends_as_interrupted_with_its_call(self, main):
        refusal = result("c", "The user doesn't want to proceed.", True) | {"timestamp": at(6.1)}
        rows = [user("Help.", uuid="u"), uses("s", "c", "Bash"), refusal]
        save(main.with_suffix("") / "subagents/agent-x.jsonl", *rows, start=3)
        found = self.read(main, *AGENT, says("b"), OVER, enqueued(notice("x", "killed")))
        assert pick(found, "AfterSubAgentExecution", "status") == ["interrupted"]
        assert pick(found, "AfterToolExecution", "status") == ["ok", "interrupted"]
        assert turns(found) == [("user", "Count.", 1)]

    @pytest.mark.parametrize(("later", "running"), [([], 0), ([enqueued(notice("x"))], 1)])
    def test_a_sub_agents_command_counts_only_if_its_end_is_told(self, main, later, running):
        save(main.with_suffix("") / "subagents/agent-y.jsonl", *COMMAND, start=1.1)
        assert turns(self.read(main, says("b"), OVER, *later)) == [("user", "Count.", running)]

    def test_a_sub_agent_that_is_woken_runs_twice(self, main):
        woken = user("More.", isMeta=True, origin={"kind": "coordinator"}, uuid="v")
        rows = [user("Help.", uuid="u"), says("s"), woken, says("t", "Again.")]
        save(main.with_suffix("") / "subagents/agent-x.jsonl", *rows, start=3)
        runs = pick(self.read(main, *AGENT), "AfterSubAgentExecution", "response", "duration_ms")
        assert runs == [("Done.", 1000), ("Again.", 1000)]

    @pytest.mark.parametrize(
        "rows",
        [
            [user("Look.", isMeta=True, promptSource="system")],
            [{"type": "system", "subtype": "scheduled_task_fire"}, user("Look.", isMeta=True)],
            [user("An agent was stopped.", origin={"kind": "task-notification"})],
            [user('<teammate-message teammate_id="a">Look.</teammate-message>')],
            [user(notice("y"), uuid="2"), user(notice("z"), uuid="3")],
        ],
    )
    def test_a_prompt_that_nobody_typed_is_not_shown_as_the_users(self, main, rows):
        found = self.read(main, says("a"), OVER, *rows, says("b"))
        assert turns(found) == [("user", "Count.", 0), ("agent", None, 0)]
        assert pick(found, "AfterConversationTurn", "iterations") == [1, 1]

    def test_a_message_joins_the_turn_once_and_ends_no_call(self, main):
        typed = joined("Only jars.", origin={"kind": "human"}) | {"uuid": "m"}
        pasted = joined([{"type": "text", "text": "Like this."}, {"type": "image"}])
        others = [joined("Hello.", origin={"kind": "peer"}), joined("ls", "bash")]
        rows = [uses("a", "c", "Bash"), enqueued("Only jars."), result("c", "Three.")]
        found = self.read(main, *rows, typed, typed, pasted, *others, says("b"))
        assert turns(found) == [("user", "Count.\n\nOnly jars.\n\nLike this.", 0)]
        assert pick(found, "AfterToolExecution", "status", "result") == [("ok", "Three.")]

    def test_an_early_version_writes_such_a_message_as_a_prompt(self, main):
        rows = [uses("a", "c", "Bash"), user("Only jars.", uuid="m"), result("c", "Three.")]
        found = self.read(main, *rows, says("b"))
        assert turns(found) == [("user", "Count.\n\nOnly jars.", 0)]
        assert pick(found, "AfterToolExecution", "status", "result") == [("ok", "Three.")]

    def test_a_prompt_after_a_call_that_never_ended_starts_a_turn(self, main):
        found = self.read(main, uses("a", "c", "Bash"), user("Again.", uuid="m"), says("b"))
        assert turns(found) == [("user", "Count.", 0), ("user", "Again.", 0)]

    def test_a_prompt_that_is_written_after_its_first_call_still_has_it(self, main):
        early = self.asked | {"timestamp": at(0)}
        rows = [uses("a", "c", "Agent"), result("c", "Started."), early, says("b")]
        save(main.with_suffix("") / "subagents/agent-x.jsonl", says("s"), start=1.5)
        found = history(self.host, save(main, *rows))
        assert pick(found, "AfterToolExecution", "status", "turn_id") == [("ok", "p")]
        assert pick(found, "AfterConversationTurn", "iterations") == [2]

    def test_escape_at_a_permission_dialog_denies_the_call_and_interrupts_the_turn(self, main):
        refused = result("c", "The user doesn't want to proceed.", True)
        escape = user("[Request interrupted by user for tool use]")
        found = self.read(main, uses("a", "c", "Bash"), refused, escape)
        assert pick(found, "AfterToolExecution", "status") == ["denied"]
        assert pick(found, "AfterConversationTurn", "status") == ["interrupted"]


def tool(name, output, call_id=None, **arguments):
    call_id = call_id or name
    return [
        item("function_call", call_id=call_id, name=name, arguments=json.dumps(arguments)),
        item("function_call_output", call_id=call_id, output=output),
    ]


def said(role, text):
    return item("message", role=role, content=[{"text": text}])


def typed_item(text):
    return codex_event("item_completed", item={"type": "UserMessage", "content": [{"text": text}]})


DONE = [said("assistant", "Done."), codex_event("task_complete")]
SPAWN = tool("spawn_agent", '{"agent_id": "x", "nickname": "Ada"}')
RUNNING = "Process running with session ID 7\nOutput:\n"
SERVER = tool("exec_command", RUNNING, "c", cmd="serve")


class TestCodex:
    @pytest.fixture
    def read(self, home):
        path = home / ".codex/sessions/2026/01/01/rollout-s.jsonl"
        return lambda *rows: history("codex", save(path, meta(), *turn(), RECORD, *rows))

    def test_a_steering_message_joins_the_turn_once(self, read):
        steering = [codex_event("user_message", message="Only jars."), typed_item("Only jars.")]
        found = read(typed_item("Count."), *steering, *DONE)
        assert turns(found) == [("user", "Count.\n\nOnly jars.", 0)]

    def test_a_turn_with_no_message_is_the_agents(self, read):
        goal = said("user", '<codex_internal_context source="goal">Go on.')
        found = read(*DONE, *turn("q")[:2], goal, *DONE)
        assert turns(found) == [("user", "Count.", 0), ("agent", None, 0)]
        assert pick(found, "AfterConversationTurn", "turn_id", "duration_ms")[1] == ("q", 4000)

    def test_a_compaction_and_the_users_own_command_are_not_part_of_any_turn(self, read):
        own = {"id": "c", "command": ["ls"], "source": "user_shell", "exit_code": 0}
        record = RECORD | {"payload": RECORD["payload"] | {"response_id": "b", "turn_id": "r"}}
        shell = [turn("q")[0], codex_event("item_completed", item=own), DONE[1]]
        compaction = [turn("r")[0], said("assistant", "So far."), record, {"type": "compacted"}]
        found = read(*DONE, *shell, *compaction, DONE[1])
        ends = pick(found, "AfterConversationTurn", "response", "iterations", "duration_ms")
        assert ends == [("Done.", 1, 3000)]
        assert pick(found, "AfterModelCall", "call_id") == ["a", "b"]

    @pytest.mark.parametrize(
        ("launch", "ending"),
        [
            (SPAWN, tool("close_agent", "{}", target="x")),
            (SPAWN, tool("wait_agent", '{"status": {"x": {"completed": "Done."}}}')),
            (
                SPAWN,
                [
                    said(
                        "user",
                        '<subagent_notification>\n{"agent_path": "x", "status": "shutdown"}\n'
                        "</subagent_notification>",
                    )
                ],
            ),
            (SERVER, [codex_event("item_completed", item={"id": "c", "exit_code": 0})]),
            (SERVER, tool("write_stdin", "Process exited with code 0\nOutput:\n", session_id=7)),
        ],
    )
    def test_a_task_counts_until_it_ends(self, read, launch, ending):
        polls = tool("write_stdin", RUNNING, "w", session_id=7) + tool("wait", '{"status": {}}')
        found = read(*launch, *polls, *DONE, *turn("q", "Again."), *ending, *DONE)
        assert turns(found) == [("user", "Count.", 1), ("user", "Again.", 0)]

    def test_a_background_commands_call_ends_when_and_as_the_command_does(self, read):
        other = tool("exec_command", RUNNING.replace("7", "8"), "d", cmd="watch")
        failed = codex_event("item_completed", item={"id": "c", "exit_code": 3})
        found = read(*SERVER, *other, *DONE, failed)
        assert pick(found, "AfterToolExecution", "call_id", "error", "duration_ms") == [
            ("d", None, 1000),
            ("c", "Exit code 3", 6000),
        ]
        assert pick(found, "AfterConversationTurn", "background_tasks", "duration_ms") == [
            (2, 7000)
        ]


def hint(text):
    return {"text": f"User steering update:\n<user_input>\n{text}\n</user_input>\nInternal: Plan."}


class TestGeminiCli:
    launch = call("run_shell_command", "success", 3, "Command moved to background (PID: 7). Out")
    report = "<output> [Background command completed successfully. See /background-7.log] </output>"

    @pytest.fixture
    def read(self, home):
        path = home / ".gemini/tmp/code/chats/session-2026-01-01T12-00-s.jsonl"
        start = [{"sessionId": "s", "startTime": at(0)}, message("p", "user", "Count.")]
        return lambda *rows: history("gemini-cli", save(path, *start, *rows))

    @pytest.mark.parametrize(
        "text", ["Please continue.", "System: Please continue.", "System: Potential loop detected."]
    )
    def test_its_own_nudge_goes_on_with_the_turn(self, read, text):
        found = read(reply("a"), message("q", "user", text), reply("b"))
        assert pick(found, "AfterConversationTurn", "prompt", "iterations") == [("Count.", 2)]

    def test_a_user_may_ask_it_to_continue(self, read):
        typed = message("q", "user", "Please continue.", timestamp=at(30))
        assert turns(read(reply("a"), typed))[1] == ("user", "Please continue.", 0)

    def test_a_hint_joins_the_turn_with_a_tools_result_and_else_starts_one(self, read):
        during = message("q", "user", [hint("Only jars."), {"functionResponse": {"id": "c"}}])
        after = message("r", "user", [hint("And lids.")])
        found = read(reply("a", call("glob", "success", 3)), during, reply("b"), after, reply("c"))
        assert turns(found) == [("user", "Count.\n\nOnly jars.", 0), ("user", "And lids.", 0)]

    def test_a_background_commands_report_is_the_agents_turn(self, read):
        report = message("q", "user", [hint(self.report)])
        found = read(reply("a", self.launch), reply("b"), report, reply("c"))
        assert turns(found) == [("user", "Count.", 1), ("agent", "Count.", 0)]

    def test_a_command_whose_end_is_never_told_does_not_run_for_ever(self, read):
        assert turns(read(reply("a", self.launch), reply("b"))) == [("user", "Count.", 0)]
