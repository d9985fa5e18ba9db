"""The marks in a launch's coverage map."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import debug
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support


@rules.on(debug.CoverOp)
def _cover(cx: FunctionContext, op: debug.CoverOp, active: Val | None) -> None:
    if active is None:
        _mark(cx, op.edge.data)
    else:
        cx.if_(active.ne(0), lambda: _mark(cx, op.edge.data))


@support("noinline")
def _mark(cx: FunctionContext, edge: Val) -> None:
    start = abi.Launch(cx.header.launch.load()).coverage_map.load()

    def mark() -> None:
        # All threads share the map, so a store on each trip would make them fight for its line.
        byte = start.at(edge)
        cx.if_(cx.unlikely(byte.load(i8).eq(0)), lambda: byte.store(cx.constant(1, i8)))

    cx.if_(address_of(start).ne(0), mark)
