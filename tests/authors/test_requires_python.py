"""`requires-python` in the metadata block."""

import sys

import pytest

from tests.authors.test_skill_api import block
from tests.support import cli, listed, write_skill

RUNNING = ".".join(map(str, sys.version_info[:3]))
CODE = "def observe(event): pass"


@pytest.mark.parametrize("wanted", [">=3.11", ">= 3.9, <4", "~=3.11", "==3.*", f"=={RUNNING}", ""])
def test_a_skill_runs_on_a_python_that_fits(project, home, wanted):
    write_skill(home, "probe", "SessionEnd", block(f'requires-python = "{wanted}"') + CODE)
    skill = listed("probe")
    assert (skill["state"], skill["problems"]) == ("active", [])


@pytest.mark.parametrize("wanted", [">=4", "<3.11", f"!={RUNNING}"])
def test_a_skill_for_another_python_neither_runs_nor_gets_packages(project, home, wanted):
    head = block('dependencies = ["tinydep"]', f'requires-python = "{wanted}"')
    write_skill(home, "probe", "SessionEnd", head + CODE)
    why = f"observer.py:3: it needs Python {wanted}, and skill-observers runs on {RUNNING}."
    assert listed("probe")["state"] == "invalid"
    assert why in cli("list").stdout
    assert why in cli("verify", code=1).stdout
    assert why in cli("doctor", code=1).stdout
    assert why in cli("try", "probe", code=1).stderr
    assert why in cli("allow", "probe", "--needs", "--yes", code=1).stderr


@pytest.mark.parametrize("value", ['"3.11"', "3.11", '"^3.11"', '[">=3.11"]', "false", ">=3.11"])
def test_a_malformed_value_is_an_error_with_its_line(project, home, value):
    write_skill(home, "probe", "SessionEnd", block("", f"requires-python = {value}") + CODE)
    skill = listed("probe")
    cause = "the block is not TOML" if value == ">=3.11" else "`requires-python` must be a range"
    assert skill["state"] == "invalid"
    assert f"observer.py:3: {cause}" in skill["reason"]


@pytest.mark.parametrize(
    ("lines", "fix"),
    [
        (['requires_python = ">=4"'], "Write `requires-python`"),
        (["[tool.observers]", 'requires-python = ">=4"'], "Move it above"),
    ],
)
def test_a_misspelt_or_misplaced_key_is_reported(project, home, lines, fix):
    write_skill(home, "probe", "SessionEnd", block(*lines) + CODE)
    assert fix in cli("verify", code=1).stdout
