"""Finding plain text within text, whatever its case and Unicode form.

The report page's script has a copy of `fold`, and the journal stores folded text.
"""

from bisect import bisect
from unicodedata import normalize


def fold(text: str) -> str:
    """Return the form in which texts are compared. Turkish's four forms of i count as one."""
    if text.isascii():
        return text.lower()
    folded = normalize("NFKC", normalize("NFKC", text).casefold())
    dotless, dotted = "\N{LATIN SMALL LETTER DOTLESS I}", "i\N{COMBINING DOT ABOVE}"
    return folded.replace(dotless, "i").replace(dotted, "i")


def find(text: str, folded_part: str) -> tuple[int, int] | None:
    """Return where the first match of a folded part starts and ends in `text` itself."""
    start = fold(text).find(folded_part)
    if start < 0:
        return None
    end = start + len(folded_part)
    if fold(text[start:end]) == folded_part:
        return start, end

    def unfolded(position: int) -> int:
        """Folding changes lengths: "ß" grows, and a letter and its accent become one."""
        return bisect(range(1, len(text) + 1), position, key=lambda size: len(fold(text[:size])))

    return unfolded(start), unfolded(end - 1) + 1
