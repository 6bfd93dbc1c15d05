"""What `observers verify` finds in a skill's code, without running it."""

import json

import pytest

from observers.manifests.checks import check_code
from observers.manifests.code import with_code
from observers.manifests.discover import Discovery
from observers.paths import Folders, Project
from tests.support import cli, write, write_skill

GOOD = "def on_session_end(event): pass\n"


def check(project, code):
    folder = write_skill(project, "probe", "SessionEnd", "")
    (folder / "observer.py").write_bytes(code if isinstance(code, bytes) else code.encode())
    discovery = Discovery(Project(project, Folders.find()))
    discovery.search(folder, "project")
    return [
        (problem.line, problem.message) for problem in check_code(with_code(discovery.skills)[0])
    ]


@pytest.mark.parametrize(
    "code",
    [
        GOOD,
        "async def observe(event, skill): pass",
        "def observe(event, *, skill, retries=3): pass",
        "def observe(*arguments): pass",
        "observe = print",
        "from helpers import handle as on_session_end",
        "from helpers import *",
        "import sys\nif sys.platform:\n    def on_session_end(event): pass",
        "globals()['on_' + 'session_end'] = print",
        "@wrapped\ndef on_session_end(): yield",
        "def on_done(): pass\ndef observe(event): on_done()",
        "def on_tool_error(event): pass\ndef observe(event): on_tool_error(event)",
        "def observe(event):\n    def lines(): yield 1",
        f"{GOOD}on_disk = observed = True\ndef summarise(): pass\ndef _on_start(): pass",
        f"{GOOD}@atexit.register\ndef on_exit(): pass",
        f"{GOOD}pattern = '\\d'",
        b"# coding: latin-1\ndef observe(event): '\xe9'",
        b"\xef\xbb\xbfdef observe(event):\r\n    pass\r\n",
    ],
)
def test_sound_code_has_no_problem(project, code):
    assert check(project, code) == []


@pytest.mark.parametrize(
    ("code", "line", "said"),
    [
        (f"{GOOD}def on_tool_error(event): pass", 2, "add ToolError to `runtime_hooks`"),
        (f"{GOOD}on_tool_error = print", 2, "add ToolError to `runtime_hooks`"),
        (f"{GOOD}if True:\n  async def on_tool_error(e): pass", 3, "add ToolError"),
        ("def on_sesion_end(event): pass", 1, "Did you mean on_session_end?"),
        ("def onSessionEnd(event): pass", 1, "Did you mean on_session_end?"),
        ("def session_end(event): pass", 1, "Did you mean on_session_end?"),
        ("def no_session_end(event): pass", 1, "Did you mean on_session_end?"),
        ("def on_after_tool_use(event): pass", 1, "Did you mean on_after_tool_execution?"),
        ("def on_start(event): pass", 1, "Did you mean on_before_conversation_turn?"),
        ("def obsevre(event): pass", 1, "Did you mean observe?"),
        ("def observer(event): pass", 1, "Did you mean observe?"),
        ("'observe'", 1, "no function handles a declared event"),
        ("class A:\n  def on_session_end(self, event): pass", 1, "at the top level"),
        ("def observe(): pass", 1, "must take `(event)` or `(event, skill)`"),
        ("def observe(skill, event): pass", 1, "must take"),
        ("def observe(event, skill, more): pass", 1, "must take"),
        ("def observe(event, *, more): pass", 1, "must take"),
        ("def observe(event): yield", 1, "is a generator"),
        (GOOD * 2, 1, "line 2 defines it again"),
        (f"{GOOD}def broken(:", 2, "syntax error"),
        (f"{GOOD}return", 2, "syntax error: 'return' outside function"),
        (b"x = 1\0", 1, "syntax error"),
        (b"x = '\xe9'", 1, "syntax error"),
        pytest.param("x = " + "-" * 100_000 + "1", 1, "nested too deeply", id="too deep"),
    ],
)
def test_a_fault_is_one_problem_with_its_line(project, code, line, said):
    [(found, message)] = check(project, code)
    assert found == line
    assert said in message


def test_verify_names_file_and_line_in_an_untrusted_project_and_runs_nothing(project):
    code = f"open({str(project / 'ran')!r}, 'w')\n{GOOD}def on_tool_error(event): pass"
    folder = write_skill(project, "probe", "SessionEnd", code)
    write(folder / "lib/helper.py", "\n\nif True print()")
    problems = json.loads(cli("verify", "--json", code=1).stdout)["problems"]
    assert [(problem["file"], problem["line"]) for problem in problems] == [
        (str(folder / "lib/helper.py"), 3),
        (str(folder / "observer.py"), 3),
    ]
    assert not (project / "ran").exists()
