"""The main job from an installed package, outside the checkout, with no extras."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
import zstandard

from tests.history.helpers import START
from tests.history.transcripts import Codex
from tests.support import FIXTURES, ROOT, write_skill

# Taken before any fixture moves the home folder, since pip may be configured there.
BUILD_ENV = dict(os.environ)
CODE = "def observe(event, skill): skill.record('ran')"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT, env=BUILD_ENV)
    [built] = folder.glob("*.whl")
    with zipfile.ZipFile(built) as archive:
        assert {"observers/py.typed", "observers/skills/audit/SKILL.md"} <= set(archive.namelist())
        shims = {str(path.relative_to(ROOT)) for path in ROOT.glob("observers/hosts/*/*.js")}
        assert shims & set(archive.namelist()) == shims != set()
    return built


@pytest.mark.timeout(900)
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_from_an_installed_package(home, project, tmp_path, source):
    # Inside the project, as a virtual environment usually is.
    programs = project / ".venv/bin"
    run(sys.executable, "-m", "venv", "--without-pip", programs.parent)
    package = wheel(tmp_path / "dist") if source == "wheel" else f"git+{ROOT.as_uri()}"
    # The environment is empty, so it gets only what the package declares.
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")
    run(*pip, "install", package, env=BUILD_ENV)
    observers = programs / "observers"
    write_skill(project, "mine", "ToolError", CODE)
    recording = FIXTURES / "hosts/claude-code/tools.jsonl"
    replay = (observers, "replay", "--host", "claude-code", recording, "--record")

    assert "project:mine is untrusted" in run(*replay).stderr
    run(observers, "trust", "--yes")
    assert "project:mine saw 2" in run(*replay).stderr
    host = """if True:
        from observers import Runtime, events
        with Runtime.load() as runtime:
            runtime.emit(events.ToolError(tool_name="x"))
    """
    run(programs / "python", "-c", host)
    assert run(observers, "log", "--skill", "mine").stdout.count("mine: ran") == 3

    skills = json.loads(run(observers, "list", "--json").stdout)["skills"]
    assert [(s["scope"], s["state"]) for s in skills] == [("system", "active")] * 5 + [
        ("project", "active")
    ]
    assert skills[-1]["confinement"] == "kernel"
    run(observers, "report", "--html", tmp_path / "report.html")
    assert "a.txt2" in (tmp_path / "report.html").read_text()
    assert "meddler" in run(observers, "demo").stdout
    assert "export default" in run(observers, "install", "pi", "--dry-run").stdout
    Codex(home, project, START, 0).ask("Hello").answer("Yes.").save()
    for file in (home / ".codex").rglob("*.jsonl"):
        file.with_suffix(".jsonl.zst").write_bytes(zstandard.compress(file.read_bytes()))
        file.unlink()
    assert json.loads(run(observers, "import", "--json").stdout)["turns"] == 1
    run(observers, "add", "notifier")
    assert "The agent crashed." in run(observers, "try", "notifier").stdout
