"""The architecture page shows the floors that the lint contract checks."""

import re
import tomllib

from tests.support import ROOT


def test_the_documented_floors_are_the_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    floors = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs/architecture.md").read_text()
    section = page.partition("## Floors")[2].partition("\n## ")[0]
    documented = re.findall(r"(?m)^\| (`.*?`) \|", section)
    assert [re.findall(r"\w+", row) for row in documented] == [
        re.findall(r"\w+", floor) for floor in floors
    ]
