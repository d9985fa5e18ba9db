"""Calls of a vector function that has a `map`, which run as an elementwise loop where they can."""

from typing import Any, ClassVar

from xdsl.dialects import arith
from xdsl.dialects.builtin import i1
from xdsl.ir import Attribute, SSAValue
from xdsl.traits import SymbolTable

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.dialects.dtypes import DataType, scalar_dtype
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.lowering.elision.inspector import TileFootprint, tiles_of, written_tiles
from pypto_mlir.lowering.emit.builder import Val, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, RegisterMemory, needs_pass
from pypto_mlir.lowering.emit.types import Tile, lane_type
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics.lanes import Lanes
from pypto_mlir.lowering.pl.elementwise import Operand, Scalar, View, call_loop


class _Strips(RegisterMemory):
    """The memory of a map: the lanes that its loop has read, and those that it is to write."""

    CHECKS_WHOLE_ACCESSES: ClassVar = False

    def __init__(self, cx: FunctionContext, sources: dict[SSAValue, Val]) -> None:
        super().__init__(cx)
        self._sources = sources
        self.stored: list[Val] = []

    def load(self, address: Val, type_: Attribute, alignment: int) -> Val:
        assert self.cx.op is not None
        return self._sources[self.cx.op.operands[0]].bitcast(type_)

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        self.stored.append(data)


def map_of(function: pl.VectorFunctionOp) -> Any:
    return function.map and SymbolTable.lookup_symbol(function, function.map)


def _body(mapped: pl.VectorFunctionOp, sources: list[SSAValue], strip: int) -> LoopBody:
    def compute(of: Lanes, *lanes: Val) -> Val:
        cx, values = of.cx, dict(zip(sources, lanes, strict=True))
        for parameter in mapped.body.block.args:
            if isinstance(parameter.type, pl.TileType):
                cx.lowered[parameter] = Tile(cx.constant(0), cx.core)
            elif parameter in values:
                value = values[parameter].lane(0)
                is_bool = scalar_dtype(parameter.type) is DataType.BOOL
                cx.lowered[parameter] = value.ne(0) if is_bool else value
        cx.memory = strips = _Strips(cx, values)
        cx.lower_ops(mapped.body.block.ops)
        # A plain value, since its NaNs are final and need not be those of the tile's dtype.
        return Val(cx, strips.stored[0].ssa).bitcast(shaped(lane_type(of.dtype), strip))

    return LoopBody(f"map.{mapped.sym_name.data.encode().hex()}", compute, strip)


def try_as_loop(
    cx: FunctionContext, call: pl.CallOp, executor: pl.VectorFunctionOp, footprints: Val
) -> Val:
    """Runs a call as an elementwise loop if its footprints allow that, and tells whether it did."""
    mapped, declined = map_of(executor), cx.constant(0, i1)
    # A deferred loop would see a later CTRL.
    if not mapped or hints.CTRL.get(mapped) != (-1, pl.CTRL_AT_LAUNCH):
        return declined
    (target, *others), store = written_tiles(executor) or [None], mapped.body.block.last_op
    accesses = ops_of_type(mapped, vf.AddressingOp)
    is_plain = all(op.operands[0] in mapped.body.block.args for op in accesses)
    if others or not (target and is_plain and isinstance(store, vf.StoreAlignOp)):
        raise needs_pass(call, "pl-drop-hints")
    out = View(call.arguments[target.index])
    if (destination := pl.destination_of(call, out.tile)) is None:
        return declined
    loaded = {op.operands[0] for op in accesses if op is not store}
    sources: dict[SSAValue, Operand] = {}
    for parameter, argument in zip(mapped.body.block.args, call.arguments, strict=True):
        if parameter in loaded:
            sources[parameter] = View(argument)
        elif (dtype := scalar_dtype(parameter.type)) and parameter.first_use:
            sources[parameter] = Scalar(argument, dtype)

    footprint = TileFootprint.item(footprints, tiles_of(executor).index(target))
    lines, size = footprint.lines.load(), footprint.line_size.load()
    shape = [lines, size.apply(arith.DivUIOp, out.spec.dtype.size)]
    body = _body(mapped, list(sources), store.extent.lanes)

    def run() -> list[Val]:
        return [call_loop(cx, body, shape, [out], list(sources.values()), destination, fused=True)]

    return cx.if_(lines > 0, run, lambda: [declined])[0]
