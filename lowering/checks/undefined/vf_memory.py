"""Shadow propagation for the loads and stores of registers.

These run before the op has checked its address, so they must be harmless at any.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from xdsl.dialects.builtin import i8
from xdsl.ir import Attribute

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, shadow_memory
from pypto_mlir.lowering.checks.undefined.shadow_memory import BLOCK_SHIFT, shadow_of
from pypto_mlir.lowering.checks.undefined.shadow_values import (
    IDS,
    SIZE,
    Inputs,
    Rule,
    any_of,
    apply,
    from_mask,
    governed_source,
    only_if,
    per_byte,
    per_lane,
    use_of_lanes,
)
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, RegisterMemory, support
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.instrumentation import RegisterAccess
from pypto_mlir.lowering.numerics.bitmasks import MaskWords
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.unaligned import first_lanes

ACCESSES = RuleTable[Rule]("rule in lowering/checks/undefined/vf_memory.py")
_MARGIN = 2 * SIZE
_BLOCKS = SIZE // BLOCK_BYTES


def _offset(address: Val) -> Val:
    """The offset in the core of an address. One far outside Vec memory leads into the padding."""
    clamped = (address + _MARGIN).intrinsic("umin", abi.VEC_BYTES + _MARGIN)
    return clamped + (abi.VEC_OFFSET - _MARGIN)


def _address(cx: FunctionContext, op: Any) -> Val:
    return RegisterAccess(cx, op).address()


class _ShadowMemory(RegisterMemory):
    """Lets an op's own lowering move ids in place of bytes."""

    CHECKS_WHOLE_ACCESSES = False

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs.cx)
        self.here, self.buffer = inputs.here, inputs.cx.stack(2 * SIZE + BLOCK_BYTES)

    def _fetch(self, address: Val, size: int) -> Val:
        shadow_memory.transfer(self.cx, self.buffer, _offset(address), size, stores=False)
        return self.buffer.at(_offset(address) & (BLOCK_BYTES - 1))

    def load(self, address: Val, type_: Attribute, alignment: int = 1) -> Val:
        found = self._fetch(address, size_of(type_)).load(shaped(i8, size_of(type_)))
        return origins.as_read(self.cx, found, self.here).bitcast(type_)

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        place = self._fetch(address, size_of(data.type))
        place.store(data if active is None else active.select(data, place.load(data.type)))
        shadow_memory.transfer(
            self.cx, self.buffer, _offset(address), size_of(data.type), stores=True
        )


@ACCESSES.on(vf.AccessOp)
def _same_access(inputs: Inputs) -> Val | None:
    cx, op = inputs.cx, inputs.op
    for operand in op.operands:
        if isinstance(operand.type, vf.RegType):
            cx.lowered[operand] = governed_source(inputs, operand).bitcast(
                register_type(operand.type.dtype)
            )
    cx.memory = _ShadowMemory(inputs)
    cx.lower_op(op)
    return cx.lowered[op.results[inputs.result]].view(i8) if op.results else None


@ACCESSES.on(vf.LoadMaskOp)
def _load_mask(inputs: Inputs) -> Val:
    size = inputs.op.extent.size
    flags = _ShadowMemory(inputs).load(_address(inputs.cx, inputs.op), shaped(i8, size))
    return flags.shuffle([bit * size // SIZE for bit in range(SIZE)])


@ACCESSES.on(vf.StoreMaskOp, vf.StoreMaskUnalignOp)
def _store_mask(inputs: Inputs) -> None:
    """Follows a mask's store, in which a byte is undefined only if all the lanes in it are."""
    op = inputs.op
    if isinstance(op, vf.StoreMaskOp):
        spacing = 2 if op.dist.data is vf.StoreDist.PACK else 1
    else:
        spacing = vf.dtype_of(op.base).size
    lanes = per_lane(from_mask(inputs.of(op.src), spacing), 8, wholly=True)
    _ShadowMemory(inputs).store(_address(inputs.cx, op), lanes, None)


# Squeezing


@ACCESSES.on(vf.SqueezeStoreOp)
def _squeeze_store(inputs: Inputs) -> None:
    cx, op = inputs.cx, inputs.op
    address, size = _address(cx, op), cx.state.pending_squeeze.load() - 1

    def define() -> None:
        start = _offset(address)
        shadow_memory.fill(cx, shadow_of(cx), start, start + size, cx.constant(0, i8))

    def blend() -> None:
        _ShadowMemory(inputs).store(address, inputs.of(op.src), first_lanes(cx, size, 1))

    cx.if_(inputs.shadow(op.src).eq(0), define, blend)


@ACCESSES.on(vf.TallyCountOp)
def _count(inputs: Inputs) -> None:
    origins.report(
        inputs.cx, origins.LANES_REDUCED, use_of_lanes(inputs.here, inputs.active(inputs.op.src))
    )


# Blocks and single lanes


def _spilled(cx: FunctionContext, vector: Val) -> Val:
    pointer = cx.stack(size_of(vector.type))
    pointer.store(vector)
    return pointer


def _active_bytes(cx: FunctionContext, op: Any, spacing: int) -> Val:
    if op.mask is None:
        return cx.constant(-1, IDS)
    return respace(cx.lowered[op.mask], spacing).resize(8 * spacing, signed=True).view(i8)


def _each_block(cx: FunctionContext, op: Any, visit: Callable[[Val, Val], None]) -> None:
    """Visits each block's offset in the register and its number in the core."""
    address, step = _address(cx, op), cx.lowered[op.stride].resize(64) * BLOCK_BYTES

    def visit_block(k: Val) -> None:
        visit(k * BLOCK_BYTES, _offset(address + k * step) >> BLOCK_SHIFT)

    cx.for_(0, _BLOCKS, 1, visit_block, plain=True)


@ACCESSES.on(vf.LoadBlocksOp)
def _load_blocks(inputs: Inputs) -> Val:
    cx, op, found = inputs.cx, inputs.op, inputs.cx.stack(SIZE)
    _each_block(
        cx,
        op,
        lambda at, block: found.at(at).store(shadow_memory.block_at(cx, shadow_of(cx), block)),
    )
    is_read = per_lane(_active_bytes(cx, op, 1), BLOCK_BYTES)
    is_read = is_read.shuffle([byte // BLOCK_BYTES for byte in range(SIZE)])
    return origins.as_read(cx, found.load(IDS) & is_read, inputs.here)


@ACCESSES.on(vf.StoreBlocksOp)
def _store_blocks(inputs: Inputs) -> None:
    cx, op, shadow = inputs.cx, inputs.op, shadow_of(inputs.cx)
    new = _spilled(cx, governed_source(inputs, op.src))
    active = _spilled(cx, _active_bytes(cx, op, op.mask_spacing))

    def store(at: Val, block: Val) -> None:
        old = shadow_memory.block_at(cx, shadow, block)
        chosen = active.at(at).load(old.type) < 0
        shadow_memory.set_block(cx, shadow, block, chosen.select(new.at(at).load(old.type), old))

    _each_block(cx, op, store)


def _each_element(inputs: Inputs, visit: Callable[[Val, Val, int], None]) -> None:
    """Reports undefined indices. Then, for each active lane, visits its offset in the register,
    and the offset in the core and the size of its element."""
    cx, op = inputs.cx, inputs.op
    index_size, spacing = vf.dtype_of(op.index).size, op.mask_spacing
    size, stride, scale = op.dtype.size, spacing, op.dtype.size
    if isinstance(op, vf.GatherBlocksOp):
        size, stride, scale = BLOCK_BYTES, BLOCK_BYTES, 1

    def check_indices() -> None:
        lanes = per_lane(inputs.of(op.index), index_size).shuffle(range(SIZE // spacing))
        lanes = inputs.governed(lanes, spacing).shuffle(range(SIZE // stride))
        origins.report(cx, origins.LANES_INDEX, use_of_lanes(inputs.here, lanes))

    cx.if_(any_of(cx, inputs.shadows), check_indices)
    indices, active = (
        _spilled(cx, cx.lowered[op.index]),
        _spilled(cx, _active_bytes(cx, op, spacing)),
    )

    def visit_lane(lane: Val) -> None:
        index = indices.at(lane * index_size).load(int_type(8 * index_size)).resize(64)
        offset = _offset(cx.lowered[op.base] + index * scale)
        cx.if_(active.at(lane * spacing).load(i8).ne(0), lambda: visit(lane * stride, offset, size))

    cx.for_(0, SIZE // stride, 1, visit_lane, plain=True)


@ACCESSES.on(vf.IndexedLoadOp)
def _gather(inputs: Inputs) -> Val:
    cx, shadow = inputs.cx, shadow_of(inputs.cx)
    found = _spilled(cx, cx.constant(0, IDS))

    def fetch(at: Val, offset: Val, size: int) -> None:
        def fetch_byte(byte: Val) -> None:
            found.at(at + byte).store(shadow_memory.origin_at(cx, shadow, offset + byte))

        is_suspect = shadow.at(offset >> BLOCK_SHIFT).load(i8).ne(0)
        cx.if_(cx.unlikely(is_suspect), lambda: cx.for_(0, size, 1, fetch_byte, plain=True))

    _each_element(inputs, fetch)
    return origins.as_read(cx, found.load(IDS), inputs.here)


@ACCESSES.on(vf.ScatterOp)
def _scatter(inputs: Inputs) -> None:
    cx, op, shadow = inputs.cx, inputs.op, shadow_of(inputs.cx)
    size = op.dtype.size
    new = _spilled(cx, per_byte(per_lane(inputs.of(op.src), size, wholly=True), size))

    def put(at: Val, offset: Val, size: int) -> None:
        origin = new.at(at).load(i8)
        changes = shadow.at(offset >> BLOCK_SHIFT).load(i8).ne(origin)
        cx.if_(changes, lambda: shadow_memory.fill(cx, shadow, offset, offset + size, origin))

    _each_element(inputs, put)


# The usual case, in which all is defined


def _summary(cx: FunctionContext, address: Val, size: int, *, is_aligned: bool) -> list[Val]:
    """Words that are 0 if the blocks around some bytes are defined."""
    offset = _offset(address)
    first, count = shadow_of(cx).at(offset >> BLOCK_SHIFT), max(size // BLOCK_BYTES, 1)
    words = [
        first.at(start).load(int_type(8 * min(count, abi.WORD_BYTES))).resize(64)
        for start in range(0, count, abi.WORD_BYTES)
    ]
    if not is_aligned:
        words.append(shadow_of(cx).at((offset + (size - 1)) >> BLOCK_SHIFT).load(i8).resize(64))
    return words


def _bytes_reached(op: vf.RegisterOp) -> int:
    return op.extent.size if isinstance(op, vf.ContiguousOp) else SIZE


def _surroundings(cx: FunctionContext, op: vf.RegisterOp) -> list[Val]:
    """Words that are 0 if the op cannot touch an undefined byte of memory."""
    if isinstance(op, vf.IndexedOp):
        return [cx.constant(1)]
    if not isinstance(op, vf.AddressingOp):
        return []
    if isinstance(op, vf.LoadBlocksOp | vf.StoreBlocksOp):
        return [_any_strided(cx, _address(cx, op), cx.lowered[op.stride].resize(64))]
    is_aligned = not isinstance(op, vf.LoadUnalignOp | vf.StoreUnalignOp | vf.SqueezeStoreOp)
    return _summary(cx, _address(cx, op), _bytes_reached(op), is_aligned=is_aligned)


@support("alwaysinline")
def _any_strided(cx: FunctionContext, address: Val, stride: Val) -> Val:
    blocks = (_offset(address + stride * (k * BLOCK_BYTES)) >> BLOCK_SHIFT for k in range(_BLOCKS))
    return any_of(cx, [shadow_of(cx).at(block).load(i8).resize(64) for block in blocks]).resize(64)


def follow(cx: FunctionContext, op: vf.RegisterOp, shadows: Sequence[Val]) -> list[Val]:
    """Does to the shadow what the op is about to do to memory, and gives the results' shadows."""
    rule = ACCESSES[type(op)]
    if isinstance(op, vf.AddressingOp):
        here = origins.reader(cx, op, op.operands[0]) if op.results else findings.place(cx, op=op)
    else:
        here = findings.place(cx, op=op, name="vf.histograms")
    needed = any_of(cx, [*shadows, *_surroundings(cx, op)])

    if isinstance(op, vf.SqueezeStoreOp):
        needed &= cx.state.pending_squeeze.load() > 1

    def work(index: int = 0) -> Val:
        return apply(cx, op, rule, shadows, here, index)

    if isinstance(op, vf.StoreAlignOp | vf.StorePairOp) and _bytes_reached(op) >= BLOCK_BYTES:
        cx.if_(needed, lambda: _store_whole(cx, op, shadows, work))
        return []
    indices = range(max(len(op.results), 1))
    return [only_if(cx, needed, partial(work, index)) for index in indices][: len(op.results)]


def _store_whole(
    cx: FunctionContext, op: vf.AccessOp, shadows: Sequence[Val], work: Callable[[], Val]
) -> None:
    """Follows a store of whole blocks. Memory starts undefined, so first stores must be quick."""
    is_plain = ~any_of(cx, shadows)
    if op.predicate is not None:
        is_plain &= MaskWords.of(respace(cx.lowered[op.predicate], op.mask_spacing)).all()

    def define() -> None:
        first = shadow_of(cx).at(_offset(_address(cx, op)) >> BLOCK_SHIFT)
        first.store(cx.constant(0, shaped(i8, _bytes_reached(op) // BLOCK_BYTES)))

    def blend() -> None:
        work()

    cx.if_(cx.unlikely(~is_plain), blend, define)
