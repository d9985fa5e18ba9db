"""Vector code for the 32-byte runs that NZ and ZN tiles are made of."""

from collections.abc import Sequence

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects.pl import BLOCK_BYTES, FRACTAL_ROWS
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.library.layouts import Matrix
from pypto_mlir.lowering.numerics.float_formats import pack_nibbles
from pypto_mlir.lowering.target import Target

_VECTOR_BYTES = 2 * BLOCK_BYTES
_SEGMENT_BYTES = 16


def _pairs(vectors: Sequence[Val]) -> list[tuple[Val, Val]]:
    return list(zip(vectors[::2], vectors[1::2], strict=True))


def _transposed_in_squares(vectors: Sequence[Val], columns: int) -> list[Val]:
    """Transposes two squares of 16-byte rows at a time, as AVX2 is fast only within 16 bytes."""
    lanes, edge = vectors[0].lanes or 0, 8 * _SEGMENT_BYTES // vectors[0].width
    rows, half = len(vectors) * lanes // columns, edge // 2
    zipped = [s + k + other for s in (0, edge) for k in range(half) for other in (0, 2 * edge)]

    def segments(row: int, column: int) -> Val:
        (a, i), (b, j) = (divmod(r * columns + column, lanes) for r in (row, row + edge))
        picked = [*range(i, i + edge), *range(lanes + j, lanes + j + edge)]
        return vectors[a].shuffle(picked, vectors[b])

    def square(top: int, left: int) -> list[Val]:
        lines = [segments(top + i, left) for i in range(edge)]
        for _ in range(edge.bit_length() - 1):
            pairs = zip(lines[:half], lines[half:], strict=True)
            lines = [a.shuffle([k + s for k in zipped], b) for a, b in pairs for s in (0, half)]
        return lines

    lines: list[Val] = []
    for left in range(0, columns, edge):
        squares = [square(top, left) for top in range(0, rows, 2 * edge)]
        lines += [line for column in zip(*squares, strict=True) for line in column]
    return [a.shuffle(range(lanes), b) for a, b in _pairs(lines)]


def transposed(target: Target, vectors: Sequence[Val], columns: int) -> Sequence[Val]:
    """The transpose of a row-major matrix whose columns have 32 bytes or a multiple of that."""
    if not target.has_wide_vectors and columns * vectors[0].width >= 8 * _SEGMENT_BYTES:
        return _transposed_in_squares(vectors, columns)
    lanes = vectors[0].lanes or 0
    for _ in range(columns.bit_length() - 1):
        pairs = _pairs(vectors)
        vectors = [a.shuffle(range(parity, 2 * lanes, 2), b) for parity in (0, 1) for a, b in pairs]
    return vectors


def block_shape(width: int) -> tuple[int, int]:
    """The rows and columns that `transpose_block` takes at once."""
    run = 8 * BLOCK_BYTES // width
    return run, min(run, FRACTAL_ROWS)


def load_rows(source: Val, step: Val | None, rows: int, row_bytes: int) -> list[Val]:
    """The first bytes of each row, joined into vectors. Consecutive runs are read whole."""
    if step is not None:
        vectors = [source.at(step * row).load(shaped(i8, row_bytes)) for row in range(rows)]
        while (size := vectors[0].lanes or 0) < _VECTOR_BYTES:
            vectors = [a.shuffle(range(2 * size), b) for a, b in _pairs(vectors)]
        return vectors
    starts, size = range(0, rows * BLOCK_BYTES, _VECTOR_BYTES), BLOCK_BYTES
    vectors = [source.at(start).load(shaped(i8, _VECTOR_BYTES)) for start in starts]
    while size > row_bytes:
        size //= 2
        kept = [k for k in range(2 * _VECTOR_BYTES) if not k & size]
        vectors = [a.shuffle(kept, b) for a, b in _pairs(vectors)]
    return vectors


def transpose_block(
    target: Target, to: Val, source: Val, width: int, to_step: Val | None, source_step: Val | None
) -> None:
    """Transposes a block: each of the first columns of C0 rows becomes a run.

    A step is the bytes from one row or run to the next; None means consecutive runs.
    """
    rows, columns = block_shape(width)
    row_bytes = columns * width // 8
    vectors = load_rows(source, source_step, rows, row_bytes)
    lane = int_type(max(width, 8))
    vectors = transposed(target, [v.view(lane) for v in vectors], 8 * row_bytes // lane.bitwidth)
    if width < 8:  # Each vector now holds two columns, in its low and its high nibbles.
        vectors = [pack_nibbles(codes) for v in vectors for codes in (v & 15, v.lshr(4))]
    if to_step is not None:
        halves = (range(BLOCK_BYTES), range(BLOCK_BYTES, _VECTOR_BYTES))
        vectors = [vector.view(i8).shuffle(half) for vector in vectors for half in halves]
    step = (BLOCK_BYTES if width < 8 else _VECTOR_BYTES) if to_step is None else to_step
    for index, vector in enumerate(vectors):
        to.at(step * index).store(vector)


def clear_rest_of_runs(cx: FunctionContext, tile: Matrix, rows: Val, columns: Val) -> None:
    """Zeroes what a copy to the corner of an NZ or ZN tile left of its last runs."""
    if tile.rows.block > 1:
        tile, rows, columns = tile.transposed(), columns, rows
    strip, filled = tile.columns.split(columns)
    bits = columns.like(filled) * tile.width
    offset = tile.memory.origin + ((strip * tile.columns.step * tile.width) >> 3)
    cx.if_(bits > 0, lambda: _keep_bits(cx, tile.memory.base.at(offset), rows, bits))


@support("noinline", "optsize", shared=True)
def _keep_bits(cx: FunctionContext, runs: Val, count: Val, bits: Val) -> None:
    ends, filled = cx.table(range(1, 2 * BLOCK_BYTES, 2), 8), (bits >> 2).resize(8)
    mask = (ends < filled).select(ends.like(-1), ends.eq(filled).select(ends.like(15), 0))

    def clear(run: Val) -> None:
        pointer = runs.at(run * BLOCK_BYTES)
        pointer.store(pointer.load(mask.type) & mask)

    cx.for_(0, count, 1, clear)
