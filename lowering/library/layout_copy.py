"""The logical copy, `dst(i, j) = src(i, j)`, between any two layouts and memories.

It moves whole lines or runs of a block where both sides keep neighbours together, transposes whole
blocks where they do so along different axes, and moves single elements otherwise. A module gets
one function for each pair of forms that it copies between.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects import llvm
from xdsl.dialects.builtin import i1, i8, i64

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.elision import memory
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.atomics import RELAXED, atomic_change
from pypto_mlir.lowering.emit.builder import Operand, Val, address_of, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import MAX_STEP, Memory, lane_type
from pypto_mlir.lowering.library import nz_blocks
from pypto_mlir.lowering.library.layouts import MAX_EXTENT, Axis, Matrix
from pypto_mlir.lowering.native.memcpy_2d import copy_lines
from pypto_mlir.lowering.numerics import lanes

_add = lanes.canonical(lanes.add)


def copy_matrix(
    cx: FunctionContext,
    dst: Matrix,
    src: Matrix,
    rows: Val,
    columns: Val,
    *,
    fault: Val,
    overrun: Operand = 0,
    adds: DataType | None = None,
) -> None:
    """Copies a positive number of rows and columns; or, with `adds`, adds them atomically.

    One side at least is on chip, and leaving its space faults at the site `fault`, with the two
    extents. Beyond a tensor's buffer elements read as zero or are dropped, and the site `overrun`
    warns, with the first element and the buffer's count.
    """
    along = "none"
    for name in () if adds else ("rows", "columns"):
        if all(_is_dense(getattr(side, name)).known != 0 for side in (dst, src)):
            along = name
    transposes = False
    for name, pair in (("columns", (dst, src)), ("rows", (dst.transposed(), src.transposed()))):
        if not adds and _is_crossed(*pair):
            along, transposes = name, True
    arguments = (fault, overrun, rows, columns, *_parts(dst), *_parts(src))
    forms = {"to": _Form.of(dst), "source": _Form.of(src)}
    _copy(cx, *arguments, **forms, along=along, transposes=transposes, adds=adds)


def _is_dense(axis: Axis) -> Val:
    """Whether neighbours along the axis, within a block if it has any, are next to each other."""
    return (axis.step if axis.block == 1 else axis.step.like(axis.inner)).eq(1)


def _is_nz(matrix: "Matrix | _Side") -> bool:
    """Whether a matrix is on chip and made of strips, each of consecutive runs."""
    columns = matrix.columns
    has_runs = matrix.rows.block == columns.inner == 1 and columns.block > 1
    return has_runs and matrix.space is not MemorySpace.DDR


def _is_linear(matrix: Matrix) -> bool:
    return matrix.rows.block == matrix.columns.block == 1 and matrix.width >= 8


def _is_nd(matrix: Matrix) -> bool:
    """Whether a matrix is known to be made of lines of whole bytes, and not of columns."""
    return _is_linear(matrix) and matrix.columns.step.known == 1 and matrix.rows.step.known != 1


def _is_crossed(dst: Matrix, src: Matrix) -> bool:
    """Whether the copy is from NZ to ZN, from ND to ZN, or from NZ to a DN tile."""
    if _is_nz(dst.transposed()):
        return _is_nz(src) or _is_nd(src)
    return _is_nz(src) and _is_nd(dst.transposed()) and dst.space is not MemorySpace.DDR


def _parts(matrix: Matrix) -> list[Operand]:
    parts: list[Operand] = [*matrix.memory, matrix.start]
    for axis in (matrix.rows, matrix.columns):
        parts += [axis.step, axis.first] if axis.block > 1 else [axis.step]
    return parts


class _Form(NamedTuple):
    """What is fixed about a matrix at compile time; `_parts` has the rest."""

    space: MemorySpace
    width: int
    blocks: tuple[tuple[int, int], ...]

    @staticmethod
    def of(matrix: Matrix) -> "_Form":
        blocks = tuple((axis.block, axis.inner) for axis in (matrix.rows, matrix.columns))
        # The cube core's spaces are all alike here, so they share their functions.
        is_special = matrix.space in (MemorySpace.DDR, MemorySpace.Vec)
        return _Form(matrix.space if is_special else MemorySpace.Mat, matrix.width, blocks)

    def __str__(self) -> str:
        blocks = (f"{block}x{inner}" for block, inner in self.blocks)
        return "_".join([self.space.name, f"b{self.width}", *blocks])

    def join(self, parts: Iterator[Val]) -> Matrix:
        buffer, start = Memory(next(parts), next(parts), next(parts)), next(parts)
        axes = [
            Axis(next(parts), block, inner, next(parts) if block > 1 else 0)
            for block, inner in self.blocks
        ]
        return Matrix(self.space, self.width, buffer, start, *axes)


class _Side(NamedTuple):
    """A matrix whose elements are numbered from the start of its memory."""

    space: MemorySpace
    width: int
    base: Val
    capacity: Val
    start: Val
    rows: Axis
    columns: Axis

    @staticmethod
    def of(matrix: Matrix) -> "_Side":
        base, count, origin = matrix.memory.elements(matrix.width)
        axes = [matrix.rows, matrix.columns]
        if matrix.space is MemorySpace.DDR:
            axes = [axis._replace(step=axis.step.clamp(-MAX_STEP, MAX_STEP)) for axis in axes]
        return _Side(matrix.space, matrix.width, base, count, origin + matrix.start, *axes)

    @property
    def is_tensor(self) -> bool:
        return self.space is MemorySpace.DDR

    def element(self, row: Val, column: Val) -> Val:
        return self.start + self.rows.position(row) + self.columns.position(column)

    def bytes_of(self, elements: Val) -> Val:
        return elements >> 1 if self.width < 8 else elements * (self.width // 8)

    def pointer(self, element: Val) -> Val:
        return self.base.at(self.bytes_of(element))

    def has(self, element: Val) -> Val:
        return element.compare("ult", self.capacity)

    def span(self, rows: Val, columns: Val) -> tuple[Val, Val]:
        """The first and the last element. They bound the others if `ascends`."""
        zero = rows.like(0)
        first = self.start + sum(axis.first * axis.inner for axis in (self.rows, self.columns))
        return zero + first, self.element(rows - 1, columns - 1)

    def ascends(self) -> Val:
        """Whether elements lie in the order of their indices, as those of every tile do."""
        rows, columns = (a.step >= (a.block - 1) * a.inner for a in (self.rows, self.columns))
        return rows & columns


def _unpack(to: _Form, source: _Form, parts: Sequence[Val], along: str) -> list[Matrix]:
    """Both matrices, turned so that runs lie along their rows."""
    remaining = iter(parts)
    matrices = [to.join(remaining), source.join(remaining)]
    return [matrix.transposed() for matrix in matrices] if along == "rows" else matrices


@support("noinline")
def _copy(
    cx: FunctionContext,
    *arguments: Val,
    to: _Form,
    source: _Form,
    along: str,
    transposes: bool,
    adds: DataType | None,
) -> None:
    fault, overrun, *shape = arguments[:4]
    rows, columns = (extent.smin(MAX_EXTENT) for extent in shape[:: -1 if along == "rows" else 1])
    dst, src = _unpack(to, source, arguments[4:], along)
    sides = [_Side.of(dst), _Side.of(src)]
    spans = [side.span(rows, columns) for side in sides]
    in_buffer = cx.constant(1, i1)
    for side, (first, last) in zip(sides, spans, strict=True):
        inside = side.has(first) & side.has(last)
        if side.is_tensor:
            in_buffer = inside & side.ascends()
        else:
            cx.require(inside, fault, *shape)
    if memory.is_enabled(cx):
        _materialize_aliases(cx, sides, spans)
    if to.space is source.space is MemorySpace.Vec:
        distance = _set_aside(cx, sides, spans)
        sides[1] = sides[1]._replace(base=sides[1].base.at(distance))
        src = src._replace(memory=src.memory._replace(base=src.memory.base.at(distance)))

    done = cx.constant(0)
    if transposes:
        done = _transpose_blocks(cx, sides[0], sides[1], rows, in_buffer.select(columns, 0))
    elif adds and _is_linear(dst) and (_is_nz(src) or _is_linear(src)):
        done = _add_groups(cx, sides[0], sides[1], rows, in_buffer.select(columns, 0), adds)
    elif along != "none":
        whole_bytes = columns & -2 if to.width < 8 else columns
        possible = in_buffer & _can_run(*sides)
        cx.if_(possible, lambda: _copy_runs(cx, sides[0], sides[1], rows, whole_bytes))
        done = possible.select(whole_bytes, 0)
    elements = _copy_elements if along == "none" else _copy_rest
    rest = (overrun, rows, done, columns, *_parts(dst), *_parts(src))
    cx.if_(
        done < columns,
        lambda: elements(cx, *rest, to=_Form.of(dst), source=_Form.of(src), adds=adds),
    )


def _materialize_aliases(
    cx: FunctionContext, sides: list[_Side], spans: list[tuple[Val, Val]]
) -> None:
    memory.before_tensor_read(cx)
    for side, (first, last) in zip(sides, spans, strict=True):
        if side.space is MemorySpace.Vec:
            start = address_of(side.pointer(first)) - address_of(cx.vec(0))
            memory.vec_in_place(cx, Rect.run(start, side.bytes_of(last - first + 2) + 1))
    if (dst := sides[0]).is_tensor:
        memory.before_tensor_write(cx, dst.base, dst.bytes_of(dst.capacity))


def _set_aside(cx: FunctionContext, sides: list[_Side], spans: list[tuple[Val, Val]]) -> Val:
    """Copies a source that overlaps its destination to scratch, and gives how far it has moved."""
    (dst_low, dst_high), (low, high) = (map(sides[1].bytes_of, span) for span in spans)
    # Either side may start part of the way into an element.
    slack = max(sides[1].width // 8, 1)
    overlap = (low < dst_high + 2 * slack) & (dst_low < high + 2 * slack)
    first = sides[1].base.at(low)
    cx.if_(overlap, lambda: cx.copy(first.at(abi.AREA_BYTES), first, high - low + slack))
    return overlap.select(abi.AREA_BYTES, 0)


def _transpose_blocks(cx: FunctionContext, dst: _Side, src: _Side, rows: Val, columns: Val) -> Val:
    """Transposes squares in registers, if the rows are whole ones. Gives the columns done."""
    height, width = nz_blocks.block_shape(src.width)
    misfit = ((rows | dst.rows.first) & (height - 1)) | (rows.like(src.columns.first) & (width - 1))
    done = misfit.eq(0).select(columns & -width, 0)
    to_step = None if dst.rows.block > 1 else dst.bytes_of(dst.columns.step)
    source_step = None if src.columns.block == height else src.bytes_of(src.rows.step)

    def transpose(row: Val, column: Val) -> None:
        to, source = (side.pointer(side.element(row, column)) for side in (dst, src))
        nz_blocks.transpose_block(cx.target, to, source, src.width, to_step, source_step)

    cx.for_(0, done, width, lambda j: cx.for_(0, rows, height, lambda i: transpose(i, j)))
    return done


def _run_length(*sides: _Side) -> int:
    """The elements of a run; 0 if it is a whole row."""
    return min((side.columns.block for side in sides if side.columns.block > 1), default=0)


def _can_run(*sides: _Side) -> Val:
    possible = sides[0].start.builder.constant(1, i1)
    for side in sides:
        possible &= _is_dense(side.columns)
        if side.columns.block > 1:
            possible &= (side.start.like(side.columns.first) & (_run_length(*sides) - 1)).eq(0)
        if side.width < 8:
            steps = side.rows.step | (side.rows.inner if side.rows.block > 1 else 0)
            steps |= side.columns.step if side.columns.block > 1 else 0
            possible &= ((side.start | steps) & 1).eq(0)
    return possible


def _copy_runs(cx: FunctionContext, dst: _Side, src: _Side, rows: Val, columns: Val) -> None:
    length, sides = _run_length(dst, src), (dst, src)
    if not length and dst.rows.block == src.rows.block == 1:
        lines = [part for s in sides for part in (s.pointer(s.start), s.bytes_of(s.rows.step))]
        copy_lines(cx, *lines, rows, dst.bytes_of(columns))
        return

    def pointer(side: _Side, row: Val, run: Val) -> Val:
        axis = side.columns
        if axis.block == 1:
            across = run * length
        else:
            across = run * axis.step if axis.block == length else axis.position(run * length)
        # Scaled apart, the terms are linear in the loops' counters even for 4-bit elements.
        return side.pointer(side.start + side.rows.position(row)).at(side.bytes_of(across))

    def move(row: Val, run: Val) -> None:
        data = pointer(src, row, run).load(shaped(i8, length * src.width // 8))
        pointer(dst, row, run).store(data)

    def move_pair(row: Val) -> None:
        """Moves the runs of two rows, which fill a cache line that a tall tile would evict."""
        pair = (row, (row + 1).smin(rows - 1))

        def move_both(run: Val) -> None:
            for member in pair:
                move(member, run)

        cx.for_(0, runs, 1, move_both)

    runs = columns >> (length.bit_length() - 1) if length else cx.constant(0)
    if _is_nz(dst) and _is_nz(src) and dst.columns.block == src.columns.block:
        lines = [part for s in sides for part in (s.pointer(s.start), s.bytes_of(s.columns.step))]
        copy_lines(cx, *lines, runs, dst.bytes_of(rows * length))
    elif dst.columns.block > 1 and src.columns.block > 1:  # The rows of a strip are consecutive.
        cx.for_(0, runs, 1, lambda run: cx.for_(0, rows, 1, lambda row: move(row, run)))
    elif _is_nz(dst):
        cx.for_(0, rows, 2, move_pair)
    elif length:
        cx.for_(0, rows, 1, lambda row: cx.for_(0, runs, 1, lambda run: move(row, run)))
    tail = dst.bytes_of(columns & (length - 1))

    def move_tail(row: Val) -> None:
        cx.copy(pointer(dst, row, runs), pointer(src, row, runs), tail)

    cx.if_(tail > 0, lambda: cx.for_(0, rows, 1, move_tail))


def add_atomically(cx: FunctionContext, to: Val, source: Val, dtype: DataType) -> None:
    """Adds the target's `atomic_bytes` of elements, to a place that is aligned to as many."""
    terms = source.load(shaped(lane_type(dtype), cx.target.atomic_bytes // dtype.size))

    def summed(old: Val) -> Val:
        total = _add(lanes.Lanes(cx, dtype), old.bitcast(terms.type), terms)
        return total.bitcast(old.type)

    atomic_change(to, 8 * cx.target.atomic_bytes, summed, RELAXED)


def _add_groups(
    cx: FunctionContext, dst: _Side, src: _Side, rows: Val, columns: Val, dtype: DataType
) -> Val:
    """Adds as many neighbours at once as the CPU can. Gives the columns done: none if unaligned."""
    size = cx.target.atomic_bytes
    count = size // dtype.size
    address = cx.value(llvm.PtrToIntOp, [dst.pointer(dst.start)], i64)
    misfit = (address | dst.bytes_of(dst.rows.step)) & (size - 1)
    misfit |= rows.like(src.columns.first) & (count - 1)
    possible = misfit.eq(0) & _is_dense(dst.columns) & _is_dense(src.columns)
    # The columns left over come last, so the sum of rows that overlap would vary with the CPU.
    possible &= (dst.rows.step >= columns) | dst.rows.step.eq(0) | rows.eq(1)
    done = possible.select(columns & -count, 0)

    def add(row: Val, column: Val) -> None:
        to, source = (side.pointer(side.element(row, column)) for side in (dst, src))
        add_atomically(cx, to, source, dtype)

    cx.for_(0, rows, 1, lambda row: cx.for_(0, done, count, lambda column: add(row, column)))
    return done


def _nibble_shift(element: Val) -> Val:
    return (element.resize(8) & 1) << 2


def _read(side: _Side, element: Val) -> Val:
    value = side.pointer(element).load(int_type(max(side.width, 8)))
    return value.lshr(_nibble_shift(element)) & 15 if side.width < 8 else value


def _write(
    cx: FunctionContext, side: _Side, element: Val, value: Val, adds: DataType | None
) -> None:
    pointer = side.pointer(element)

    def merged(old: Val) -> Val:
        if adds:
            terms = (term.bitcast(lane_type(adds)) for term in (old, value))
            return _add(lanes.Lanes(cx, adds), *terms).bits()
        shift = _nibble_shift(element)
        return (old & ~(old.like(15) << shift)) | (value << shift)

    if side.width >= 8 and not adds:
        pointer.store(value)
    elif side.is_tensor:
        atomic_change(pointer, value.width, merged, RELAXED)
    else:
        pointer.store(merged(pointer.load(value.type)))


def _emit_elements(
    cx: FunctionContext, arguments: Sequence[Val], to: _Form, source: _Form, adds: DataType | None
) -> None:
    """Copies the columns from `done` on. Only a tensor's elements are still to be checked."""
    overrun, rows, done, columns, *parts = arguments
    dst, src = map(_Side.of, _unpack(to, source, parts, "columns"))
    true = cx.constant(1, i1)

    def copy_element(row: Val, column: Val, all_inside: Val) -> list[Val]:
        read, written = src.element(row, column), dst.element(row, column)
        readable = src.has(read) if src.is_tensor else true
        writable = dst.has(written) if dst.is_tensor else true
        zero = cx.constant(0, int_type(max(src.width, 8)))
        (value,) = cx.if_(readable, lambda: [_read(src, read)], lambda: [zero])
        cx.if_(writable, lambda: _write(cx, dst, written, value, adds))
        return [all_inside & readable & writable]

    def copy_row(row: Val, all_inside: Val) -> Sequence[Val]:
        return cx.for_(done, columns, 1, lambda *state: copy_element(row, *state), [all_inside])

    (all_inside,) = cx.for_(0, rows, 1, copy_row, [true])
    for side in (dst, src):
        if side.is_tensor:
            cx.if_(
                ~all_inside,
                lambda side=side: cx.warn(overrun, side.start, side.capacity),
            )


@support("noinline")
def _copy_elements(
    cx: FunctionContext, *arguments: Val, to: _Form, source: _Form, adds: DataType | None
) -> None:
    _emit_elements(cx, arguments, to, source, adds)


@support("noinline", "minsize", "optsize", shared=True)
def _copy_rest(
    cx: FunctionContext, *arguments: Val, to: _Form, source: _Form, adds: DataType | None
) -> None:
    """Copies the elements that runs leave over, as cold code that LLVM spends little time on."""
    _emit_elements(cx, arguments, to, source, adds)
