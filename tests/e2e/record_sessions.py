"""Records the same piece of work with each real agent, into tests/fixtures/sessions.

Usage: make recordings
"""

import time

import pytest

from tests.e2e.model import answer
from tests.e2e.recorder import publishable
from tests.e2e.terminal import Terminal
from tests.e2e.test_agents import install
from tests.e2e.test_status import DIALOGS
from tests.hosts import sessions
from tests.support import ROOT, wait_until, write

pytestmark = pytest.mark.timeout(900)

PROMPT, REVIEW, LAST_PROMPT = "Fix the date test", "Review the change", "Now push it"
CODE = "sample_dates.py"
# Qwen Code can lose the output of a command that ends at once.
CHECK = f"sleep 1\ngrep -q UTC {CODE} && echo '2 passed' && exit\necho '1 failed'\nexit 3\n"
SKILL = "---\nname: changelog\ndescription: Keeps the changelog.\n---\nAdd one line.\n"
USAGE = {"input_tokens": 30_000, "cache_read_tokens": 24_000, "output_tokens": 90}

QUESTION = {
    "question": "Which zone?",
    "header": "Zone",
    "options": [{"label": zone, "description": f"Use {zone}"} for zone in ("UTC", "CET")],
}
FORM = {"properties": {"zone": {"type": "string", "enum": ["UTC", "CET"], "default": "UTC"}}}
ASK = {
    "claude-code": ["AskUserQuestion", {"questions": [QUESTION | {"multiSelect": False}]}],
    "codex": ["request_user_input", {"questions": [QUESTION | {"id": "zone"}]}],
    "gemini-cli": ["ask_user", {"questions": [QUESTION | {"type": "choice"}]}],
    "copilot-cli": ["ask_user", {"message": "Which zone?", "requestedSchema": FORM}],
    "qwen-code": ["ask_user_question", {"questions": [QUESTION]}],
    "opencode": ["question", {"questions": [QUESTION]}],
}
OPTIONS = {"codex": ["--enable", "default_mode_request_user_input"]}
COMPACT = {"gemini-cli": "/compress", "qwen-code": "/compress"}
#: pi asks nothing unless an extension does.
PI_DIALOG = """export default (pi) => pi.on("tool_call", async (event, ctx) => {
    if (event.toolName === "edit") await ctx.ui.select("Which zone?", ["UTC", "CET"]);
})"""


def script(agent):
    check = agent.shell("sh sample_check.sh")
    check[1] |= DIALOGS.get(agent.host, ("", {}))[1]
    calls = [
        check,
        agent.read(CODE),
        ASK.get(agent.host),
        agent.edit(CODE, 'ZONE = "local"', 'ZONE = "UTC"'),
        agent.use_skill("changelog"),
        agent.create("sample_notes.md", "Dates are in UTC."),
        check,
        agent.delegate(REVIEW) if agent.can_delegate() else None,
    ]
    done = answer(text="The test passes now.", **USAGE)
    review = [[agent.read(CODE)], *agent.sub_agent_ending, answer(text="No problems.", **USAGE)]
    return {
        PROMPT: [*([call] for call in calls if call), done, done],
        REVIEW: review,
        "*": answer(text="<state_snapshot>The test is fixed.</state_snapshot>", **USAGE),
    }


def set_up(agent):
    write(agent.project / CODE, 'FORMAT = "%Y-%m-%d"\nZONE = "local"\n')
    write(agent.project / "sample_check.sh", CHECK)
    write(agent.project / agent.skills / "changelog/SKILL.md", SKILL)
    if agent.host == "pi":
        write(agent.home / ".pi/agent/settings.json", '{"compaction": {"keepRecentTokens": 1}}')
        write(agent.home / ".pi/agent/extensions/ask.js", PI_DIALOG)


def accept_dialogs(live, terminal):
    """Take the first choice of each dialog, until the work is done."""

    def is_done():
        time.sleep(1)
        if len(live.rows("PermissionRequested")) > len(live.rows("PermissionResolved")):
            terminal.press("Enter")
        turns = live.rows("AfterConversationTurn")
        agents = len(live.rows("BeforeSubAgentExecution")) - len(
            live.rows("AfterSubAgentExecution")
        )
        return turns and not agents

    try:
        wait_until(is_done, timeout=100)
    except AssertionError:
        pytest.fail(terminal.screen())
    time.sleep(3)  # A sub-agent's report may start one more turn.


def compact(live, terminal, command):
    terminal.type(command)
    time.sleep(3)
    # The first Enter may only accept a suggestion, and Gemini CLI has no hook for the end.
    if not live.rows("BeforeCompaction"):
        terminal.press("Enter")
    wait_until(lambda: live.rows("BeforeCompaction"))
    time.sleep(4)


def test_record(live, agent, tmp_path):
    set_up(agent)
    install(live, agent)
    raw = tmp_path / "raw.jsonl"
    setup = f"""
        import sys
        sys.path.insert(0, {str(ROOT)!r})
        from tests.e2e.recorder import copy_input_to
        copy_input_to({str(raw)!r})
    """
    with live.own_daemon(setup):
        live.daemon()
        with Terminal(agent, script(agent), *OPTIONS.get(agent.host, ())) as terminal:
            terminal.type(PROMPT)
            accept_dialogs(live, terminal)
            compact(live, terminal, COMPACT.get(agent.host, "/compact"))
            terminal.quit()
        agent.run(LAST_PROMPT, {LAST_PROMPT: ["error"]}, resume=True)
        wait_until(lambda: len(live.rows("SessionEnd")) > 1)
        live.stop()
    text = publishable(raw.read_text(), agent.home, agent.project)
    (sessions.FOLDER / f"{agent.host}.jsonl").write_text(text)
