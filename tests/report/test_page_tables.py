"""What the page's tables are sorted by."""

import random

import pytest

from observers.report.formats import cost, duration
from observers.report.page_tables import value_of


def test_a_figure_is_read_back_as_closely_as_it_was_written():
    chance = random.Random(1)
    for number in (10 ** chance.uniform(-1, 9) for _ in range(500)):
        assert value_of(duration(number)) == pytest.approx(number, rel=0.05)
        assert value_of(f"{round(number):,}") == round(number)
        partial = cost({"known_cost_usd": number, "cost_usd": None})
        assert value_of(partial) == pytest.approx(number, rel=0.01)


@pytest.mark.parametrize(
    "text", ["-", "", "unknown", "2026-03-02", "1.2.3", ",", "72, 91", "3 files"]
)
def test_other_text_has_no_value(text):
    assert value_of(text) is None
