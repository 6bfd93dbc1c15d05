"""Reading SQLite's file page by page, for what SQL cannot do: reach the rows behind a damaged
page, and find the unused bytes in which erased text may lie.

The format is described at https://www.sqlite.org/fileformat2.html.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

_INDEX_BRANCH, _TABLE_BRANCH, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_TREE_PAGES = (_INDEX_BRANCH, _TABLE_BRANCH, _INDEX_LEAF, _TABLE_LEAF)
_MAGIC = b"SQLite format 3\0"
#: The page sizes of the journals that we have written, each with the bytes that are reserved at
#: a page's end. Apple's build of SQLite reserves 12.
_LAYOUTS = ((8192, 0), (4096, 0), (8192, 12), (4096, 12))
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
#: What parsing a damaged page can raise.
_GARBLED = (ValueError, IndexError, KeyError, struct.error)


class RawRow(NamedTuple):
    #: `None` in an index, and in a table that is `WITHOUT ROWID`.
    rowid: int | None
    values: list[Any]


class _Cell(NamedTuple):
    rowid: int | None
    #: The start of its record, and how many more bytes are on a chain of overflow pages.
    start: bytes
    overflow_bytes: int
    overflow_page: int


class Pages:
    """A database file, with the committed pages of its write-ahead log laid over it."""

    def __init__(self, file: BinaryIO, layout: tuple[int, int] | None = None) -> None:
        """Without a `layout`, the file may be damaged, and one is guessed if its header is."""
        self._file = file
        self.size, reserved = layout or _guess_layout(file)
        self._usable = self.size - reserved
        self._logged = _logged_pages(Path(f"{file.name}-wal"), self.size)
        self.count = max([os.fstat(file.fileno()).st_size // self.size, *self._logged])

    def read(self, number: int) -> bytes:
        if not 0 < number <= self.count:
            raise ValueError(f"there is no page {number}")
        if number in self._logged:
            return self._logged[number]
        self._file.seek((number - 1) * self.size)
        return self._file.read(self.size)

    def rows(self, last_page: int | None = None) -> Iterator[RawRow]:
        """Yield each row that can be read, of whatever table or index, in the order of pages."""
        for number, page in self._tree_pages(last_page):
            for offset in _cell_offsets(page, number):
                try:
                    cell = self._cell(page, number, offset)
                    chain = (each[4 : 4 + used] for _, each, used in self._overflow(cell))
                    row = RawRow(cell.rowid, _values(b"".join([cell.start, *chain])))
                except _GARBLED:
                    continue
                yield row

    def unused(self) -> Iterator[tuple[int, bytes]]:
        """Yield the offset in the file, and the content, of each stretch that holds no data.

        The file must be sound.
        """
        for number, used in self._free_pages().items():
            yield (number - 1) * self.size + used, self.read(number)[used : self._usable]
        for number, page in self._tree_pages():
            for start, end in _gaps(page, number):
                yield (number - 1) * self.size + start, page[start:end]
            for offset in _cell_offsets(page, number):
                for other, content, used in self._overflow(self._cell(page, number, offset)):
                    yield (other - 1) * self.size + 4 + used, content[4 + used : self._usable]

    def _tree_pages(self, last_page: int | None = None) -> Iterator[tuple[int, bytes]]:
        """Yield the pages of tables and indexes. An overflow page starts with a zero byte."""
        free, has_maps = self._free_pages(), self.count > 0 and self._has_pointer_maps()
        for number in range(1, min(last_page or self.count, self.count) + 1):
            if number not in free and not (has_maps and self._is_pointer_map(number)):
                page = self.read(number)
                if page[_header(number)] in _TREE_PAGES:
                    yield number, page

    def _has_pointer_maps(self) -> bool:
        first = self.read(1)
        return not first.startswith(_MAGIC) or _number(first, 52) != 0

    def _is_pointer_map(self, number: int) -> bool:
        lock_page = (1 << 30) // self.size + 1  # Never used, so a map that falls on it moves on.
        places = (number, lock_page) if number == lock_page + 1 else (number,)
        return any((place - 2) % (self._usable // 5 + 1) == 0 for place in places)

    def _free_pages(self) -> dict[int, int]:
        """Return the pages of the free list, each with the bytes that the list itself takes."""
        free: dict[int, int] = {}
        with suppress(*_GARBLED):
            first = self.read(1)
            trunk = _number(first, 32) if first.startswith(_MAGIC) else 0
            while trunk and trunk not in free:
                page = self.read(trunk)
                leaves = struct.unpack_from(f">{_number(page, 4)}I", page, 8)
                free |= {trunk: 8 + 4 * len(leaves)} | dict.fromkeys(leaves, 0)
                trunk = _number(page, 0)
        return free

    def _cell(self, page: bytes, number: int, offset: int) -> _Cell:
        kind, rowid = page[_header(number)], None
        length, offset = _varint(page, offset + 4 * (kind == _INDEX_BRANCH))
        most, least = (self._usable - 12) * 64 // 255 - 23, (self._usable - 12) * 32 // 255 - 23
        if kind == _TABLE_LEAF:
            (rowid, offset), most = _varint(page, offset), self._usable - 35
        if not 0 < length <= self.count * self.size:
            raise ValueError("the cell has an impossible length")
        if length <= most:
            return _Cell(rowid, page[offset : offset + length], 0, 0)
        local = least + (length - least) % (self._usable - 4)
        end = offset + (local if local <= most else least)
        return _Cell(rowid, page[offset:end], length - (end - offset), _number(page, end))

    def _overflow(self, cell: _Cell) -> Iterator[tuple[int, bytes, int]]:
        """Yield the number and content of each page of a chain, and how many bytes are used."""
        number, left = cell.overflow_page, cell.overflow_bytes
        while left:
            page, used = self.read(number), min(left, self._usable - 4)
            yield number, page, used
            number, left = _number(page, 0), left - used


def stated_layout(file: BinaryIO) -> tuple[int, int]:
    """Return the page size that the file's header gives, and the bytes that each page reserves."""
    file.seek(0)
    header = file.read(100)
    size = _number(header, 16, 2)
    return 1 << 16 if size == 1 else size, _number(header, 20, 1)


def _guess_layout(file: BinaryIO) -> tuple[int, int]:
    """Return the header's layout if it is one of ours, or else the one that reads the most rows."""
    stated = stated_layout(file)
    if stated in _LAYOUTS:
        return stated
    return max(_LAYOUTS, key=lambda layout: sum(1 for _ in Pages(file, layout).rows(500)))


def _logged_pages(log: Path, size: int) -> dict[int, bytes]:
    committed: dict[int, bytes] = {}
    pending: dict[int, bytes] = {}
    with suppress(FileNotFoundError), open(log, "rb") as file:
        salt = file.read(32)[16:24]
        while frame := file.read(24 + size):
            if len(frame) < 24 + size or frame[8:16] != salt:
                break
            pending[_number(frame, 0)] = frame[24:]
            if pages_after_commit := _number(frame, 4):
                committed |= {n: page for n, page in pending.items() if n <= pages_after_commit}
                pending = {}
    return committed


def _header(number: int) -> int:
    """Return where a page's own header starts. The first page has the file's before it."""
    return 100 if number == 1 else 0


def _pointers(page: bytes, number: int) -> range:
    """Return the places of the page's pointers to its cells."""
    header = _header(number)
    start = header + (8 if page[header] in (_INDEX_LEAF, _TABLE_LEAF) else 12)
    return range(start, min(start + 2 * _number(page, header + 3, 2), len(page)), 2)


def _cell_offsets(page: bytes, number: int) -> list[int]:
    if page[_header(number)] == _TABLE_BRANCH:  # Its cells only point to other pages.
        return []
    return [_number(page, place, 2) for place in _pointers(page, number)]


def _gaps(page: bytes, number: int) -> Iterator[tuple[int, int]]:
    """Yield the room between the pointers and the cells, and each free block among the cells."""
    header = _header(number)
    yield _pointers(page, number).stop, _number(page, header + 5, 2) or 1 << 16
    block = _number(page, header + 1, 2)
    while block:
        yield block + 4, block + _number(page, block + 2, 2)
        block = _number(page, block, 2)


def _values(record: bytes) -> list[Any]:
    values: list[Any] = []
    header_end, place = _varint(record, 0)
    start = header_end
    while place < header_end:
        kind, place = _varint(record, place)
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
            continue
        length = (kind - 12) // 2 if kind >= 12 else 8 if kind == 7 else _INTEGER_BYTES[kind]
        data, start = record[start : start + length], start + length
        if kind >= 12:
            values.append(data.decode() if kind % 2 else data)
        else:
            is_float = kind == 7
            values += struct.unpack(">d", data) if is_float else [int.from_bytes(data, signed=True)]
    if start != len(record):
        raise ValueError("the record's length is not that of its values")
    return values


def _varint(data: bytes, place: int) -> tuple[int, int]:
    """Return a number of one to nine bytes, and the place after it."""
    value = 0
    for end in range(place, place + 8):
        value = value << 7 | data[end] & 0x7F
        if data[end] < 0x80:
            return value, end + 1
    value = value << 8 | data[place + 8]
    return value - (value >> 63 << 64), place + 9


def _number(data: bytes, place: int, length: int = 4) -> int:
    return int.from_bytes(data[place : place + length])
