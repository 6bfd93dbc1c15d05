"""A unified diff of files that anybody may have written, in time that grows with their length."""

from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

_STEPS_FOR_ANY_FILE = 100_000
_STEPS_PER_LINE = 200
_MAX_STEPS = 20_000_000


def unified(
    old_lines: Sequence[str], new_lines: Sequence[str], before: str, after: str
) -> Iterator[str]:
    """Yield the lines of `difflib.unified_diff`, without line ends.

    difflib can take cubic time. Here, what is not compared within a budget is shown as removed
    and added. So the diff may be longer than it need be, but it never leaves out a change.
    """
    groups = list(_Matcher(old_lines, new_lines).get_grouped_opcodes())
    if groups:
        yield from (f"--- {before}", f"+++ {after}")
    for group in groups:
        first, last = group[0], group[-1]
        yield f"@@ -{_span(first[1], last[2])} +{_span(first[3], last[4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            mark = " " if tag == "equal" else "-"
            yield from (mark + line for line in old_lines[old_start:old_end])
            if tag != "equal":
                yield from (f"+{line}" for line in new_lines[new_start:new_end])


def _span(start: int, end: int) -> str:
    length = end - start
    return str(end) if length == 1 else f"{start + 1 if length else start},{length}"


class _Matcher(SequenceMatcher[str]):
    """Finds no more matches once it has used up its steps."""

    b2j: dict[str, list[int]]

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__(None, old, new)
        self._old = old
        self._steps = min(_STEPS_FOR_ANY_FILE + _STEPS_PER_LINE * (len(old) + len(new)), _MAX_STEPS)

    def find_longest_match(
        self, alo: int = 0, ahi: int | None = None, blo: int = 0, bhi: int | None = None
    ) -> Match:
        if self._steps >= 0:
            # For each old line, difflib visits every place that it has among the new lines.
            self._steps -= sum(1 + len(self.b2j.get(line, ())) for line in self._old[alo:ahi])
        if self._steps < 0:
            return Match(alo, blo, 0)
        return super().find_longest_match(alo, ahi, blo, bhi)
