"""Watching the valid shapes, strides and cursors that code of different delays shares."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.effects import TENSOR_DESCRIPTORS, TILE_DESCRIPTORS, values_read
from pypto_mlir.dialects.pl.footprints import footprint, has_footprint
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.checks.pipelines.nests import Nest

_STEPS: dict[type[Operation], int] = {pl.NextOp: 1, pl.CurrentOp: 0, pl.PreviousOp: -1}
_Setter = pl.SetValidShapeOp | pl.SetStrideOp


class _ShapeRecorder:
    """A `Measure` and its only number, which note the tiles whose valid shape an op goes by."""

    def __init__(self) -> None:
        self.tiles: list[SSAValue] = []

    def _absorb(self, *_: object) -> "_ShapeRecorder":
        return self

    __add__ = __sub__ = __rsub__ = __mul__ = __rshift__ = __and__ = smin = _absorb

    def number(self, value: SSAValue | int) -> Any:
        return self

    def valid_shape(self, tile: SSAValue) -> Sequence[Any]:
        self.tiles.append(tile)
        return self, self


def _read_by(op: Operation) -> list[SSAValue]:
    """The tiles and tensors on whose descriptors an op depends."""
    if op.regions or not any(isinstance(t, pl.TileType | pl.TensorType) for t in op.operand_types):
        return []
    tiles = [v for v in values_read(op, TILE_DESCRIPTORS) if v and isinstance(v.type, pl.TileType)]
    if has_footprint(type(op)):
        footprint(op, recorder := _ShapeRecorder())
        tiles = [tile for tile in tiles if tile in recorder.tiles or _is_packed(tile)]
    return [*tiles, *filter(None, values_read(op, TENSOR_DESCRIPTORS))]


def _is_packed(tile: SSAValue) -> bool:
    """Whether a tile's valid shape decides its pitch."""
    spec = pl.tile_type_of(tile).data
    return spec.can_be_packed and spec.compact != 0 and not spec.recalls_pitch


def _shared(uses: Iterable[tuple[SSAValue, int]], flow: ValueFlow) -> set[SSAValue]:
    """The origins of those values that are used with more than one delay."""
    delays = defaultdict[SSAValue, set[int]](set)
    for value, delay in dict.fromkeys(uses):
        for origin in flow.origins(value):
            delays[origin].add(delay)
    return {origin for origin in delays if len(delays[origin]) > 1}


def watch_descriptors(section: Operation, nests: Sequence[Nest]) -> None:
    ops, flow = ops_in(section), ValueFlow(ops_in(section))
    for op in ops:
        if isinstance(op, pl.GroupAccessOp | pl.SlotOp):
            flow.connect(op.operands[:1], op.results)
    watched = set[SSAValue]()
    for nest in nests:
        inner = ops_in(nest.root)
        if sets := [(op.operands[0], nest.delay_of(op)) for op in inner if isinstance(op, _Setter)]:
            reads = [(value, nest.delay_of(op)) for op in inner for value in _read_by(op)]
            watched |= _shared(sets + reads, flow) & flow.sources(value for value, _ in sets)
    reached = flow.receivers(watched)
    for op in ops if watched else ():
        after = Builder(InsertPoint.after(op), op.location)
        for value in filter(reached.__contains__, _read_by(op)):
            Builder.before(op).op(check.DescriptorReadOp, value, label=op.name)
        if isinstance(op, _Setter) and op.operands[0] in reached:
            after.op(check.DescriptorWrittenOp, op.operands[0], label=op.name)
        for value in watched.intersection(op.results):
            after.op(check.DescriptorWrittenOp, value, label=op.name)
    start = Builder(InsertPoint.at_start(section.regions[0].block), section.location)
    for parameter in filter(watched.__contains__, section.parent.args if section.parent else ()):
        start.op(check.DescriptorWrittenOp, parameter, label="the launch")


def watch_cursors(section: Operation, nests: Sequence[Nest]) -> None:
    ops, flow = ops_in(section), ValueFlow(ops_in(section))
    for op in ops:
        if isinstance(op, pl.ReinterpretOp):
            flow.connect(op.operands[:1], op.results)
    steps = [op for op in ops if isinstance(op, pl.GroupAccessOp) and op.depth > 1]
    watched = set[SSAValue]()
    for nest in nests:
        inner = [op for op in steps if nest.root.is_ancestor(op)]
        watched |= _shared(((op.group, nest.delay_of(op)) for op in inner), flow)
    reached = flow.receivers(filter(_is_made_once, watched))
    for op in steps:
        if op.group in reached:
            after = Builder(InsertPoint.after(op), op.location)
            after.op(check.SlotTakenOp, op.group, step=_STEPS[type(op)])


def _is_made_once(group: SSAValue) -> bool:
    """Whether its cursor never starts again, so that the number of steps gives its slot."""
    return isinstance(maker := group.owner, Operation) and not any(
        isinstance(op, pl.ForOp | pl.LoopOp) for op in ancestors(maker)
    )
