"""Seeing which of many short strings a text has, in fewer passes over it than one for each."""

import re
from collections.abc import Iterable
from functools import cache

#: The rarest in prose and code come first. A regex runs from one to the next faster than `find`.
_RARE = b"qkxwbgpudc"
_Strings = tuple[bytes, ...]


class Sieve:
    """Strings that share a rare character are looked for together, by that character."""

    def __init__(self, strings: Iterable[bytes]) -> None:
        self._alone = sorted(set(strings))
        self._groups = []
        for rare in _RARE:
            if group := tuple(string for string in self._alone if rare in string):
                self._groups.append((_any_of(group, rare), group, rare))
                self._alone = [string for string in self._alone if rare not in string]

    def found_in(self, text: bytes) -> set[bytes]:
        found = set()
        for string in self._alone:
            if text.find(string) >= 0:  # Quicker than `in`.
                found.add(string)
        for pattern, group, rare in self._groups:
            hit = pattern.search(text)
            while hit and (number := hit.lastindex):
                found.add(group[number - 1])
                group = group[: number - 1] + group[number:]
                hit = _any_of(group, rare).search(text, hit.start()) if group else None
        return found


@cache
def _any_of(strings: _Strings, rare: int) -> re.Pattern[bytes]:
    """Return a pattern in which each string is followed by an empty group of its own."""
    character = bytes([rare])
    ways = (
        b"%s(?<=%s)()" % (re.escape(string.partition(character)[2]), re.escape(string))
        for string in strings
    )
    return re.compile(b"%s(?:%s)" % (re.escape(character), b"|".join(ways)))
