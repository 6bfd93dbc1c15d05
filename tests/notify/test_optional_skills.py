"""The skills that `observers add` offers, each in its real worker."""

import json
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from observers import Runtime, events
from tests.support import FIXTURES, ROOT, cli, listed, records, write

NAMES = ["budget", "handoff", "loop-detector", "notifier", "untested-edits"]
ASKED = "The agent asked for permission, and has not moved on since: Bash rm -r build"


@pytest.fixture
def load(skill_harness):
    return lambda name, **settings: skill_harness(
        ROOT / "observers/optional_skills" / name, settings=settings
    )


def shell(skill, command, status="ok", **fields):
    arguments = {"command": command, "description": f"Try {len(skill.seen)}"}
    fields = {"command": command, **fields}
    return skill.emit("AfterToolExecution", arguments=arguments, status=status, **fields)


def test_they_are_off_until_added_and_then_ordinary_skills(home, project):
    assert [line.split()[0] for line in cli("add").stdout.splitlines()[:5]] == NAMES
    assert not any(name in cli("list").stdout for name in NAMES)
    assert "Did you mean budget?" in cli("add", "notifier", "budgit", code=1).stderr
    assert "added" not in cli("add").stdout

    (home / ".claude").mkdir()
    cli("add", *NAMES)
    assert cli("add").stdout.count(" added ") == 5
    for name in NAMES:
        skill = listed(name)
        assert (skill["scope"], skill["state"]) == ("user", "active")
    shown = sorted(str(path.relative_to(home)) for path in home.glob(".*/skills/*"))
    assert shown == [".agents/skills/handoff", ".claude/skills/handoff"]


def test_adding_again_overwrites_nothing(home, project):
    cli("add", "budget")
    cli("disable", "budget")
    again = cli("add", "budget")
    assert ("Already added" in again.stdout, "disabled" in again.stderr) == (True, True)
    mine = write(home / ".config/observers/skills/budget/observer.py", "# mine\n")
    assert "is left as it is" in cli("add", "budget", code=1).stderr
    assert mine.read_text() == "# mine\n"


def test_notifier_tells_of_a_permission_only_while_it_is_open(load):
    skill = load("notifier")
    ask = {"command": "rm -r build", "call_id": "a"}
    for answer in ("PermissionResolved", "BeforeToolExecution", "SessionEnd"):
        skill.emit("PermissionRequested", **ask)
        skill.advance(3)
        skill.emit(answer, **({"call_id": "a"} if answer == "PermissionResolved" else {}))
        skill.advance(100)
    assert skill.notifications == []

    skill.emit("PermissionRequested", **ask)
    skill.emit("BeforeToolExecution", call_id="beside it")
    skill.emit("AfterToolExecution", call_id="beside it")
    skill.emit("SessionEnd", session_id="another")
    skill.advance(19)
    assert skill.notifications == []
    skill.advance(100)
    assert skill.notifications == [ASKED]


def test_notifier_tells_once_of_a_question_and_of_long_turns(load):
    skill = load("notifier")
    for event in ("BeforeToolExecution", "PermissionRequested"):
        skill.emit(event, tool_name="AskUserQuestion")
    skill.advance(100)
    for status, ms in [("ok", 59_000), ("ok", None), ("interrupted", 99_000), ("ok", 125_900)]:
        skill.emit("AfterConversationTurn", status=status, duration_ms=ms)
    assert skill.notifications == [
        "The agent needs you: it has a question.",
        "The agent finished after 2m 5s.",
    ]


def test_notifier_quotes_a_question_once(load):
    skill = load("notifier")
    skill.emit("BeforeToolExecution", tool_name="AskUserQuestion")
    skill.emit("PermissionRequested", tool_name="AskUserQuestion", asks="question", reason="Which?")
    skill.advance(100)
    assert skill.notifications == ["The agent needs you: Which?"]


def test_notifier_waits_for_background_work_but_not_for_an_earlier_server(load):
    skill = load("notifier")
    skill.emit("AfterConversationTurn", duration_ms=70_000, background_tasks=1)
    skill.advance(100)
    skill.emit("AfterConversationTurn", duration_ms=65_000, background_tasks=2)
    skill.advance(60)
    assert skill.notifications == []
    skill.emit("AfterConversationTurn", origin="agent", duration_ms=30, background_tasks=1)
    assert skill.notifications == ["The agent finished after 2m 5s."]


def test_loop_detector_tells_once_for_each_run_of_failures(load):
    skill = load("loop-detector")
    for between in ({"tool_kind": "edit", "tool_name": "Edit"}, {}):
        skill.emit(shell(skill, "make", "error"))  # Sent twice, and counted once.
        shell(skill, "make", "error", agent_id="another")
        shell(skill, "make", agent_id="another")
        shell(skill, "make", "error")
        shell(skill, "make", **between)
    assert skill.notifications == []

    for _ in range(7):
        shell(skill, "make", "error")
        skill.emit("AfterToolExecution", tool_name="Read", tool_kind="read")
    assert skill.notifications == ["The same call has failed 3 times running: Bash make"]


def test_budget_tells_once_for_each_session_and_day(load):
    skill = load("budget", session_usd=1, day_usd=2.5)
    for session in "aaabbb":
        skill.emit(skill.emit("AfterModelCall", session_id=session, cost_usd=0.5))
    skill.advance(86_400)
    skill.emit("AfterModelCall", session_id="a", cost_usd=3)
    assert skill.notifications == [
        *["This session has cost at least $1.00. The limit is $1.00."] * 2,
        "Today has cost at least $2.50. The limit is $2.50.",
        "Today has cost at least $3.00. The limit is $2.50.",
    ]


def test_budget_says_when_it_counts_too_little(load):
    skill = load("budget")
    unknown = dict.fromkeys(("cost_usd", "input_tokens", "output_tokens"))
    unknown |= dict.fromkeys(("cache_read_tokens", "cache_write_tokens"))
    for _ in range(2):
        skill.emit("AfterConversationTurn", session_id="unseen")
        skill.emit("AfterModelCall", model="refused", status="error", **unknown)
        skill.emit("AfterModelCall", model="home-made", provider=None, cost_usd=None)
        skill.emit("AfterModelCall", model="mute", **unknown)
    assert [text.partition("too little. ")[2] for text in skill.notifications] == [
        "The agent finished a turn, and reported no model calls.",
        "home-made has no price. Add it to [prices] in config.toml.",
        "The agent reported no tokens for a call to mute.",
    ]


def test_budget_adds_up_projects_that_work_at_once_and_follows_a_lowered_limit(tmp_path):
    cli("add", "budget")

    def spend(name, calls=25):
        (tmp_path / name / ".git").mkdir(parents=True)
        with Runtime.load(tmp_path / name, scopes=["user"]) as runtime:
            for _ in range(calls):
                runtime.emit(events.AfterModelCall(model="m", session_id="s", cost_usd=0.01))
            runtime.flush(60)

    with ThreadPoolExecutor() as pool:
        list(pool.map(spend, "ab"))
    cli("set", "budget", "session_usd=0.25")
    spend("c", 1)
    text = "This session has cost at least $0.51. The limit is $0.25."
    assert records("budget", "notification") == [{"text": text}]


def test_untested_edits_knows_a_test_command_from_a_mention_of_one(load):
    skill = load("untested-edits")
    tests = ["cd a && uv run pytest -q", ".venv/bin/python -m pytest", "CI=1 npm run test:unit"]
    tests += ["pip install -e . && pytest -k add", "pytest tests/install/test_add.py"]
    others = ["cat pytest.ini", "pip install pytest", "git commit -m 'make test'", "make tests.o"]
    for command in tests + others:
        before = len(skill.notifications)
        skill.emit("AfterFileEdit")
        shell(skill, command, "error")
        skill.emit("AfterConversationTurn")
        assert len(skill.notifications) - before == (command in others), command


def test_untested_edits_names_the_code_edited_since_the_tests(load):
    skill = load("untested-edits")
    skill.emit("AfterFileEdit", path="/app/tested.py")
    shell(skill, "pytest")
    for path in ("/app/README.md", "/app/late.py", "/app/late.py"):
        skill.emit("AfterFileEdit", path=path)
    shell(skill, "pytest", "denied")
    skill.emit("AfterConversationTurn")
    skill.emit("AfterConversationTurn")
    assert skill.notifications == ["The agent edited late.py, and ran no tests afterwards."]


def test_handoff_gives_the_agent_the_notes_of_its_project_and_session(home, project, tmp_path):
    subprocess.run(["git", "init", "-q"], check=True)
    cli("add", "handoff")
    run = {"tool_name": "Bash", "tool_kind": "shell", "arguments": {"command": "make"}}
    with Runtime.load(scopes=["user"]) as runtime:
        for event in [
            events.BeforeConversationTurn(session_id="a", prompt="Mend the build"),
            events.AfterFileEdit(session_id="a", path=str(project / "src/x.py")),
            events.AfterToolExecution(session_id="a", status="error", error="no rule", **run),
            events.AfterToolExecution(session_id="a", **run),
            events.BeforeConversationTurn(session_id="b", prompt="Something else"),
            events.BeforeConversationTurn(session_id="c", prompt="Far", project=str(tmp_path)),
            events.BeforeCompaction(session_id="a"),
        ]:
            runtime.emit(event)
        runtime.flush(60)
    manifest = (home / ".agents/skills/handoff/SKILL.md").read_text()
    command = manifest.partition("```sh\nobservers")[2].partition("\n```")[0]
    (project / "src").mkdir()
    as_the_agent = f"cd src && {shlex.quote(sys.executable)} -m observers {command}"
    first, second = json.loads(subprocess.check_output(as_the_agent, shell=True))
    assert (first["prompt"], first["files"]) == ("Mend the build", ["src/x.py"])
    assert first["failed"] == {"command": "make", "error": "no rule", "passed_since": True}
    assert second["prompt"] == "Something else"


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini-cli"])
def test_they_work_unchanged_on_each_agents_recordings(load, host):
    def play(name, pattern, **settings):
        skill = load(name, **settings)
        for file in sorted((FIXTURES / "hosts" / host).glob(f"{pattern}.jsonl")):
            skill.replay(file, host)
            skill.advance(100)
        return skill

    # Every permission in them was answered within moments.
    assert play("notifier", "*permission*").notifications == []
    assert play("notifier", "sigkill").notifications == ["The agent crashed."]
    [untested] = play("untested-edits", "tools", not_code=[".md"]).notifications
    assert untested.startswith("The agent edited a.txt")
    [[notes]] = play("handoff", "tools").store.values()
    assert (notes["prompt"], notes["files"][0]) == ("run tools @@t", "/home/user/project/a.txt")

    # Some agents give exit codes and tokens only in a transcript, and these recordings have none.
    loops = play("loop-detector", "tools", times=1).notifications
    assert any("exit 3" in text for text in loops) == (host != "codex")
    [cost] = play("budget", "tools", session_usd=0.0001).notifications
    assert ("has cost" if host == "gemini-cli" else "reported no model calls") in cost


def test_the_copies_that_a_release_added_still_work(skill_harness):
    def play(folder, pattern, **settings):
        skill = skill_harness(FIXTURES / folder, settings=settings)
        skill.replay(FIXTURES / f"hosts/claude-code/{pattern}.jsonl", "claude-code")
        return skill

    assert play("optional-skills-2/notifier", "sigkill").notifications == ["The agent crashed."]
    loops = play("optional-skills-2/loop-detector", "tools", times=1).notifications
    assert any("exit 3" in text for text in loops)
    [untested] = play("optional-skills-2/untested-edits", "tools", not_code=[".md"]).notifications
    assert untested.startswith("The agent edited a.txt")
    [[notes]] = play("release-2/user-skills/handoff", "tools").store.values()
    assert notes["files"][0] == "/home/user/project/a.txt"


def test_they_read_a_call_by_our_fields_and_not_by_its_arguments(load):
    call = {"tool_name": "Run", "arguments": {"script": "x"}, "status": "error", "error": "Code 2"}
    loops, notes, edits = load("loop-detector", times=1), load("handoff"), load("untested-edits")
    edits.emit("AfterFileEdit", path="/app/a.py")
    for skill in (loops, notes, edits):
        skill.emit("AfterToolExecution", command="pytest", output="1 failed", **call)
    loops.emit("AfterToolExecution", command=None, paths=["/app/a.py"], **call)
    edits.emit("AfterConversationTurn")
    assert [text.partition(": ")[2] for text in loops.notifications] == [
        "Run pytest",
        "Run /app/a.py",
    ]
    [[session]] = notes.store.values()
    assert session["failed"] == {"command": "pytest", "error": "1 failed", "passed_since": False}
    assert edits.notifications == []
