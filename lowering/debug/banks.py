"""Bank conflicts of Vec memory, which serves one piece of each bank in a cycle.

Moving an access by whole blocks only renames the banks, so its base address plays no part.
"""

from typing import Any

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.vf.mask import respace

_BLOCKS = vf.REGISTER_BYTES // pl.BLOCK_BYTES
_BANKS, _WRITE_GROUPS = 16, 8
"""Blocks go round these in turn."""
_WORD_BANKS, _WORD_BITS = 64, 3
"""Gathers and scatters meet the banks in words of 8 bytes."""
_WORDS = abi.VEC_BYTES >> _WORD_BITS


def conflict_degree(cx: FunctionContext, op: Any) -> Val:
    """The most pieces that one run of a block-mode or indexed access has in one bank."""
    if isinstance(op, vf.IndexedOp):
        lanes, spacing = vf.REGISTER_BYTES // op.mask_spacing, op.mask_spacing
        active = cx.table([1] * lanes, 8)
        if op.predicate is not None:
            active = respace(cx.lowered[op.predicate], spacing).resize(8)
        index = cx.lowered[op.operands[1]]
        (spilled := cx.stack(2 * vf.REGISTER_BYTES)).store(index)
        spilled.at(vf.REGISTER_BYTES).store(active)
        return _indexed_degree(cx, spilled, lanes, op.dtype.size, width=index.width)
    stride = cx.lowered[op.stride].resize(64)
    is_load = isinstance(op, vf.LoadBlocksOp)
    banks = _BANKS if is_load else _WRITE_GROUPS
    common = (stride | banks) & -(stride | banks)  # Their greatest common divisor.
    degree = ((common * _BLOCKS) >> (banks.bit_length() - 1)).smax(1)
    return stride.eq(0).select(1, degree) if is_load else degree


@support("noinline", shared=True)
def _indexed_degree(cx: FunctionContext, spilled: Val, lanes: Val, size: Val, *, width: int) -> Val:
    """`spilled` has a register of indices, and then a byte for each lane that is active."""
    counts = cx.stack(_WORD_BANKS + _WORDS // 8)
    cx.clear(counts, _WORD_BANKS + _WORDS // 8)

    def visit(lane: Val, most: Val) -> list[Val]:
        index = spilled.at(lane * (width // 8)).load(int_type(width)).resize(64)
        word = (index * size).lshr(_WORD_BITS) & (_WORDS - 1)
        seen, count = counts.at((word >> 3) + _WORD_BANKS), counts.at(word & (_WORD_BANKS - 1))
        shift = (word & 7).resize(8)
        is_new = spilled.at(lane + vf.REGISTER_BYTES).load(i8) & ~seen.load(i8).lshr(shift) & 1
        seen.store(seen.load(i8) | (is_new << shift))
        count.store(total := count.load(i8) + is_new)
        return [most.smax(total.resize(64))]

    return cx.for_(0, lanes, 1, visit, [cx.constant(1)], plain=True)[0]
