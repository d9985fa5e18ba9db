"""The printed output of a launch: the entries that its cores have recorded, as text."""

import struct
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from operator import itemgetter

from pypto_mlir.dialects.conversions import Conversion, parse_format
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import printing
from pypto_mlir.lowering.abi.printing import Entry, Speaker, Table, Template, Values
from pypto_mlir.runtime.reporting.outcomes import Printed

_WORD_CODES = {"d": "q", "i": "q", "u": "Q", "x": "Q", "p": "Q", "f": "f4x"}
"""For each letter of a conversion, how `struct` reads its word."""
_BRIEF_NOTICE = "=> Output was cut, since the launch was interrupted\n"
_BRIEF_BYTES = 1 << 20
"""The entries that take a quarter of a second to format."""

# Reading each header through an `Entry` would take longer than formatting the entry.
_read_header = itemgetter(
    Entry.site.word, Entry.block_idx.word, Entry.subblock_num.word, Entry.payload_bytes.word
)
_read_speaker = itemgetter(Speaker.phase.word, Speaker.block.word, Speaker.thread.word)


_Core = tuple[int, bool, int]
"""A core's block, whether it is a vector core, and its block index: the order of the output."""
_Print = tuple[abi.Site, memoryview, tuple[int, ...]]
"""An entry's site, its payload, and the fields of its `Speaker` if it has one."""


def text_of(printed: Sequence[Printed], sites: abi.Sites, in_brief: bool = False) -> str:
    """The output of a launch, core by core. `in_brief` keeps only the start of each thread's."""
    parts: list[str] = []
    limit = _BRIEF_BYTES // len(printed) if in_brief else sys.maxsize
    for text, starts_line in _pieces(printed, sites, limit):
        if starts_line and parts and not parts[-1].endswith("\n"):
            parts.append("\n")
        if text:
            parts.append(text)
    return "".join(parts)


def _pieces(printed: Sequence[Printed], sites: abi.Sites, limit: int) -> Iterator[tuple[str, bool]]:
    """Pieces of text, and whether each must start a line."""
    for (_, is_vector, block_idx), prints in sorted(_by_core(printed, sites, limit).items()):
        kind = printing.VECTOR_KIND if is_vector else printing.CUBE_KIND
        for thread, own in groupby(_by_thread(prints), key=lambda entry: entry[2][1:]):
            if thread:
                yield printing.THREAD_HEADING.format(block=thread[0], thread=thread[1]), True
            else:
                yield printing.CORE_HEADING.format(kind=kind, index=block_idx), True
            for (template, position), payload, _ in own:
                yield template.prefix(position) + _body(template, payload), bool(template.heading)
    if any(len(buffer.entries) > limit for buffer in printed):
        yield _BRIEF_NOTICE, True
    elif any(buffer.was_cut for buffer in printed):
        yield printing.CUT_NOTICE, True


def _by_core(printed: Sequence[Printed], sites: abi.Sites, limit: int) -> dict[_Core, list[_Print]]:
    """The entries of each core, from the first `limit` bytes of each buffer.

    A core runs on one thread, so its entries are in one buffer, in program order.
    """
    cores: dict[_Core, list[_Print]] = defaultdict(list)
    for buffer in printed:
        data, end = memoryview(buffer.entries), 0
        while end < min(len(data), limit):
            number, block_idx, subblocks, size = _read_header(data[end:].cast("q"))
            site, start = sites[number], end + Entry.SIZE
            end = start + size
            core = (block_idx // subblocks, not site.description.on_cube, block_idx)
            speaker = ()
            if site.description.in_thread:
                speaker, start = _read_speaker(data[start:].cast("q")), start + Speaker.SIZE
            cores[core].append((site, data[start:end], speaker))
    return cores


def _by_thread(prints: list[_Print]) -> Iterator[_Print]:
    """A core's entries, with those of each phase of a block of threads sorted by thread."""
    for _, phase in groupby(prints, key=lambda entry: entry[2][:1]):
        yield from sorted(phase, key=itemgetter(2))


def _body(template: Template, payload: memoryview) -> str:
    if template.dtype:
        table = Table(abi.HostPointer(payload.cast("q")))
        return "".join(_table_lines(table, DataType[template.dtype], template.rank))
    pieces = parse_format(template.format)
    codes = (_WORD_CODES[piece.letter] for piece in pieces if isinstance(piece, Conversion))
    values = iter(struct.unpack_from("=" + "".join(codes), payload, Values.words.offset))
    return "".join(p if isinstance(p, str) else p.render(next(values)) for p in pieces)


def _table_lines(table: Table, dtype: DataType, rank: int) -> Iterator[str]:
    """The lines of a dump: the shape, then the rows. Above rank 2, each matrix has a heading."""
    shape, count = [extent.load() for extent in table.extents.first(rank)], table.count.load()
    values = decode(table.elements(rank).bytes(count * dtype.size), dtype)
    cells = list(map(printing.cell_text, values))
    yield printing.SHAPE_HEADING.format(shape=shape)
    columns = max(shape[-1], 1) if shape else 1
    for row, start in enumerate(range(0, count, columns)):
        if rank > 2 and row % shape[-2] == 0:
            matrix, indices = row // shape[-2], list[str]()
            for extent in reversed(shape[:-2]):
                matrix, index = divmod(matrix, extent)
                indices.insert(0, str(index))
            yield printing.MATRIX_HEADING.format(indices=", ".join(indices))
        yield " ".join(cells[start : start + columns]) + "\n"
