"""Reading the code and the tables of a page under docs/."""

import re

from tests.support import ROOT


def text(page):
    return (ROOT / "docs" / page).read_text()


def examples(page, start=""):
    """Return each Python example from the text `start` on, with the output shown below it."""
    whole = text(page)
    part = whole[whole.index(start) :]
    found = re.findall(r"(?s)```python\n(.*?)```\n\n```text\n(.*?)```", part)
    assert len(found) == part.count("```python")
    return found


def table(page, heading):
    """Return the rows, as dicts, of the first table that has a column with that heading."""
    block = re.search(rf"(?m)^\|.* {heading} \|.*\n\|-.*\n(?:\|.*\n)+", text(page))[0]
    head, _, *rows = ([c.strip(" `") for c in row.split("|")[1:-1]] for row in block.splitlines())
    return [dict(zip(head, row, strict=True)) for row in rows]
