"""Shadow propagation for tile ops, products, transfers and single elements.

Which bytes an op touches comes from its footprint. The rules here say where the undefined ones that
it reads go.
"""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl.footprints import Indexed, Mode
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import (
    layouts,
    origins,
    problems,
    shadow_memory,
    sorting,
    strays,
    workspaces,
)
from pypto_mlir.lowering.checks.undefined.origins import Sink
from pypto_mlir.lowering.checks.undefined.shadow_tiles import (
    Area,
    Chooser,
    Lookup,
    ShadowBuffer,
    fill_area,
    row_origin,
)
from pypto_mlir.lowering.checks.undefined.shadow_values import merged_scalars
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.instrumentation import Access
from pypto_mlir.lowering.instrumentation.footprints import Footprint
from pypto_mlir.lowering.pl.convolution import Unfolding
from pypto_mlir.lowering.pl.tiles import is_column_major

_MASK_PACKING = 3


class Step:
    """One run of an op: the on-chip footprints that it touches, and the shadows of its scalars."""

    def __init__(self, cx: FunctionContext, access: Access, shadows: Sequence[Val]) -> None:
        self.cx, self.access, self.op, self.shadows = cx, access, access.op, shadows
        on_chip = [part for part in access.footprints if part.space is not pl.MemorySpace.DDR]
        exact = [
            footprint for footprint in on_chip if not isinstance(footprint.use.extent, Indexed)
        ]
        self.reads = [footprint for footprint in exact if footprint.use.mode is Mode.READ]
        self.writes = [footprint for footprint in exact if footprint.use.mode is not Mode.READ]
        self.areas = {id(footprint): Area.of(cx, footprint) for footprint in exact}

    def area(self, footprint: Footprint) -> Area:
        return self.areas[id(footprint)]

    def source(self, tile: SSAValue) -> Area:
        return next(
            self.area(footprint) for footprint in self.reads if footprint.use.operand is tile
        )

    def target(self, tile: SSAValue) -> Area:
        return next(
            self.area(footprint) for footprint in self.writes if footprint.use.operand is tile
        )

    def scalars(self) -> Val:
        return merged_scalars(self.cx, self.shadows)

    def read(
        self, buffer: ShadowBuffer, tile: SSAValue, area: Area | None = None, **options: Any
    ) -> None:
        buffer.read(area or self.source(tile), origins.reader(self.cx, self.op, tile), **options)

    def define(self, origin: Operand = 0) -> None:
        """Gives all that the op writes one origin id."""
        for footprint in self.writes:
            fill_area(self.cx, self.area(footprint), origin)

    def write(self, buffer: ShadowBuffer, *areas: Area, packing: int = 0) -> None:
        """Defines all that the op writes, but for the buffer's cells in some areas."""
        whole = [self.area(footprint) for footprint in self.writes]
        for area in whole:
            if not any(area is other for other in areas):
                fill_area(self.cx, area)
        for area in areas:
            buffer.write(area, defines=any(area is other for other in whole), packing=packing)

    def forbid_as_indices(self, tile: SSAValue) -> None:
        """Reports any undefined byte of a source."""
        buffer = ShadowBuffer(self.cx, 1, 1)
        self.read(buffer, tile)
        buffer.report(problems.TILE_INDEXES, Sink.INDEX, origins.user(self.cx, self.op, tile))


TILE_RULES = RuleTable[Callable[[Step], None]]("rule in lowering/checks/undefined/pl_ops.py")


def follow(cx: FunctionContext, access: Access, shadows: Sequence[Val]) -> None:
    """Does to the shadow what an op on whole tiles is about to do to memory."""
    step, rule = Step(cx, access, shadows), TILE_RULES[type(access.op)]
    scrambled = layouts.check_reads(cx, step.op, step.reads)
    cx.if_(cx.unlikely(scrambled.ne(0)), lambda: step.define(scrambled), lambda: rule(step))
    layouts.note_writes(cx, step.op, step.writes)


def _dtype(tile: SSAValue) -> Any:
    return pl.tile_type_of(tile).dtype


def _transposed(area: Area) -> Area:
    return area._replace(grid=area.grid._replace(rows=area.grid.columns, columns=area.grid.rows))


# Element by element


def _has_known_result(op: Operation) -> bool:
    """Whether an integer op gives zeros whatever its source holds."""
    if not isinstance(op, pl.XorOp | pl.SubOp | pl.MulOp | pl.AndOp) or not _dtype(op.out).is_int():
        return False
    return op.lhs is op.rhs if isinstance(op, pl.XorOp | pl.SubOp) else constant_int(op.rhs) == 0


def _chooser(step: Step, tile: SSAValue, width: int, wanted: int) -> Chooser:
    pitch = pl.tile_type_of(tile).data.strides[0] * _dtype(tile).size
    return Chooser(step.cx.lowered[tile].address, pitch, width, wanted)


def _other_factor(step: Step, tile: SSAValue) -> Chooser:
    """The factor whose zeros mask off a tile's garbage. Floats have none: garbage may be NaN."""
    if isinstance(op := step.op, pl.MulOp | pl.AndOp) and _dtype(tile).is_int():
        other = op.rhs if tile is op.lhs else op.lhs
        if other is not tile and isinstance(other.type, pl.TileType) and not is_column_major(other):
            return _chooser(step, other, _dtype(tile).width, 1)
    return Chooser()


@TILE_RULES.on(pl.ElementwiseOp)
def _elementwise(step: Step) -> None:
    op, outs = step.op, [step.area(footprint) for footprint in step.writes]
    if _has_known_result(op):
        return step.define()
    packs = isinstance(op, pl.TileCompareOp)
    buffer = ShadowBuffer(
        step.cx, *(step.source(op.lhs) if packs else outs[0]).shape, step.scalars()
    )
    for footprint in step.reads:
        tile = footprint.use.operand
        options = {"wholly": _dtype(tile).is_int(), "chooser": _other_factor(step, tile)}
        step.read(buffer, tile, step.area(footprint), repeats=True, **options)
    step.write(buffer, *outs, packing=_MASK_PACKING if packs else 0)


@TILE_RULES.on(pl.SelectOp)
def _select(step: Step) -> None:
    cx, op, out = step.cx, step.op, step.target(step.op.out)
    buffer = ShadowBuffer(cx, *out.shape)
    step.read(buffer, op.bits, repeats=True, packing=_MASK_PACKING)
    for wanted, source in enumerate((op.rhs, op.lhs)):
        if isinstance(source.type, pl.TileType):
            step.read(buffer, source, wholly=True, chooser=_chooser(step, op.bits, 1, wanted))
    step.write(buffer, out)


@TILE_RULES.on(pl.PartialOp, pl.FillPadOp)
def _partial(step: Step) -> None:
    buffer = ShadowBuffer(step.cx, *step.target(step.op.out).shape)
    for footprint in step.reads:
        step.read(buffer, footprint.use.operand, step.area(footprint), wholly=True)
    step.write(buffer, step.target(step.op.out))


@TILE_RULES.on(pl.TransposeOp)
def _transpose(step: Step) -> None:
    buffer = ShadowBuffer(step.cx, *step.source(step.op.src).shape)
    step.read(buffer, step.op.src, wholly=True)
    step.write(buffer, _transposed(step.target(step.op.out)))


@TILE_RULES.on(pl.GatherMaskOp)
def _gather_pattern(step: Step) -> None:
    cx, op, source = step.cx, step.op, step.source(step.op.src)
    (first, stride), (rows, columns) = pl.GATHER_PATTERNS[op.pattern_mode.data], source.shape
    kept = (columns + (stride - 1 - first)) >> (stride.bit_length() - 1)
    across = source.grid.columns._replace(length=kept, inner=cx.constant(stride))
    buffer = ShadowBuffer(cx, rows, kept)
    picked = source.grid._replace(start=cx.constant(first), columns=across)
    step.read(buffer, op.src, source._replace(grid=picked), wholly=True)
    packed = source.grid._replace(
        origin=cx.lowered[op.out].address,
        rows=source.grid.rows._replace(inner=kept),
        columns=source.grid.columns._replace(length=kept),
    )
    step.write(buffer, source._replace(grid=packed))


# Copies


@TILE_RULES.on(pl.LoadOp, pl.LoadTileOp, pl.LoadConvOp)
def _load(step: Step) -> None:
    step.define()
    if isinstance(step.op, pl.TransferOp):
        tensor, tile = step.access.footprints[0], step.target(step.op.tile)
        workspaces.load(step.cx, step.op, tensor, tile)
        strays.mark(step.cx, step.op, tensor, tile)


@TILE_RULES.on(pl.StoreOp, pl.StoreTileOp)
def _store(step: Step) -> None:
    buffer = ShadowBuffer(step.cx, 1, 1)
    for footprint in step.reads:
        step.read(buffer, footprint.use.operand)
    buffer.report(problems.TILE_STORED, Sink.MEMORY, origins.user(step.cx, step.op, step.op.tile))
    workspaces.store(step.cx, step.op, step.access.footprints[-1], step.source(step.op.tile))


@TILE_RULES.on(pl.ExpandsMatOp)
def _expands_mat(step: Step) -> None:
    out = step.target(step.op.out)
    step.write(ShadowBuffer(step.cx, *out.shape, step.scalars()), out)


@TILE_RULES.on(pl.TileCopyOp)
def _move(step: Step) -> None:
    cx, op = step.cx, step.op
    if not step.writes:
        return
    if op.path[1] in pl.ROW_SPACES:
        return _move_row(step)
    source = step.source(op.src)
    for number, footprint in enumerate(step.writes):
        # A second vector core gets the last rows or the last columns.
        out, part = step.area(footprint), source
        if number:
            sides = zip((source.grid.rows, source.grid.columns), out.shape, strict=True)
            rows, columns = (s._replace(length=n, first=s.first + s.length - n) for s, n in sides)
            part = source._replace(grid=source.grid._replace(rows=rows, columns=columns))
        buffer = ShadowBuffer(cx, *out.shape)
        step.read(buffer, op.src, part.cut(*out.shape), wholly=True)
        if op.scales_columns and len(step.writes) == 1:
            step.read(buffer, op.scale, repeats=True)
        buffer.write(out)


def _move_row(step: Step) -> None:
    """Follows a move to a row space, whose footprint is in bytes. A bias may be widened."""
    op, areas = step.op, [step.source(step.op.src), step.target(step.op.dst)]
    widens = op.path[1] is pl.MemorySpace.Bias
    for index, tile in enumerate((op.src, op.dst if widens else op.src)):
        grid, shift = areas[index].grid, _dtype(tile).size.bit_length() - 1
        across = grid.columns._replace(length=grid.columns.length >> shift)
        grid = grid._replace(width=grid.width << shift, start=grid.start >> shift, columns=across)
        areas[index] = areas[index]._replace(grid=grid)
    buffer = ShadowBuffer(step.cx, *areas[1].shape)
    step.read(buffer, op.src, areas[0].cut(*areas[1].shape), wholly=True)
    step.write(buffer, areas[1])


@TILE_RULES.on(pl.Img2ColOp)
def _img2col(step: Step) -> None:
    cx, op, out = step.cx, step.op, step.target(step.op.dst)
    buffer = ShadowBuffer(cx, *out.shape)
    buffer.pick(step.source(op.src), origins.reader(cx, op, op.src), Unfolding.of(cx, op).source)
    step.write(buffer, out)


# Indices


def _lookup(step: Step, indices: SSAValue, indexed: SSAValue) -> Lookup:
    cx, op, size = step.cx, step.op, _dtype(indexed).size
    offset = cx.lowered[op.offset] * size if isinstance(op, pl.GatherOp) else 0
    first = cx.lowered[indexed].address + abi.VEC_OFFSET
    tile = first, first + pl.tile_type_of(indexed).data.footprint
    if isinstance(op, pl.GatherBlocksOp):
        return Lookup(first, size, 1, (pl.BLOCK_BYTES // size).bit_length() - 1, 0, *tile)
    return Lookup(first + offset, size, size, 0, int(_dtype(indices).is_signed()), *tile)


def _indices(op: Any) -> SSAValue:
    return op.offsets if isinstance(op, pl.GatherBlocksOp) else op.idx


@TILE_RULES.on(pl.GatherOp, pl.GatherBlocksOp)
def _gather(step: Step) -> None:
    op, indices, out = step.op, _indices(step.op), step.target(step.op.out)
    step.forbid_as_indices(indices)
    buffer, place = ShadowBuffer(step.cx, *out.shape), origins.reader(step.cx, op, op.src)
    buffer.look_up(step.source(indices), _lookup(step, indices, op.src), place, stores=False)
    step.write(buffer, out)


@TILE_RULES.on(pl.ScatterOp)
def _scatter(step: Step) -> None:
    op = step.op
    step.forbid_as_indices(op.idx)
    buffer = ShadowBuffer(step.cx, *step.source(op.src).shape)
    step.read(buffer, op.src, wholly=True)
    step.define()
    buffer.look_up(step.source(op.idx), _lookup(step, op.idx, op.out), 0, stores=True)


# Reductions and products


@TILE_RULES.on(pl.ReductionOp, pl.HistogramOp, pl.GatherCompareOp)
def _reduce(step: Step) -> None:
    """Each row of the results, or each column, depends on all of that of the source."""
    op = step.op
    rows, columns = step.source(op.src).shape
    by_columns = isinstance(op, pl.ReductionOp) and op.dim.data == 1
    buffer = ShadowBuffer(step.cx, *((1, columns) if by_columns else (rows, 1)))
    step.read(buffer, op.src)
    buffer.poison(problems.TILE_REDUCED)
    if not isinstance(op, pl.GatherCompareOp):  # That waits for `define_hits`.
        step.write(buffer, step.target(op.operands[0]))


def define_hits(cx: FunctionContext, access: Access) -> None:
    """Follows a comparing gather once it has run, as only then it is known how much it writes."""
    step, op = Step(cx, access, ()), access.op
    _define_hits(cx, cx.lowered[op.count].address, *step.target(op.out).flatten())


@support("noinline", "optsize", shared=True)
def _define_hits(cx: FunctionContext, counts: Val, *arguments: Val) -> None:
    out, size = Area.unflatten(arguments), DataType.INT32.size

    def define_row(row: Val) -> None:
        origin, count = row_origin(cx, row), counts + row * size
        start, whole = out.offset(row, cx.constant(0)), out.shape[1] * size
        hits = cx.vec(count.intrinsic("umin", abi.VEC_BYTES)).load(i32).resize(64).smin(whole)
        shadow_memory.fill(cx, out.shadow, start, start + origin.eq(0).select(hits, whole), origin)
        shadow_memory.fill(cx, out.shadow, out.space + count, out.space + count + size, origin)

    findings.note_dependence(cx, Dependence.VALUES)
    cx.for_(0, (out.shape[1] > 0).select(out.shape[0], 0), 1, define_row, plain=True)


@TILE_RULES.on(pl.SortingOp)
def _sort(step: Step) -> None:
    """An undefined value spoils its whole group. An undefined index only goes with its record."""
    cx, op, size = step.cx, step.op, _dtype(step.op.dst).size
    if isinstance(op, pl.Sort32Op):
        runs = [sorting.Run(op.src, step.source(op.src), op.idx, step.source(op.idx))]
    else:
        sources = op.sources if isinstance(op, pl.MergeRunsOp) else [op.src]
        runs = [sorting.Run.of_records(tile, step.source(tile), size) for tile in sources]
    sorting.collect(cx, op, runs)
    (rows, columns), is_one_group = runs[0].values.shape, isinstance(op, pl.MergeRunsOp)
    buffer = ShadowBuffer(cx, rows, 1 if is_one_group else columns)
    for run in runs:
        step.read(buffer, run.value_tile, run.values)
    outs = [*map(step.target, [op.dst, op.tmp] if isinstance(op, pl.MergeRunsOp) else [op.dst])]
    if not is_one_group:
        buffer.spread(sorting.group_size(op))
    buffer.poison(problems.TILE_SORTED)
    spoilt = outs if is_one_group else [sorting.records(outs[0], size).cut(rows, columns)]
    step.write(buffer, *spoilt)
    for out in outs:
        sorting.place(cx, op, runs, out)


@TILE_RULES.on(pl.ProductOp)
def _product(step: Step) -> None:
    """Poisons each row of the result by that of the left operand, and each column by the right's.

    Kernels multiply whole blocks, and store only the part that they want.
    """
    cx, tiles, out = step.cx, step.op.tiles, step.target(step.op.dst)
    rows, columns = out.shape
    if "acc" in tiles or "bias" in tiles:
        buffer = ShadowBuffer(cx, rows, columns)
        step.read(buffer, tiles.get("acc") or tiles["bias"], repeats=True)
        buffer.poison(problems.TILE_ACCUMULATED if "acc" in tiles else problems.TILE_MULTIPLIED)
        step.write(buffer, out)
    else:
        step.define()
    for side, shape in (("lhs", (rows, 1)), ("rhs", (1, columns))):
        buffer = ShadowBuffer(cx, *shape)
        step.read(buffer, tiles[side])
        if scales := tiles.get(f"{side}_scale"):
            step.read(buffer, scales)
        buffer.poison(problems.TILE_MULTIPLIED)
        buffer.write(out, defines=False)
