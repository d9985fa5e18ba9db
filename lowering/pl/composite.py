"""Tile ops of several steps. Those that overwrite `lhs` are two loops."""

from typing import Any

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.library.elementwise_loop import LoopBody
from pypto_mlir.lowering.numerics import half_floats, lanes
from pypto_mlir.lowering.numerics.lanes import LaneFunction, Lanes, multiply_add
from pypto_mlir.lowering.pl.arithmetic import BODIES, unchanged
from pypto_mlir.lowering.pl.convert import cast_body
from pypto_mlir.lowering.pl.elementwise import View, map_elements, save
from pypto_mlir.lowering.pl.tiles import valid_shape


def _rectified(function: LaneFunction) -> LaneFunction:
    return lanes.canonical(lambda of, *operands: lanes.relu(of, function(of, *operands)))


def _multiply_then_add(of: Lanes, value: Val, factor: Val, addend: Val) -> Val:
    return lanes.add(of, lanes.multiply(of, value, factor), addend)


_INTO_LHS: dict[type[pl.ElementwiseOp], LoopBody] = {
    pl.AddReluOp: BODIES[pl.AddOp],
    pl.SubReluOp: BODIES[pl.SubOp],
    pl.AddReluCastOp: LoopBody("relu_of_sum", _rectified(lanes.add)),
    pl.SubReluCastOp: LoopBody("relu_of_difference", _rectified(lanes.subtract)),
    pl.MulCastOp: BODIES[pl.MulOp],
}


@rules.on(*_INTO_LHS)
def _through_lhs(cx: FunctionContext, op: pl.TilePairOp | pl.FusedCastOp, *_: Any) -> None:
    if not isinstance(op, pl.FusedCastOp):
        last = BODIES[pl.ReluOp]
    elif pl.tile_type_of(op.out).dtype is pl.tile_type_of(op.lhs).dtype:
        last = LoopBody("copy", unchanged)
    else:
        last = cast_body(op.out, op.lhs, op.mode.data)
    shape = valid_shape(cx, op.out)
    map_elements(cx, _INTO_LHS[type(op)], shape, op.lhs, op.lhs, op.rhs, is_last=False)
    map_elements(cx, last, shape, op.out, op.lhs)


@rules.on(pl.MulAddDstOp)
def _mul_add_dst(cx: FunctionContext, op: pl.MulAddDstOp, *_: Any) -> None:
    shape = valid_shape(cx, op.out)
    addend = save(cx, op.out, shape)  # The product may land on it.
    map_elements(cx, BODIES[pl.MulOp], shape, op.lhs, op.lhs, op.rhs, is_last=False)
    map_elements(cx, BODIES[pl.AddOp], shape, op.out, op.lhs, addend)


@rules.on(pl.FusedMulAddOp, pl.FusedMulAddReluOp)
def _fused_mul_add(cx: FunctionContext, op: pl.TilePairOp, *_: Any) -> None:
    rectifies = isinstance(op, pl.FusedMulAddReluOp)
    body = LoopBody(op.name, (_rectified if rectifies else lanes.canonical)(_multiply_then_add))
    map_elements(cx, body, valid_shape(cx, op.out), op.out, *op.operands)


@rules.on(pl.AddcOp)
def _addc(cx: FunctionContext, op: pl.AddcOp, *_: Any) -> None:
    total = lanes.canonical(lambda of, a, b, c: lanes.add(of, lanes.add(of, a, b), c))
    map_elements(cx, LoopBody(op.name, total), valid_shape(cx, op.out), *op.operands)


@rules.on(pl.AxpyOp)
def _axpy(cx: FunctionContext, op: pl.AxpyOp, *_: Any) -> None:
    source = pl.tile_type_of(op.src).dtype

    @lanes.canonical
    def accumulate(of: Lanes, old: Val, value: Val, alpha: Val) -> Val:
        if source is of.dtype:
            return multiply_add(of, value, alpha, old)
        # FP32 holds the product of two FP16 values exactly.
        return (
            half_floats.widen(of.cx, value, source) * half_floats.widen(of.cx, alpha, source) + old
        )

    map_elements(cx, LoopBody(op.name, accumulate), valid_shape(cx, op.out), op.out, *op.operands)


_PARTIAL: dict[type[pl.PartialOp], LaneFunction] = {
    pl.PartAddOp: lanes.add,
    pl.PartMulOp: lanes.multiply,
    pl.PartMaxOp: lanes.maximum,
    pl.PartMinOp: lanes.minimum,
}


@rules.on(*_PARTIAL)
def _partial(cx: FunctionContext, op: pl.PartialOp, *_: Any) -> None:
    def combine(of: Lanes, old: Val, first: tuple[Val, Val], second: tuple[Val, Val]) -> Val:
        (lhs, has_lhs), (rhs, has_rhs) = first, second
        both = lanes.canonical(_PARTIAL[type(op)])(of, lhs, rhs)
        return has_lhs.select(has_rhs.select(both, lhs), has_rhs.select(rhs, old))

    sources = (View(tile, extents=valid_shape(cx, tile)) for tile in (op.src0, op.src1))
    map_elements(cx, LoopBody(op.name, combine), valid_shape(cx, op.out), op.out, op.out, *sources)
