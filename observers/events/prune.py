"""Cutting the depths out of MessagePack, without recursion.

msgspec can write values that are nested more deeply than it can then read, or even skip.
"""

_NIL = b"\xc0"
# By first byte: how many bytes follow in a value of fixed size,
_FIXED = dict(zip(range(0xCA, 0xD9), (4, 8, *(1, 2, 4, 8) * 2, 2, 3, 5, 9, 17), strict=True))
# and for the others, how wide the count is, and the bytes and the values that follow for each one.
_COUNTED = {
    **{first + n: (1 << n, 1, 0) for first in (0xC4, 0xC7, 0xD9) for n in range(3)},
    0xDC: (2, 0, 1),
    0xDD: (4, 0, 1),
    0xDE: (2, 0, 2),
    0xDF: (4, 0, 2),
}
_EXTENSIONS = range(0xC7, 0xCA)


def prune(data: bytes, depth: int) -> bytes:
    """Return `data` with nil for each value that lies inside `depth` containers."""
    kept, at, unread = bytearray(), 0, [1]
    while unread:
        if not unread[-1]:
            unread.pop()
            continue
        unread[-1] -= 1
        size, values = _head(data, at)
        if len(unread) <= depth + 1:
            kept += data[at : at + size] if len(unread) <= depth else _NIL
        at += size
        unread.append(values)
    return bytes(kept)


def _head(data: bytes, at: int) -> tuple[int, int]:
    """Return the size of a value without the values that it holds, and how many those are."""
    first = data[at]
    if 0x80 <= first < 0x90:
        return 1, 2 * (first - 0x80)
    if 0x90 <= first < 0xA0:
        return 1, first - 0x90
    if 0xA0 <= first < 0xC0:
        return 1 + first - 0xA0, 0
    if first not in _COUNTED:
        return 1 + _FIXED.get(first, 0), 0
    width, octets, values = _COUNTED[first]
    count = int.from_bytes(data[at + 1 : at + 1 + width])
    return 1 + width + (first in _EXTENSIONS) + count * octets, count * values
