"""Turns what the cores of a launch have recorded into text."""

import struct
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pypto_mlir.dialects.conversions import Conversion, parse_format
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.float_values import decode
from pypto_mlir.errors import Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.printing import MAX_BYTES, Entry, Template
from pypto_mlir.runtime.launch.core_memory import Printed

_HEADER = struct.Struct(f"={len(Entry.FIELDS)}q")
_WORD_CODES = {"d": "q", "i": "q", "u": "Q", "x": "Q", "p": "Q", "f": "f4x"}
_MEBIBYTES = MAX_BYTES >> 20
CUT = f"=> Output was cut: a core keeps {_MEBIBYTES} MiB of printed values per launch\n"
_CUT_IN_BRIEF = "=> Output was cut, since the launch was interrupted\n"
_BRIEF_BYTES = 1 << 20
"""What takes a quarter of a second to format."""

_Entry = tuple[Template, Position | None, memoryview]


def text_of(printed: Sequence[Printed], sites: abi.Sites, in_brief: bool = False) -> str:
    """`in_brief` keeps only the start of each thread's output, if there is much."""
    parts: list[str] = []
    share = _BRIEF_BYTES // len(printed) if in_brief else sys.maxsize
    for text, starts_line in _pieces(printed, sites, share):
        if starts_line and parts and not parts[-1].endswith("\n"):
            parts.append("\n")
        if text:
            parts.append(text)
    return "".join(parts)


def _pieces(printed: Sequence[Printed], sites: abi.Sites, share: int) -> Iterator[tuple[str, bool]]:
    """Pieces of text, and whether each must start a line."""
    for (_, is_vector, index), entries in sorted(_by_core(printed, sites, share).items()):
        yield f"=> {'Vec' if is_vector else 'Cube'} {index}\n", True
        for template, position, payload in entries:
            yield prefix(template, position) + _body(template, payload), bool(template.heading)
    if any(len(buffer.entries) > share for buffer in printed):
        yield _CUT_IN_BRIEF, True
    elif any(buffer.was_cut for buffer in printed):
        yield CUT, True


def prefix(template: Template, position: Position | None) -> str:
    where = f"[{position.file}:{position.line}] " if template.located and position else ""
    return where + template.heading


def cell(value: int | float) -> str:
    return f"{value:8.4f}" if isinstance(value, float) else f"{value:8d}"


def _by_core(
    printed: Sequence[Printed], sites: abi.Sites, share: int
) -> dict[tuple[int, bool, int], list[_Entry]]:
    """A core runs on one thread, so its entries are in one buffer, in program order."""
    cores: dict[tuple[int, bool, int], list[_Entry]] = defaultdict(list)
    for buffer in printed:
        data, end = memoryview(buffer.entries), 0
        while end < min(len(data), share):
            site, index, subblocks, size = _HEADER.unpack_from(data, end)
            end += _HEADER.size + size
            template, position = sites[site]
            entry = (template, position, data[end - size : end])
            cores[index // subblocks, not template.on_cube, index].append(entry)
    return cores


def _body(template: Template, payload: memoryview) -> str:
    if template.dtype:
        return "".join(_table(DataType[template.dtype], template.rank, payload))
    pieces = parse_format(template.format)
    codes = (_WORD_CODES[piece.letter] for piece in pieces if isinstance(piece, Conversion))
    values = iter(struct.unpack("=" + "".join(codes), payload))
    return "".join(p if isinstance(p, str) else p.render(next(values)) for p in pieces)


def _table(dtype: DataType, rank: int, payload: memoryview) -> Iterator[str]:
    """Lines: the shape, then the rows. Above rank 2, each matrix has its indices before it."""
    *shape, count = struct.unpack_from(f"={rank + 1}q", payload)
    values = decode(payload[(rank + 1) * abi.WORD_BYTES :][: count * dtype.size], dtype)
    cells = list(map(cell, values))
    yield f"Shape: {shape}\n"
    columns = max(shape[-1], 1) if shape else 1
    for row, start in enumerate(range(0, count, columns)):
        if rank > 2 and row % shape[-2] == 0:
            rest, indices = row // shape[-2], ""
            for extent in reversed(shape[:-2]):
                rest, index = divmod(rest, extent)
                indices = f"{index}, {indices}"
            yield f"[{indices}:, :]\n"
        yield " ".join(cells[start : start + columns]) + "\n"
