"""Masks, as vectors of booleans. One of `256 / g` lanes holds every `g`-th bit; the rest are 0."""

from xdsl.dialects.builtin import i1, i8
from xdsl.ir import SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, rules


def respace(mask: Val, spacing: int) -> Val:
    """The mask as one boolean for each lane of `spacing` bytes."""
    assert mask.lanes
    have, want = mask.lanes, vf.REGISTER_BYTES // spacing
    if have == want:
        return mask
    if have > want:
        return one_in(mask, have // want)
    width = 8 * spacing
    return (as_integers(mask) & ((1 << width) - 1)).view(int_type(width)) < 0


def one_in(mask: Val, ratio: int, position: int = 0) -> Val:
    """The boolean at `position` in each run of `ratio`."""
    lanes = as_integers(mask)
    return (lanes.view(int_type(lanes.width * ratio)) << (lanes.width * (ratio - 1 - position))) < 0


def as_integers(mask: Val) -> Val:
    """A mask as a register of 0 and -1. With AVX-512, LLVM would shuffle booleans bit by bit."""
    assert mask.lanes
    return mask.resize(8 * vf.REGISTER_BYTES // mask.lanes, signed=True)


def as_result(mask: Val, result: SSAValue) -> Val:
    """The mask in the form that `result`'s type calls for."""
    return respace(mask, vf.stored_spacing(result))


@rules.on(vf.CreateMaskOp)
def _create_mask(cx: FunctionContext, op: vf.CreateMaskOp) -> Val:
    bits = vf.known_bits(op.result) or ()
    positions = range(0, vf.REGISTER_BYTES, vf.stored_spacing(op.result))
    return cx.table([position in bits for position in positions], 1)


@rules.on(vf.UpdateMaskOp)
def _update_mask(cx: FunctionContext, op: vf.UpdateMaskOp, count: Val) -> Val:
    # Comparing at the lanes' own width gives the mask in the shape that a blend wants, but a byte
    # cannot hold 256. Choosing between two masks instead would make LLVM branch and scalarise.
    lanes, width = vf.REGISTER_BYTES // op.mask_spacing, max(8 * op.mask_spacing, 16)
    limit = count.intrinsic("umin", lanes).resize(width)
    return as_result(cx.table(range(lanes), width) < limit, op.result)


@rules.on(vf.MaskGenWithRegTensorOp)
def _mask_from_bits(cx: FunctionContext, op: vf.MaskGenWithRegTensorOp, src: Val) -> Val:
    size = vf.REGISTER_BYTES // op.dtype.width
    start = op.offset.data * size
    truths = src.view(i8).shuffle(range(start, start + size)).view(i1)
    return truths.shuffle([bit // op.dtype.size for bit in range(vf.REGISTER_BYTES)])


@rules.on(vf.RespaceOp)
def _respace(cx: FunctionContext, op: vf.RespaceOp, src: Val) -> Val:
    return as_result(src, op.result)
