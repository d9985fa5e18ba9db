"""Gathers and scatters, as loops over registers that are spilled to the stack.

LLVM would unroll most of them into a branch per lane. One loop serves all ops of the same widths.
"""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile, register_type
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import fits

_FAR_INDEX = 1 << 59
"""An index outside Vec memory from any base, yet small enough to scale without wrapping."""
_UNROLL = 8


def _spill(cx: FunctionContext, values: Val) -> Val:
    assert values.lanes
    pointer = cx.stack(values.lanes * values.width // 8)
    pointer.store(values)
    return pointer


def _element(array: Val, position: Val, size: int) -> Val:
    return array.at(position * size).load(int_type(8 * size)).resize(64)


@support("noinline")
def _move_indexed(
    cx: FunctionContext,
    site: Val,
    base: Val,
    register: Val,
    indices: Val,
    active: Val,
    *,
    stores: bool,
    size: int,
    stride: int,
    index_size: int,
    scale: int,
) -> None:
    """Moves `size` bytes for each active lane, of which `register` has one every `stride` bytes."""
    lanes, alignment = vf.REGISTER_BYTES // stride, size if scale < size else 1
    numbers = indices.load(shaped(int_type(8 * index_size), lanes))
    truths = active.load(shaped(i8, lanes)) < 0

    def address_at(index: Val) -> Val:
        return base + index.resize(64).intrinsic("umin", _FAR_INDEX) * scale

    def over_active(kind: str) -> Val:
        values = truths.select(numbers, 0)
        return cx.intrinsic(f"vector.reduce.{kind}", [values], numbers.element)

    def check(lane: Val) -> None:
        address = address_at(_element(indices, lane, index_size))
        is_idle = _element(active, lane, 1).eq(0)
        cx.require(is_idle | fits(address, size, alignment), site, lane, address)

    def move(lane: Val) -> None:
        memory = cx.vec(base + _element(indices, lane, index_size) * scale)
        slot = register.at(lane * stride)
        source, destination = (slot, memory) if stores else (memory, slot)
        destination.store(source.load(int_type(8 * size) if size <= 8 else shaped(i8, size)))

    def move_several(start: Val) -> None:
        for lane in range(_UNROLL):
            move(start + lane)

    def move_active() -> None:
        for first, word in zip(range(0, lanes, WORD_LANES), mask.words, strict=True):
            each_set_bit(cx, word, lambda lane, first=first: move(lane + first))

    # The largest index speaks for all lanes. Only a fault needs to know which lane is to blame.
    mask = MaskWords.of(truths)
    valid = (base >= 0) & fits(address_at(over_active("umax")), size, 1)
    valid &= (over_active("or") & (alignment - 1)).eq(0)
    cx.if_(~valid, lambda: cx.for_(0, lanes, 1, check))
    cx.if_(mask.all(), lambda: cx.for_(0, lanes, _UNROLL, move_several), move_active)


def _access(
    cx: FunctionContext, op: vf.IndexedOp, base: Tile | Val, index: Val, data: Val, mask: Val | None
) -> Val:
    """Runs the op on a copy of `data`, and gives the pointer to that."""
    if isinstance(op, vf.GatherBlocksOp):
        size, stride, scale = pl.BLOCK_BYTES, pl.BLOCK_BYTES, 1
        fault = (
            f"misaligned or outside on-chip memory: a block must start at a multiple of {size} and"
        )
    else:
        size, stride, scale = op.dtype.size, op.mask_spacing, op.dtype.size
        fault = "outside on-chip memory: an element must"
    site = cx.site(
        f"{op.name} with the index in lane {{0}} reaches byte address {{1}}, which is {fault} "
        f"lie within the {abi.VEC_BYTES} bytes of Vec"
    )
    if mask is None:
        active = cx.table([-1] * (vf.REGISTER_BYTES // stride), 8)
    else:
        active = respace(mask, op.mask_spacing).resize(8, signed=True)
    # Spilling comes before the check: LLVM scalarises booleans that live across a branch.
    register, indices, active = (_spill(cx, values) for values in (data, index, active))
    address = base.address if isinstance(base, Tile) else base
    cx.require(
        (address & (pl.BLOCK_BYTES - 1)).eq(0),
        f"{op.name} at byte address {{0}} is misaligned: "
        f"its tile pointer must be a multiple of {pl.BLOCK_BYTES}",
        address,
    )
    _move_indexed(
        cx,
        site,
        address,
        register,
        indices,
        active,
        stores=isinstance(op, vf.ScatterOp),
        size=size,
        stride=stride,
        index_size=index.width // 8,
        scale=scale,
    )
    return register


@rules.on(vf.IndexedLoadOp)
def _gather(
    cx: FunctionContext, op: vf.IndexedLoadOp, base: Tile | Val, index: Val, mask: Val | None
) -> Val:
    zeros = cx.constant(0, register_type(op.result.type.dtype))
    return _access(cx, op, base, index, zeros, mask).load(zeros.type)


@rules.on(vf.ScatterOp)
def _scatter(
    cx: FunctionContext, op: vf.ScatterOp, base: Tile | Val, index: Val, src: Val, mask: Val | None
) -> None:
    _access(cx, op, base, index, src, mask)


@support("noinline")
def _look_up(cx: FunctionContext, table: Val, indices: Val, *, size: int) -> None:
    """Replaces each index by the lane of `table` that it names."""

    def replace(lane: Val) -> None:
        found = table.at(_element(indices, lane, size) * size).load(int_type(8 * size))
        indices.at(lane * size).store(found)

    cx.for_(0, vf.REGISTER_BYTES // size, 1, replace)


@rules.on(vf.GatherLanesOp)
def gather_lanes(cx: FunctionContext, op: vf.GatherLanesOp, src: Val, index: Val) -> Val:
    indices = _spill(cx, index & (op.result.type.lanes - 1))
    _look_up(cx, _spill(cx, src), indices, size=op.dtype.size)
    return indices.load(src.type)
