"""The figures of a large journal, a part at a time: on several cores, and kept for next time."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import DecodeError, msgpack

import observers
from observers.config import Config
from observers.history import pool
from observers.journal import report_cache
from observers.journal.reader import Query, read_entries
from observers.journal.report_cache import ReportPart
from observers.paths import bundled_skills
from observers.prices import Prices
from observers.report.aggregate import tally
from observers.report.figures import Figures
from observers.util import files


def read_figures(journal: Path, query: Query, config: Config, *, fork: bool) -> Figures:
    """Return what `tally` gives for the entries of `query`."""
    prices = Prices(config.prices)
    stamp = _stamp(prices)
    parts = [] if query.session else report_cache.divide(journal, query, stamp)
    if sum(part.entries for part in parts) <= report_cache.PART_ENTRIES:
        return tally(read_entries(journal, query), prices)
    if whole := query == Query():
        parts = report_cache.reserve(journal, parts, stamp)

    def work(part: ReportPart) -> Figures:
        return tally(read_entries(journal, query, part.sessions), prices)

    known = [_decode(part) for part in parts]
    jobs = [part for part, figures in zip(parts, known, strict=True) if figures is None]
    several = sum(part.entries for part in jobs) > 2 * report_cache.PART_ENTRIES
    total = Figures()
    done: list[ReportPart] = []
    with pool.results(work, jobs, parallel=fork and several, command="report") as results:
        for part, figures in zip(parts, known, strict=True):
            if figures is None:
                figures = next(results)
                if whole and part.tally:
                    done += _filled(part, figures)
            total.merge(figures)
    report_cache.keep(journal, done)
    return total


def _decode(part: ReportPart) -> Figures | None:
    with suppress(DecodeError):
        if part.figures:
            return msgpack.decode(part.figures, type=Figures)
    return None


def _filled(part: ReportPart, figures: Figures) -> Iterator[ReportPart]:
    with suppress(OverflowError):  # A host's false count of tokens may add up to over 64 bits.
        yield part._replace(entries=figures.entries, figures=msgpack.encode(figures))


def _stamp(prices: Prices) -> str:
    """Return what changes whenever the same entries may give other figures: prices, or our code."""
    folders = Path(observers.__file__).parent, bundled_skills()
    code = files.code_stamp(path for folder in folders for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(repr((prices.stamp, code)).encode()).hexdigest()
