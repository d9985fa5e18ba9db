"""Block mode: a register as eight 32-byte blocks that lie a stride apart in memory.

The bodies are support functions that LLVM inlines, so a kernel's many block accesses are emitted
once and still fold their constant strides and masks.
"""

from xdsl.dialects import arith
from xdsl.dialects.builtin import i32, i64

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile, register_type
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import access_address, fits

_BLOCK = pl.BLOCK_BYTES
_BLOCKS = vf.REGISTER_BYTES // _BLOCK
_BLOCK_WORDS = _BLOCK // abi.WORD_BYTES


def _site(cx: FunctionContext, op: vf.AccessOp) -> Val:
    return cx.site(
        f"{op.name} has a block at byte address {{0}}, which is misaligned or outside on-chip "
        f"memory: it must start at a multiple of {_BLOCK} and lie within the {abi.VEC_BYTES} of Vec"
    )


def _active_blocks(mask: Val) -> Val:
    return respace(mask, 1).view(i32).ne(0)


@support(*COLD)
def _check_blocks(cx: FunctionContext, site: Val, address: Val, step: Val, bits: Val) -> None:
    """Faults unless the blocks whose bit is set lie in Vec memory."""

    def check(block: Val) -> None:
        is_skipped, start = ((bits >> block) & 1).eq(0), address + block * step
        cx.require(is_skipped | fits(start, _BLOCK, _BLOCK), site, start)

    cx.require((address & (_BLOCK - 1)).eq(0), site, address)
    cx.for_(0, _BLOCKS, 1, check)


def _pointers(cx: FunctionContext, site: Val, address: Val, stride: Val, mask: Val) -> list[Val]:
    """A pointer to each block. That of a skipped block outside Vec memory is into the padding."""
    step = stride.resize(64) * _BLOCK
    starts = [address + step * block for block in range(_BLOCKS)]

    def at_the_edge() -> None:
        bits = _active_blocks(mask).bitcast(int_type(_BLOCKS)).resize(64)
        _check_blocks(cx, site, address, step, bits)

    cx.if_(~(fits(starts[0], _BLOCK, _BLOCK) & (starts[-1] < abi.VEC_BYTES)), at_the_edge)
    return [cx.vec(start.apply(arith.MinUIOp, abi.VEC_BYTES)) for start in starts]


@support("alwaysinline")
def _load_blocks(cx: FunctionContext, site: Val, address: Val, stride: Val, mask: Val) -> Val:
    pointers = _pointers(cx, site, address, stride, mask)
    parts = [pointer.load(shaped(i64, _BLOCK_WORDS), _BLOCK) for pointer in pointers]
    while len(parts) > 1:
        both = range(2 * (parts[0].lanes or 0))
        parts = [low.shuffle(both, high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    words = range(_BLOCKS * _BLOCK_WORDS)
    return _active_blocks(mask).shuffle([w // _BLOCK_WORDS for w in words]).select(parts[0], 0)


@support("alwaysinline")
def _store_blocks(
    cx: FunctionContext, site: Val, address: Val, stride: Val, mask: Val, src: Val, *, unit: int
) -> None:
    per_block = _BLOCK // unit
    for block, pointer in enumerate(_pointers(cx, site, address, stride, mask)):
        lanes = range(block * per_block, (block + 1) * per_block)
        new = src.shuffle(lanes)
        pointer.store(mask.shuffle(lanes).select(new, pointer.load(new.type, _BLOCK)), _BLOCK)


def _active(cx: FunctionContext, mask: Val | None, unit: int) -> Val:
    return cx.constant(1, vf.lane_booleans(unit)) if mask is None else respace(mask, unit)


@rules.on(vf.LoadBlocksOp)
def _load(
    cx: FunctionContext,
    op: vf.LoadBlocksOp,
    base: Tile | Val,
    offset: Val,
    stride: Val,
    mask: Val | None,
) -> Val:
    address = access_address(op, base, offset)
    words = _load_blocks(cx, _site(cx, op), address, stride, _active(cx, mask, 1))
    return words.bitcast(register_type(op.result.type.dtype))


@rules.on(vf.StoreBlocksOp)
def _store(
    cx: FunctionContext,
    op: vf.StoreBlocksOp,
    base: Tile | Val,
    offset: Val,
    src: Val,
    stride: Val,
    mask: Val | None,
) -> None:
    address, unit = access_address(op, base, offset), op.mask_spacing
    _store_blocks(
        cx, _site(cx, op), address, stride, _active(cx, mask, unit), src.bits(), unit=unit
    )
