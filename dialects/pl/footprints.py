"""The footprint table: the exact part of each tile and tensor that an op reads or writes.

The memory effects of tile ops come from it, and so do the bytes that the checker watches.
Extents are known only at run time, so the table computes with whatever numbers a `Measure` gives
it. The lowering turns the result into addresses. A `tmp` tile that the device leaves
alone has no entry.
"""

from collections.abc import Callable, Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.effects import (
    GLOBAL_MEMORY,
    MAY_FAULT,
    ON_CHIP_MEMORY,
    TENSOR_DESCRIPTORS,
    TILE_DESCRIPTORS,
    Effects,
)
from pypto_mlir.dialects.rule_table import RuleTable

Number: TypeAlias = Any
"""An integer with Python's operators and `smin`."""


class Measure(Protocol):
    """The source of the numbers with which the table computes an op's extents."""

    def valid_shape(self, tile: SSAValue) -> Sequence[Number]:
        """A tile's valid rows and columns, neither negative nor so large that a product wraps."""
        ...

    def number(self, value: SSAValue | int) -> Number: ...


class Mode(IntEnum):
    """How an op accesses memory."""

    READ = 0
    WRITE = 1
    ADD = 2
    """An atomic add of a tile."""
    ATOMIC_READ = 3
    ATOMIC_WRITE = 4
    """An atomic on one element that may write it, and may also read it."""
    COMPARE_AND_SWAP = 5

    @property
    def writes(self) -> bool:
        return self not in (Mode.READ, Mode.ATOMIC_READ)

    def conflicts_with(self, other: "Mode", *, are_scalar: bool) -> bool:
        """Whether two accesses to the same bytes need an order."""
        if are_scalar and {self, other} == {Mode.READ, Mode.COMPARE_AND_SWAP}:
            return False  # A loop that retries its swap starts from such a guess.
        return (self.writes or other.writes) and min(self, other) < Mode.ADD


class Elements(NamedTuple):
    """The first rows and columns of a tile, in its own layout."""

    rows: Number
    columns: Number
    pitch: Number | None = None
    """The pitch to use in place of the tile's own."""


class Lines(NamedTuple):
    """`lines` runs of `size` bytes, `pitch` apart, from `offset` bytes into the operand."""

    size: Number
    lines: Number = 1
    pitch: Number = 0
    offset: Number = 0


class Indexed(NamedTuple):
    """`size` bytes at `offset + step * index`, for each of some elements of a tile of indices."""

    indices: SSAValue
    rows: Number
    columns: Number
    size: int
    step: int
    offset: Number = 0


class Addressed(NamedTuple):
    """The part that the offsets of a copy, or the indices of a single element, select."""


class Use(NamedTuple):
    """One access of an op: the operand that it goes through, how, and which part."""

    operand: SSAValue
    mode: Mode
    extent: Elements | Lines | Indexed | Addressed


Uses: TypeAlias = Iterator[Use]
_FOOTPRINTS = RuleTable[Callable[[Any, Measure], Uses]]("row in dialects/pl/footprints.py")


def has_footprint(cls: type[Operation]) -> bool:
    return _FOOTPRINTS.find(cls) is not None


def footprint(op: Operation, measure: Measure) -> list[Use]:
    """All that the op reads, and then all that it writes."""
    return sorted(_FOOTPRINTS[type(op)](op, measure), key=lambda use: use.mode)


class _AnyNumber:
    """A number and a `Measure` that know nothing, to ask the table only which operands it names."""

    def _absorb(self, *_: object) -> "_AnyNumber":
        return self

    __add__ = __sub__ = __rsub__ = __mul__ = __rshift__ = __and__ = smin = _absorb

    def number(self, value: SSAValue | int) -> Number:
        return self

    def valid_shape(self, tile: SSAValue) -> Sequence[Number]:
        return self, self


def footprint_effects(op: Operation) -> Effects:
    """The memory effects of an op that has a footprint. Any of them may leave its memory."""
    for operand, mode, _ in footprint(op, _AnyNumber()):
        memory = ON_CHIP_MEMORY if isinstance(operand.type, pl.TileType) else GLOBAL_MEMORY
        if mode is not Mode.WRITE:
            yield memory.read(operand)
        if mode.writes:
            yield memory.write(operand)
    if not isinstance(op, pl.ElementOp):
        for operand in op.operands:
            if isinstance(operand.type, pl.TileType):
                yield TILE_DESCRIPTORS.read(operand)
            elif isinstance(operand.type, pl.TensorType):
                yield TENSOR_DESCRIPTORS.read(operand)
    yield MAY_FAULT


def _spec(tile: SSAValue) -> pl.TileSpec:
    return pl.tile_type_of(tile).data


def _uses(mode: Mode, extent: Any, operands: Sequence[SSAValue | None]) -> Uses:
    for operand in dict.fromkeys(operands):
        if operand is not None and isinstance(operand.type, pl.TileType | pl.TensorType):
            yield Use(operand, mode, extent)


def _reads(extent: Any, *operands: SSAValue | None) -> Uses:
    """The reads of those operands that are tiles or tensors."""
    return _uses(Mode.READ, extent, operands)


def _writes(extent: Any, *operands: SSAValue | None) -> Uses:
    return _uses(Mode.WRITE, extent, operands)


def _pieces(length: Number, size: int) -> Number:
    """Divides by a power of two, rounding up."""
    return (length + (size - 1)) >> (size.bit_length() - 1)


def _range(measure: Measure, tile: SSAValue) -> tuple[Number, Number]:
    """A tile's valid shape, with both extents 0 if it is empty."""
    rows, columns = measure.valid_shape(tile)
    return rows * columns.smin(1), columns * rows.smin(1)


# Elementwise ops

_OVERWRITE_LHS = (pl.AddReluOp, pl.SubReluOp, pl.FusedCastOp, pl.MulAddDstOp)
_READ_OUT = (pl.MulAddDstOp, pl.FusedMulAddOp, pl.FusedMulAddReluOp, pl.AxpyOp)


@_FOOTPRINTS.on(
    *(pl.TileBinaryOp, pl.TilePairOp, pl.TileUnaryOp, pl.XorOp, pl.ExpandsOp, pl.CastOp),
    *(pl.FusedCastOp, pl.AddcOp, pl.AxpyOp),
)
def _elementwise(op: Any, measure: Measure) -> Uses:
    out, sources = op.target, op.sources
    extent = Elements(*_range(measure, out))
    yield from _reads(extent, *sources, out if isinstance(op, _READ_OUT) else None)
    yield from _writes(extent, sources[0] if isinstance(op, _OVERWRITE_LHS) else None, out)


@_FOOTPRINTS.on(pl.FillIndexOp)
def _fill_index(op: pl.FillIndexOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.out)
    return _writes(Elements(rows.smin(1), columns), op.out)


def _one_per_line(rows: Number, columns: Number, dim: int) -> Elements:
    return Elements(rows.smin(1), columns) if dim else Elements(rows, columns.smin(1))


@_FOOTPRINTS.on(pl.ExpandOp)
def _expand(op: pl.ExpandOp, measure: Measure) -> Uses:
    shape = _range(measure, op.out)
    yield from _reads(Elements(*shape), op.src)
    yield from _reads(_one_per_line(*shape, op.dim.data), op.scalar)
    yield from _writes(Elements(*shape), op.out)


@_FOOTPRINTS.on(pl.QuantOp, pl.DequantOp)
def _quantize(op: pl.QuantOp | pl.DequantOp, measure: Measure) -> Uses:
    shape = _range(measure, op.src if isinstance(op, pl.QuantOp) else op.out)
    is_symmetric = isinstance(op, pl.QuantOp) and op.mode.data is pl.QuantMode.SYM
    yield from _reads(Elements(*shape), op.src)
    yield from _reads(_one_per_line(*shape, 0), op.scale, None if is_symmetric else op.offset)
    yield from _writes(Elements(*shape), op.out)


@_FOOTPRINTS.on(pl.TileCompareOp)
def _compare(op: pl.TileCompareOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.lhs)
    yield from _reads(Elements(rows, columns), op.lhs, op.rhs)
    yield from _writes(Elements(rows, _pieces(columns, 8)), op.out)


@_FOOTPRINTS.on(pl.SelectOp)
def _select(op: pl.SelectOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.out)
    yield from _reads(Elements(rows, _pieces(columns, 8)), op.bits)
    yield from _reads(Elements(rows, columns), op.lhs, op.rhs)
    yield from _writes(Elements(rows, columns), op.out)


def _shared(measure: Measure, tile: SSAValue, rows: Number, columns: Number) -> Elements:
    """The part of a tile's valid shape that lies within another shape."""
    height, width = measure.valid_shape(tile)
    return Elements(height.smin(rows), width.smin(columns))


@_FOOTPRINTS.on(pl.PartialOp)
def _partial(op: pl.PartialOp, measure: Measure) -> Uses:
    shape = _range(measure, op.out)
    for source in (op.src0, op.src1):
        yield from _reads(_shared(measure, source, *shape), source)
    yield from _writes(Elements(*shape), op.out)


# Ops on rows


@_FOOTPRINTS.on(pl.ReductionOp)
def _reduce(op: pl.ReductionOp, measure: Measure) -> Uses:
    shape = _range(measure, op.src)
    yield from _reads(Elements(*shape), op.src)
    yield from _writes(_one_per_line(*shape, op.dim.data), op.out)


@_FOOTPRINTS.on(pl.FillPadOp)
def _fill_pad(op: pl.FillPadOp, measure: Measure) -> Uses:
    shape = _spec(op.out).shape
    yield from _reads(_shared(measure, op.src, *shape), op.src)
    yield from _writes(Elements(*shape), op.out)


@_FOOTPRINTS.on(pl.TransposeOp)
def _transpose(op: pl.TransposeOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.src)
    yield from _reads(Elements(rows, columns), op.src)
    yield from _writes(Elements(columns, rows), op.out)


@_FOOTPRINTS.on(pl.GatherOp)
def _gather(op: pl.GatherOp, measure: Measure) -> Uses:
    shape, size = _range(measure, op.out), _spec(op.src).dtype.size
    yield from _reads(Elements(*shape), op.idx)
    yield from _reads(Indexed(op.idx, *shape, size, size, measure.number(op.offset) * size), op.src)
    yield from _writes(Elements(*shape), op.out)


@_FOOTPRINTS.on(pl.GatherBlocksOp)
def _gather_blocks(op: pl.GatherBlocksOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.out)
    blocks = _pieces(columns * _spec(op.out).dtype.size, pl.BLOCK_BYTES)
    yield from _reads(Elements(rows, blocks), op.offsets)
    yield from _reads(Indexed(op.offsets, rows, blocks, pl.BLOCK_BYTES, 1), op.src)
    yield from _writes(Elements(rows, columns), op.out)


@_FOOTPRINTS.on(pl.ScatterOp)
def _scatter(op: pl.ScatterOp, measure: Measure) -> Uses:
    shape, out = _range(measure, op.idx), _spec(op.out)
    yield from _reads(Elements(*shape), op.src, op.idx)
    yield from _writes(Indexed(op.idx, *shape, out.dtype.size, out.dtype.size), op.out)
    yield from _writes(Elements(*out.shape), op.out)


@_FOOTPRINTS.on(pl.GatherCompareOp)
def _gather_hits(op: pl.GatherCompareOp, measure: Measure) -> Uses:
    """The undefined rest of each row of `out` counts as written too."""
    rows, columns = _range(measure, op.src)
    yield from _reads(Elements(rows, columns), op.src)
    yield from _reads(Lines(rows * _spec(op.k).dtype.size), op.k)
    yield from _writes(Elements(rows, columns.smin(_spec(op.out).shape[1])), op.out)
    yield from _writes(Lines(rows * _spec(op.count).dtype.size), op.count)


@_FOOTPRINTS.on(pl.GatherMaskOp)
def _gather_pattern(op: pl.GatherMaskOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.src)
    first, step = pl.GATHER_PATTERNS[op.pattern_mode.data]
    kept = _pieces(columns - first, step)
    yield from _reads(Elements(rows, columns), op.src)
    yield from _writes(Lines(rows * kept * _spec(op.src).dtype.size), op.out)


@_FOOTPRINTS.on(pl.HistogramOp)
def _histogram(op: pl.HistogramOp, measure: Measure) -> Uses:
    (rows, columns), size = _range(measure, op.src), _spec(op.src).dtype.size
    yield from _reads(Elements(rows, columns), op.src)
    if not op.is_msb:
        yield from _reads(Elements(rows if size == 2 else size - 1, columns.smin(1)), op.idx)
    yield from _writes(Elements(rows, pl.HISTOGRAM_BINS), op.dst)


@_FOOTPRINTS.on(pl.Sort32Op)
def _sort(op: pl.Sort32Op, measure: Measure) -> Uses:
    """Only a last group that is not full goes through `tmp`."""
    (rows, columns), dst = _range(measure, op.src), _spec(op.dst)
    yield from _reads(Elements(rows, columns), op.src)
    index_rows = rows.smin(1) if _spec(op.idx).shape[0] == 1 else rows
    yield from _reads(Elements(index_rows, columns), op.idx)
    width = columns * (pl.RECORD_BYTES // dst.dtype.size)
    yield from _writes(Elements(rows, width.smin(dst.shape[1])), op.dst)
    if op.tmp is not None:
        padded = (columns & (pl.SORT_GROUP - 1)).smin(1) * pl.SORT_GROUP * dst.dtype.size
        yield from _writes(Lines(padded.smin(_spec(op.tmp).footprint)), op.tmp)


@_FOOTPRINTS.on(pl.MergeSortOp)
def _merge_blocks(op: pl.MergeSortOp, measure: Measure) -> Uses:
    extent = _one_per_line(*_range(measure, op.src), 1)
    yield from _reads(extent, op.src)
    yield from _writes(extent, op.dst)


@_FOOTPRINTS.on(pl.MergeRunsOp)
def _merge_runs(op: pl.MergeRunsOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.dst)
    total = measure.number(0)
    for source in op.sources:
        length = _range(measure, source)[1]
        total += length
        yield from _reads(Elements(rows.smin(1), length), source)
    yield from _writes(Elements(rows.smin(1), total.smin(_spec(op.tmp).shape[1])), op.tmp)
    yield from _writes(Elements(rows.smin(1), total.smin(columns)), op.dst)


# Products


@_FOOTPRINTS.on(pl.ProductOp)
def _product(op: pl.ProductOp, measure: Measure) -> Uses:
    tiles = op.tiles
    (m, k), (_, n) = (measure.valid_shape(tiles[role]) for role in ("lhs", "rhs"))
    height, width = (_pieces(extent, pl.FRACTAL_ROWS) * pl.FRACTAL_ROWS for extent in (m, n))
    groups = _pieces(k, 2 * pl.MX_GROUP) * 2
    for role, extent in {
        "lhs": Elements(m, k, height),
        "rhs": Elements(k, n, width),
        "acc": Elements(m, n, height),
        "bias": Elements(1, n),
        "lhs_scale": Elements(m, groups, groups),
        "rhs_scale": Elements(groups, n, groups),
    }.items():
        yield from _reads(extent, tiles.get(role))
    yield from _writes(Elements(m, n, height), tiles["dst"])


# Copies and single elements


@_FOOTPRINTS.on(pl.LoadOp, pl.LoadTileOp)
def _load(op: pl.TransferOp, measure: Measure) -> Uses:
    """An NZ or ZN tile in Mat has the rest of its last runs zeroed."""
    shape, spec = list(_range(measure, op.tile)), _spec(op.tile)
    axis = {pl.TensorLayout.NZ: 1, pl.TensorLayout.ZN: 0}.get(spec.effective_layout)
    if spec.target_memory is pl.MemorySpace.Mat and axis is not None:
        shape[axis] = _pieces(shape[axis], spec.strip) * spec.strip
    pitch = measure.number(spec.shape[spec.pitch_axis]) if spec.recalls_pitch else None
    yield from _reads(Addressed(), op.tensor)
    yield from _writes(Elements(shape[0], shape[1], pitch), op.tile)


@_FOOTPRINTS.on(pl.ExpandsMatOp)
def _expands_mat(op: pl.ExpandsMatOp, measure: Measure) -> Uses:
    return _writes(Lines(_spec(op.out).footprint), op.out)


@_FOOTPRINTS.on(pl.StoreOp, pl.StoreTileOp)
def _store(op: pl.TransferOp, measure: Measure) -> Uses:
    rows, columns = _range(measure, op.tile)
    yield from _reads(Elements(rows, columns), op.tile)
    yield from _reads(Elements(1, columns), op.scale)
    yield Use(op.tensor, Mode.ADD if op.atomic else Mode.WRITE, Addressed())


@_FOOTPRINTS.on(pl.TileCopyOp)
def _move(op: pl.TileCopyOp, measure: Measure) -> Uses:
    target, source = op.specs
    if target.target_memory in pl.ROW_SPACES:
        start = measure.number(op.offset[1] if op.offset else 0)
        widens = target.target_memory is pl.MemorySpace.Bias
        size = target.dtype.size if widens else source.dtype.size
        written = ((source.shape[1] - start) * size).smin(target.footprint)
        read = _pieces(written, size) * source.dtype.size
        yield from _reads(Lines(read, offset=start * source.dtype.size), op.src)
        yield from _writes(Lines(written), op.dst)
        return
    yield from _reads(Addressed(), op.src)
    ranged = op.dst if op.offset and not op.inserts else op.src
    yield from _reads(Elements(1, _range(measure, ranged)[1]), op.scale)
    yield from _writes(Addressed(), op.dst)


@_FOOTPRINTS.on(pl.LoadConvOp)
def _load_conv(op: pl.LoadConvOp, measure: Measure) -> Uses:
    yield from _reads(Addressed(), op.tensor)
    yield from _writes(Elements(*_range(measure, op.tile)), op.tile)


@_FOOTPRINTS.on(pl.Img2ColOp)
def _img2col(op: pl.Img2ColOp, measure: Measure) -> Uses:
    """All of the image counts as read."""
    yield from _reads(Elements(*_range(measure, op.src)), op.src)
    yield from _writes(Elements(*_range(measure, op.dst)), op.dst)


@_FOOTPRINTS.on(pl.InitOutputOp)
def _init_output(op: pl.InitOutputOp, measure: Measure) -> Uses:
    type_: Any = op.tensor.type
    size, offset = (measure.number(value) * type_.dtype.size for value in (op.size, op.offset))
    return _writes(Lines(size, offset=offset), op.tensor)


@_FOOTPRINTS.on(pl.ElementOp)
def _element(op: pl.ElementOp, measure: Measure) -> Uses:
    yield Use(op.operands[0], Mode.WRITE if isinstance(op, pl.SetValOp) else Mode.READ, Addressed())


@_FOOTPRINTS.on(pl.AtomicOp)
def _atomic(op: pl.AtomicOp, measure: Measure) -> Uses:
    modes: dict[type, Mode] = {
        pl.AtomicLoadOp: Mode.ATOMIC_READ,
        pl.AtomicCasOp: Mode.COMPARE_AND_SWAP,
    }
    yield Use(op.tensor, modes.get(type(op), Mode.ATOMIC_WRITE), Addressed())
