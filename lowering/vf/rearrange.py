"""Moving lanes about, in registers and in masks, and numbering them."""

from xdsl.dialects.builtin import f32

from pypto_mlir.dialects import upstream, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.numerics import half_floats
from pypto_mlir.lowering.vf.mask import as_integers, as_result, respace

_STRIP_LANES = 8
_BEYOND_FP16 = 1 << 20
"""A number that is infinite as FP16, yet small enough for FP32 to count exactly."""


def weave(op: vf.RegisterOp, lhs: Val, rhs: Val) -> list[Val]:
    """Interleaves or de-interleaves two vectors."""
    count = lhs.lanes
    assert count
    if isinstance(op, vf.InterleaveOp | vf.MaskInterleaveOp):
        order = [i // 2 + i % 2 * count for i in range(2 * count)]
    else:
        order = [*range(0, 2 * count, 2), *range(1, 2 * count, 2)]
    return [lhs.shuffle(order[:count], rhs), lhs.shuffle(order[count:], rhs)]


def half(values: Val, part: vf.PackPartAttr) -> Val:
    assert values.lanes
    start = 0 if part.data is vf.PackPart.LOWER else values.lanes // 2
    return values.shuffle(range(start, start + values.lanes // 2))


def as_half(values: Val, part: vf.PackPartAttr) -> Val:
    """A vector as one half of another with twice as many lanes, whose other half is zero."""
    assert values.lanes
    kept, zeros = range(values.lanes), range(values.lanes, 2 * values.lanes)
    return values.shuffle([*kept, *zeros] if part.data is vf.PackPart.LOWER else [*zeros, *kept], 0)


@rules.on(vf.WeaveOp)
def _weave_registers(cx: FunctionContext, op: vf.WeaveOp, lhs: Val, rhs: Val) -> list[Val]:
    return weave(op, lhs, rhs)


@rules.on(vf.PackOp)
def _pack(cx: FunctionContext, op: vf.PackOp, src: Val) -> Val:
    return as_half(src.bits().resize(src.width // 2), op.part)


@rules.on(vf.UnpackOp)
def _unpack(cx: FunctionContext, op: vf.UnpackOp, src: Val) -> Val:
    return half(src, op.part).resize(2 * src.width, signed=op.dtype.is_signed())


def _spacing(op: vf.MaskShuffleOp) -> int:
    """The widest lanes that hold every bit of the results."""
    return op.spacing_from(*map(vf.stored_spacing, op.operands))


@rules.on(vf.MaskWeaveOp)
def _weave_masks(cx: FunctionContext, op: vf.MaskWeaveOp, lhs: Val, rhs: Val) -> list[Val]:
    """Weaves masks as registers: LLVM aborts if it takes a boolean shuffle for an extension."""
    spacing = _spacing(op)
    lhs, rhs = (as_integers(respace(m, spacing)).view(int_type(op.width.data)) for m in (lhs, rhs))
    halves = (lanes.view(int_type(8 * spacing)) < 0 for lanes in weave(op, lhs, rhs))
    return list(map(as_result, halves, op.results))


@rules.on(vf.MaskPackOp)
def _pack_mask(cx: FunctionContext, op: vf.MaskPackOp, src: Val) -> Val:
    return as_result(as_half(respace(src, 2 * _spacing(op)), op.part), op.result)


@rules.on(vf.MaskUnpackOp)
def _unpack_mask(cx: FunctionContext, op: vf.MaskUnpackOp, src: Val) -> Val:
    return as_result(half(respace(src, _spacing(op) // 2), op.part), op.result)


@rules.on(vf.UnsqueezeOp)
def _unsqueeze(cx: FunctionContext, op: vf.UnsqueezeOp, src: Val) -> Val:
    """A prefix sum by doubling steps, in bytes: no lane has more than 255 below it."""
    lanes = op.result.type.lanes
    counts = ones = respace(src, op.mask_spacing).resize(8)
    for level in range(lanes.bit_length() - 1):
        counts += counts.like(0).shuffle(
            range(lanes - (1 << level), 2 * lanes - (1 << level)), counts
        )
    return (counts - ones).resize(op.dtype.width)


def _add_rounding_to_odd(a: Val, b: Val) -> Val:
    """An FP32 sum that can be narrowed as if it were exact."""
    total = a + b
    from_b = total - a
    error = (a - (total - from_b)) + (b - from_b)
    bits = total.bits()
    toward_zero = bits + ((error.bits() ^ bits) >> 31)
    return error.compare("one", 0).select(toward_zero | 1, bits).view(f32)


def _float_sums(cx: FunctionContext, start: Val, steps: Val, dtype: DataType) -> Val:
    """`start + steps`, rounded once."""
    is_half = dtype is DataType.FP16
    if start.is_float:
        steps = steps.cast(upstream.SIToFPOp, f32)
        sums = _add_rounding_to_odd(steps, steps.like(start)) if is_half else steps + start
    else:
        # Neither limit changes what a sum rounds to, and both keep it from wrapping.
        width, limit = (32, _BEYOND_FP16) if is_half else (64, (1 << 63) - vf.REGISTER_BYTES)
        exact = steps.resize(width) + start.clamp(-limit, limit).resize(width)
        sums = exact.cast(upstream.SIToFPOp, f32)
    return half_floats.narrow(cx, sums, dtype)


@rules.on(vf.ArangeOp)
def _arange(cx: FunctionContext, op: vf.ArangeOp, start: Val) -> Val:
    lanes, dtype = op.result.type.lanes, op.dtype
    order = range(lanes)[:: 1 if op.order.data is vf.IndexOrder.INCREASE_ORDER else -1]
    if dtype.is_int():
        return cx.table(order, dtype.width) + start
    if dtype is DataType.FP32 or cx.target.converts_half:
        return _float_sums(cx, start, cx.table(order, 32), dtype)
    # Rounding a whole register to FP16 in software takes thousands of instructions, so loop.
    result = cx.stack(vf.REGISTER_BYTES)

    def fill(lane: Val) -> None:
        steps = cx.table(order[:_STRIP_LANES], 32) + (lane * order.step).resize(32)
        result.at(lane * dtype.size).store(_float_sums(cx, start, steps, dtype))

    cx.for_(0, lanes, _STRIP_LANES, fill)
    return result.load(register_type(dtype))
