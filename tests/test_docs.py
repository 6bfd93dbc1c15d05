"""The README and the reference pages say what the product does."""

import re
import shlex
import tomllib

import msgspec
import pytest
import typer

from observers import events
from observers.cli import build
from observers.config import Config
from observers.events.codec import required_fields
from observers.events.taxonomy import TABLE
from tests.support import FIXTURES, ROOT, cli, python, records, trust, write

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / page).read_text())


def rows(page):
    lines = (ROOT / page).read_text().splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines if line[:2] == "| "]


@pytest.mark.parametrize("page", ["README.md", "docs/skills.md"])
def test_the_first_example_observes_a_real_recording(project, page):
    write(project / ".claude/skills/slow-tools/SKILL.md", blocks(page, "markdown")[0])
    write(project / ".claude/skills/slow-tools/observer.py", blocks(page, "python")[0])
    trust()
    cli(
        "replay",
        "--host",
        "claude-code",
        "--record",
        FIXTURES / "hosts/claude-code/setup_cwd.jsonl",
    )
    assert records("slow-tools") == [{"tool": "Bash", "ms": 1021}]
    for line in blocks("README.md", "sh")[1].splitlines()[1:]:
        assert "Bash" in cli(*shlex.split(line, comments=True)[1:]).stdout


def test_the_first_example_tells_the_user_something(project, skill_harness):
    write(project / "slow-tools/SKILL.md", blocks("README.md", "markdown")[0])
    write(project / "slow-tools/observer.py", blocks("README.md", "python")[0])
    skill = skill_harness(project / "slow-tools")
    skill.emit("AfterToolExecution", tool_name="Bash", duration_ms=90_000)
    assert skill.notifications == ["Bash has finished, after 90 s"]


@pytest.mark.parametrize("page", ["docs/embedding.md", "docs/events.md"])
def test_python_examples_run(project, page):
    results = [python(example) for example in blocks(page, "python")]
    assert {(result.returncode, result.stderr) for result in results} == {(0, "")}


def test_the_events_page_is_the_taxonomy():
    documented = rows("docs/events.md")
    for row in TABLE:
        name = f"`{row.event.__name__}`"
        fields = ", ".join(
            f"**`{field}`**" if field in required_fields(row.event) else f"`{field}`"
            for field in row.event.__struct_fields__
            if field not in events.Event.__struct_fields__
        )
        assert [row.family, name, row.event.__doc__, fields] in documented
        assert not row.aliases or [name, *(a and f"`{a}`" for a in row[2:])] in documented
    assert sum(cells[0] in {row.family for row in TABLE} for cells in documented) == len(TABLE)


def test_the_commands_page_has_every_command_and_flag():
    def flags(command, path):
        for name, inner in getattr(command, "commands", {}).items():
            yield from flags(inner, [*path, name])
        if not hasattr(command, "commands"):
            options = (option for parameter in command.params for option in parameter.opts)
            yield " ".join(path), {option for option in options if option.startswith("--")}

    documented = {
        re.match(r"`([a-z ]*[a-z])", cells[0])[1]: set(re.findall(r"--[a-z-]+", cells[1]))
        for cells in rows("docs/commands.md")
        if cells[0].startswith("`")
    }
    assert documented == dict(flags(typer.main.get_command(build()), []))


def test_the_documented_settings_are_the_defaults():
    [settings] = map(tomllib.loads, blocks("docs/journal.md", "toml"))
    defaults = msgspec.to_builtins(Config())
    assert settings == {key: defaults[key] for key in settings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    assert page.name == "README.md" or f"(docs/{page.name})" in PAGES[0].read_text()
