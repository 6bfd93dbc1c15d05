"""The page on internals shows the layers that the lint contract checks."""

import re
import tomllib

from tests.support import ROOT


def test_the_documented_layers_are_the_contract():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    layers = settings["tool"]["importlinter"]["contracts"][0]["layers"]
    page = (ROOT / "docs/internals.md").read_text()
    section = page.partition("## Layers")[2].partition("\n## ")[0]
    documented = re.findall(r"(?m)^\| (`.*?`) \|", section)
    assert [re.findall(r"\w+", row) for row in documented] == [
        re.findall(r"\w+", layer) for layer in layers
    ]
