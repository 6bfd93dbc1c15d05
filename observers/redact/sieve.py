"""Seeing which of many short strings a text has, in fewer passes over it than one for each."""

import re
from collections.abc import Iterable

#: The rarest in prose and code come first. A regex runs from one to the next faster than `find`.
_RARE = "qkwbgpudc"


class Sieve:
    """Strings that share a rare character are first looked for together, by that character."""

    def __init__(self, strings: Iterable[bytes]) -> None:
        self._alone = sorted(set(strings))
        self._groups = []
        for rare in map(str.encode, _RARE):
            if group := [string for string in self._alone if rare in string]:
                self._groups.append((_any_of(group, rare), group))
                self._alone = [string for string in self._alone if rare not in string]

    def found_in(self, text: bytes) -> set[bytes]:
        possible = list(self._alone)
        for pattern, group in self._groups:
            if pattern.search(text):
                possible += group
        return {string for string in possible if text.find(string) >= 0}  # Quicker than `in`.


def _any_of(strings: list[bytes], rare: bytes) -> re.Pattern[bytes]:
    ways = (
        b"%s(?<=%s)" % (re.escape(string.partition(rare)[2]), re.escape(string))
        for string in strings
    )
    return re.compile(b"%s(?:%s)" % (re.escape(rare), b"|".join(ways)))
