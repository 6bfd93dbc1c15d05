"""The quick look that decides which of redaction's patterns run on a text."""

import random

from observers.redact.search import Sieve

STRINGS = (b"--", b"--user", b"-u", b"key", b"key=", b"token", b"pw", b"password ", b"sg.", b"/bot")


def test_it_finds_what_a_search_for_each_string_finds_even_where_they_overlap():
    chance, sieve, found = random.Random(0), Sieve(STRINGS), set()
    pieces = [string[cut:] for string in STRINGS for cut in range(3)] + [s[:-1] for s in STRINGS]
    for _ in range(3000):
        text = b"".join(chance.choices(pieces, k=chance.randrange(5)))
        assert sieve.found_in(text) == {string for string in STRINGS if string in text}, text
        found |= sieve.found_in(text)
    assert found == set(STRINGS)
