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


def table(page, first_heading):
    """Return the rows, as dicts, of the last table whose first column has that heading."""
    block = re.findall(rf"(?m)^\| {first_heading} \|.*\n(?:\|.*\n)+", text(page))[-1]
    head, _, *rows = ([c.strip(" `") for c in row.split("|")[1:-1]] for row in block.splitlines())
    return [dict(zip(head, row, strict=True)) for row in rows]
