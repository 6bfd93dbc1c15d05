"""Our walk over MessagePack, held to msgspec's own reading and writing."""

from datetime import UTC, datetime

from msgspec.msgpack import Ext, encode

from observers.events.prune import prune

SIZES = (0, 1, 2, 4, 8, 15, 16, 31, 32, 255, 256, 65_535, 65_536)
EVERY_FORM = [
    *(None, True, False, 0.5, datetime(2026, 1, 2, 3, 4, 5, 6, UTC)),
    *(sign << bits for sign in (1, -1) for bits in (0, 6, 7, 8, 16, 32, 63)),
    *(form for n in SIZES for form in ("é" * n, "x" * n, b"\x91" * n, Ext(1, b"\x91" * n))),
    *(form for n in SIZES for form in ([0] * n, dict.fromkeys(range(n)))),
]


def test_every_form_is_kept_above_the_depth_and_skipped_below_it():
    data = encode([EVERY_FORM, [[[[EVERY_FORM], 1]]], "last"])
    assert prune(data, 4) == encode([EVERY_FORM, [[[None, None]]], "last"])
    assert prune(data, 100) == data
