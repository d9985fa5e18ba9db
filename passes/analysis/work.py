"""An estimate of the work of a launch, from the frontend's IR and the launch's arguments.

An interval analysis bounds the trips of each loop. It ignores overflow, so its result may choose
between two versions of the same code, and must decide nothing else.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from xdsl.dialects import arith, scf
from xdsl.dialects.builtin import IntegerType
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.rule_table import RuleTable

Argument = int | tuple[int, ...] | frozenset[tuple[str, int]] | None
"""What is known of an argument: an integer's value, a tensor's shape, or a struct's integers."""


class _Range(NamedTuple):
    low: float
    high: float


_ANY = _Range(-math.inf, math.inf)
_REGISTER_WORK = 16
_ELEMENTS_PER_UNIT = 4
_DEEPEST = 200
"""The longest chain of ops that is followed back from a loop's bound."""


def work_of(kernel: pl.KernelOp, arguments: Sequence[Argument], blocks: int) -> float:
    """About the most scalar ops that a launch runs. It is infinite if some loop has no bound."""
    module: Any = kernel.parent_op()
    functions = {op.sym_name.data: op for op in module.ops if isinstance(op, pl.FunctionOp)}
    launch = _Call(functions, blocks, kernel, [_described(given) for given in arguments])
    return blocks * launch.work_in(kernel)


def _described(argument: Argument) -> Any:
    if not isinstance(argument, int):
        return argument
    return _Range(float(argument), float(argument)) if abs(argument) < 1 << 64 else _ANY


def _hull(values: Sequence[float]) -> _Range:
    return _ANY if any(map(math.isnan, values)) else _Range(min(values), max(values))


class _Call:
    """One run of a function, with the ranges of its integers and the shapes of its tensors."""

    def __init__(
        self, functions: dict[str, Any], blocks: int, function: Any, arguments: Sequence[Any]
    ) -> None:
        self._functions, self.blocks = functions, blocks
        self.known: dict[SSAValue, Any] = dict(
            zip(function.body.block.args, arguments, strict=False)
        )
        self.threads = self.grid = 1.0
        self._depth = 0

    def range_of(self, value: Any) -> _Range:
        if value not in self.known:
            self.known[value] = _ANY  # What depends on itself has no bound.
            rule = isinstance(value.owner, Operation) and _ranges.find(type(value.owner))
            is_integer = isinstance(value.type, IntegerType | pl.CellType)
            if rule and is_integer and self._depth < _DEEPEST:
                self._depth += 1
                self.known[value] = rule(self, value.owner)
                self._depth -= 1
        return found if type(found := self.known[value]) is _Range else _ANY

    def work_in(self, parent: Operation) -> float:
        ops = (op for region in parent.regions for block in region.blocks for op in block.ops)
        return sum([_cost(type(op))(self, op) for op in ops])

    def loop(self, op: pl.ForOp) -> float:
        start, stop, step = map(self.range_of, op.operands)
        trips = max(stop.high - start.low, 0) / max(step.low, 1)
        self.known[op.body.block.args[0]] = _Range(start.low, max(start.low, stop.high))
        return (trips + 1) * (1 + self.work_in(op))

    def _callee(self, op: Any) -> tuple["_Call", Any]:
        function = self._functions[op.callee.string_value()]
        arguments = [self.known.get(value) or self.range_of(value) for value in op.arguments]
        return _Call(self._functions, self.blocks, function, arguments), function

    def call(self, op: pl.CallOp) -> float:
        callee, function = self._callee(op)
        return callee.work_in(function)

    def launch(self, op: simt.LaunchOp) -> float:
        callee, function = self._callee(op)
        callee.threads, callee.grid = (
            math.prod(max(self.range_of(size).high, 1) for size in sizes)
            for sizes in (op.threads, op.grid)
        )
        if not op.grid:
            callee.grid = self.blocks
        return callee.threads * callee.grid / self.blocks * (1 + callee.work_in(function))


def _tile_work(_: _Call, op: Operation) -> float:
    tiles = [type_ for type_ in op.operand_types if isinstance(type_, pl.TileType)]
    elements = max((math.prod(tile.data.shape) for tile in tiles), default=0)
    if isinstance(op, pl.ProductOp):
        elements *= 1 + max(max(tile.data.shape) for tile in tiles) / _REGISTER_WORK
    return _REGISTER_WORK + elements / _ELEMENTS_PER_UNIT


_COSTS: Sequence[tuple[Any, Callable[[_Call, Any], float]]] = (
    (pl.ForOp, _Call.loop),
    (pl.LoopOp | scf.ForOp | scf.WhileOp, lambda *_: math.inf),
    (pl.CallOp, _Call.call),
    (simt.LaunchOp, _Call.launch),
    (vf.RegisterOp | pl.ElementOp, lambda *_: _REGISTER_WORK),
    (pl.PipedOp, _tile_work),
    (Operation, lambda call, op: call.work_in(op) if op.regions else 1),
)


@cache
def _cost(cls: type[Operation]) -> Callable[[_Call, Any], float]:
    return next(cost for family, cost in _COSTS if issubclass(cls, family))


_ranges = RuleTable[Callable[[_Call, Any], _Range]]()


@_ranges.on(arith.ConstantOp)
def _constant(_: _Call, op: arith.ConstantOp) -> _Range:
    return _described(constant_int(op.result))


def _monotone(function: Callable[[float, float], float], call: _Call, op: Operation) -> _Range:
    lhs, rhs = map(call.range_of, op.operands)
    return _hull([function(a, b) for a in lhs for b in rhs])


for _cls, _function in (
    (arith.AddiOp, operator.add),
    (arith.SubiOp, operator.sub),
    (arith.MuliOp, lambda a, b: a and b and a * b),
    (arith.MinSIOp, min),
    (arith.MaxSIOp, max),
):
    _ranges.on(_cls)(partial(_monotone, _function))


@_ranges.on(pl.FloorDivOp)
def _quotient(call: _Call, op: pl.FloorDivOp) -> _Range:
    return _monotone(operator.truediv, call, op) if call.range_of(op.rhs).low > 0 else _ANY


@_ranges.on(pl.RShiftOp)
def _shifted(call: _Call, op: pl.RShiftOp) -> _Range:
    return _monotone(lambda value, count: value / 2 ** min(max(count, 0), 64), call, op)


@_ranges.on(pl.ModOp)
def _remainder(call: _Call, op: pl.ModOp) -> _Range:
    divisor = call.range_of(op.rhs)
    return _Range(0, divisor.high - 1) if divisor.low > 0 else _ANY


@_ranges.on(arith.AndIOp)
def _masked(call: _Call, op: arith.AndIOp) -> _Range:
    masks = [high for low, high in map(call.range_of, op.operands) if low >= 0]
    return _Range(0, min(masks)) if masks else _ANY


@_ranges.on(pl.ConvertOp)
def _converted(call: _Call, op: pl.ConvertOp) -> _Range:
    source = call.range_of(op.source)
    return _ANY if op.unsigned and source.low < 0 else source


@_ranges.on(pl.GetOp)
def _read(call: _Call, op: pl.GetOp) -> _Range:
    return call.range_of(op.operands[0])


@_ranges.on(pl.CellOp)
def _assigned(call: _Call, op: pl.CellOp) -> _Range:
    ends = list[float]()
    for use in op.result.uses:
        if isinstance(use.operation, pl.SetOp):
            if (assigned := call.range_of(use.operation.operands[1])) == _ANY:
                return _ANY
            ends += assigned
    return _hull(ends or [0])


@_ranges.on("arith.select")
def _either(call: _Call, op: Operation) -> _Range:
    return _hull([end for value in op.operands[1:] for end in call.range_of(value)])


@_ranges.on(pl.DimOp)
def _extent(call: _Call, op: pl.DimOp) -> _Range:
    tensor: Any = op.operands[0]
    shape, axis = call.known.get(tensor), op.axis.data
    if isinstance(view := tensor.owner, pl.MakeTensorOp | pl.TensorViewOp):
        declared = tensor.type.shape
        if declared[axis] is None:
            return call.range_of(view.extents[declared[:axis].count(None)])
        shape = declared
    return _described(shape[axis]) if type(shape) is tuple and axis < len(shape) else _ANY


@_ranges.on(pl.GetFieldOp)
def _field(call: _Call, op: pl.GetFieldOp) -> _Range:
    fields = call.known.get(op.struct)
    is_set = any(isinstance(use.operation, pl.SetFieldOp) for use in op.struct.uses)
    if type(fields) is not frozenset or is_set:
        return _ANY
    return _described(dict(fields).get(op.field.data)) or _ANY


@_ranges.on(pl.ValidShapeOp)
def _valid_extent(_: _Call, op: pl.ValidShapeOp) -> _Range:
    return _Range(0, pl.tile_type_of(op.tile).data.shape[op.axis.data])


@_ranges.on(pl.GetBlockIdxOp, pl.GetSubblockIdxOp)
def _core_index(call: _Call, _: Operation) -> _Range:
    return _Range(0, 2 * call.blocks)


@_ranges.on(pl.GetBlockNumOp)
def _block_count(call: _Call, _: Operation) -> _Range:
    return _described(call.blocks)


@_ranges.on(pl.GetSubblockNumOp)
def _subblock_count(*_: object) -> _Range:
    return _Range(1, 2)


@_ranges.on(simt.ThreadIdxOp, simt.LinearThreadIdxOp, simt.WarpIdxOp, simt.LaneIdOp)
def _thread_index(call: _Call, _: Operation) -> _Range:
    return _Range(0, call.threads)


@_ranges.on(simt.BlockIdxOp)
def _grid_index(call: _Call, _: Operation) -> _Range:
    return _Range(0, call.grid)


@_ranges.on(simt.BlockDimOp, simt.GridDimOp)
def _size(call: _Call, op: Operation) -> _Range:
    """That of all axes together, since a loop that steps by one size mostly has just one axis."""
    size = call.threads if isinstance(op, simt.BlockDimOp) else call.grid
    return _Range(size, size)
