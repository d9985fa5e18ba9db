"""Shadow propagation for the loads and stores of registers.

These run before the op has checked its address, so they must be harmless at any.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, NamedTuple

from xdsl.dialects.builtin import i1, i8, i32
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.pl import BLOCK_BYTES
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, problems, shadow_memory
from pypto_mlir.lowering.checks.undefined.origins import Sink
from pypto_mlir.lowering.checks.undefined.shadow_memory import (
    BLOCK_SHIFT,
    IDLE_OFFSET,
    NEVER_WRITTEN,
    any_set,
    shadow_of,
)
from pypto_mlir.lowering.checks.undefined.shadow_values import (
    IDS,
    SIZE,
    Inputs,
    Rule,
    any_of,
    apply,
    from_mask,
    governed_source,
    per_lane,
    use_of_lanes,
)
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, shaped, size_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.emit.types import register_type
from pypto_mlir.lowering.instrumentation import RegisterAccess
from pypto_mlir.lowering.numerics import bitmasks
from pypto_mlir.lowering.numerics.bitmasks import MaskWords
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import FaultlessMemory
from pypto_mlir.lowering.vf.unaligned import first_lanes
from pypto_mlir.passes.checks.quirks import counts_narrower_lanes

ACCESSES = RuleTable[Rule]("rule in lowering/checks/undefined/vf_memory.py")
_MARGIN = 2 * SIZE
_BLOCKS = SIZE // BLOCK_BYTES
_FAR_INDEX = 1 << 24
"""An index outside Vec memory, which does not wrap in 32 bits when it is scaled."""
_UNROLL = 4


def _offset(address: Val) -> Val:
    """The offset in the core of an address. One far outside Vec memory leads into the padding."""
    clamped = (address + _MARGIN).intrinsic("umin", abi.VEC_BYTES + _MARGIN)
    return clamped + (abi.VEC_OFFSET - _MARGIN)


def _address(cx: FunctionContext, op: Any) -> Val:
    return RegisterAccess(cx, op).address()


class _Skips(NamedTuple):
    """How a masked store takes the blame for the never-written bytes that it passes over."""

    end: Operand
    """The end of its tile. The bytes beyond are not its business."""
    stored: Operand = 0
    steering: Operand = 0
    """The problems of `problems.wrong_mask_width`, or 0 if the mask has the right width."""

    @staticmethod
    def of(cx: FunctionContext, op: vf.StoreAlignOp | vf.StoreUnalignOp) -> "_Skips":
        base, end = op.base, 0
        while isinstance(base.owner, vf.OffsetOp):
            base = base.owner.base
        if isinstance(base.type, pl.TileType):
            end = cx.lowered[base].address + base.type.data.footprint
        if not isinstance(op, vf.StoreAlignOp) or not (spacing := _foreign_spacing(op)):
            return _Skips(end)
        cause = problems.wrong_mask_width(op, spacing)
        numbers = origins.problem_numbers(cx, cause.stored, cause.steering)
        return _Skips(end if isinstance(end, Val) else abi.VEC_BYTES, *numbers)

    def marked(self, cx: FunctionContext, here: Val, address: Val, ids: Val, writes: Val) -> Val:
        """The ids that the store leaves. One that `writes` nothing is no more to blame than any."""
        assert ids.lanes
        is_skipped = ids.eq(NEVER_WRITTEN) & bitmasks.first_lanes(self.end - address, ids.lanes, 8)
        (origin,) = cx.if_(
            writes & any_set(is_skipped),
            lambda: [origins.skipped(cx, here, self.stored, self.steering)],
            lambda: [cx.constant(NEVER_WRITTEN, i8)],
        )
        return is_skipped.select(ids.like(origin), ids)


def _foreign_spacing(op: vf.StoreAlignOp) -> int | None:
    """The bytes of the lanes that a store's mask was made for, if that makes it skip some."""
    if op.mask is None or not isinstance(cast := op.mask.owner, vf.RespaceOp):
        return None
    spacing = vf.stored_spacing(cast.src)
    is_foreign = spacing > op.mask_spacing or counts_narrower_lanes(cast.src, op.mask_spacing)
    return spacing if is_foreign else None


class _ShadowMemory(FaultlessMemory):
    """Lets an op's own lowering move ids in place of bytes."""

    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs.cx)
        self.here, self.buffer = inputs.here, inputs.cx.stack(2 * SIZE + BLOCK_BYTES)
        self.skips = _Skips(*inputs.facts) if inputs.facts else None

    def _fetch(self, address: Val, size: int) -> Val:
        shadow_memory.transfer(self.cx, self.buffer, _offset(address), size, stores=False)
        return self.buffer.at(_offset(address) & (BLOCK_BYTES - 1))

    def load(self, address: Val, type_: Attribute, alignment: int = 1) -> Val:
        found = self._fetch(address, size_of(type_)).load(shaped(i8, size_of(type_)))
        return origins.as_read(self.cx, found, self.here).bitcast(type_)

    def store(self, address: Val, data: Val, active: Val | None) -> None:
        place = self._fetch(address, size_of(data.type))
        if active is not None:
            data = active.select(data, place.load(data.type)).view(i8)
        if active is not None and self.skips:
            data = self.skips.marked(self.cx, self.here, address, data, any_set(active))
        place.store(data)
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
    use = use_of_lanes(inputs.here, inputs.active(inputs.op.src))
    origins.report(inputs.cx, problems.LANES_COUNTED, Sink.HISTOGRAM, use)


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


class _Elements:
    """The elements of a gather or a scatter. Making this reports undefined indices.

    An inactive lane is given an element of its own in the padding, so that loops need not test it.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.cx, op = cx, op = inputs.cx, inputs.op
        index_size, spacing = vf.dtype_of(op.index).size, op.mask_spacing
        self.size, self.stride, scale = op.dtype.size, spacing, op.dtype.size
        if isinstance(op, vf.GatherBlocksOp):
            self.size, self.stride, scale = BLOCK_BYTES, BLOCK_BYTES, 1
        self.count = count = SIZE // self.stride

        def check_indices() -> None:
            lanes = per_lane(inputs.of(op.index), index_size).shuffle(range(SIZE // spacing))
            lanes = inputs.governed(lanes, spacing).shuffle(range(count))
            use = use_of_lanes(inputs.facts[0], lanes)
            origins.report(cx, problems.LANES_INDEX, Sink.INDEX, use)

        cx.if_(cx.unlikely(any_of(cx, inputs.shadows)), check_indices)
        indices = cx.lowered[op.index].shuffle(range(count))
        if indices.width > 16:
            indices = indices.intrinsic("umin", _FAR_INDEX)
        base = cx.lowered[op.base].clamp(-_FAR_INDEX, _FAR_INDEX).resize(32)
        offsets = _offset(indices.resize(32) * scale + base)
        if op.mask is not None:
            idle = cx.table([IDLE_OFFSET + lane * self.size for lane in range(count)], 32)
            active = respace(cx.lowered[op.mask], spacing).shuffle(range(count))
            offsets = active.select(offsets, idle)
        self.offsets = _spilled(cx, offsets)

    def offset(self, lane: Val) -> Val:
        """The offset in the core of a lane's element."""
        return self.offsets.at(lane * 4).load(i32).resize(64)

    def each(self, visit: Callable[[Val, Val], None]) -> None:
        """Visits each lane and its offset."""
        self.cx.for_(0, self.count, 1, lambda lane: visit(lane, self.offset(lane)), plain=True)

    def any(self, test: Callable[[Val, Val], Val]) -> Val:
        """Whether a function of a lane and its offset gives a byte other than 0. It is hot."""

        def test_some(first: Val, seen: Val) -> list[Val]:
            lanes = [first + lane for lane in range(_UNROLL)]
            return [reduce(operator.or_, (test(lane, self.offset(lane)) for lane in lanes), seen)]

        zero = self.cx.constant(0, i8)
        return self.cx.for_(0, self.count, _UNROLL, test_some, [zero], plain=True)[0].ne(0)


def _summary_at(shadow: Val, offset: Val) -> Val:
    return shadow.at(offset >> BLOCK_SHIFT).load(i8)


@ACCESSES.on(vf.IndexedLoadOp)
def _gather(inputs: Inputs) -> Val:
    cx, shadow, elements = inputs.cx, shadow_of(inputs.cx), _Elements(inputs)
    found = cx.stack(SIZE)

    def fetch(lane: Val, offset: Val) -> None:
        def fetch_byte(byte: Val) -> None:
            origin = shadow_memory.origin_at(cx, shadow, offset + byte)
            found.at(lane * elements.stride + byte).store(origin)

        is_suspect = _summary_at(shadow, offset).ne(0)
        cx.if_(is_suspect, lambda: cx.for_(0, elements.size, 1, fetch_byte, plain=True))

    def fetch_all() -> list[Val]:
        found.store(cx.constant(0, IDS))
        elements.each(fetch)
        return [origins.as_read(cx, found.load(IDS), inputs.here)]

    is_suspect = elements.any(lambda _, offset: _summary_at(shadow, offset))
    return cx.if_(cx.unlikely(is_suspect), fetch_all, lambda: [cx.constant(0, IDS)])[0]


@ACCESSES.on(vf.ScatterOp)
def _scatter(inputs: Inputs) -> None:
    """Finds the lanes that share an element by scattering their numbers, and gathering them."""
    cx, op, shadow, elements = inputs.cx, inputs.op, shadow_of(inputs.cx), _Elements(inputs)
    size, stride = elements.size, elements.stride
    ids = per_lane(inputs.of(op.src), size, wholly=True).shuffle(
        range(0, SIZE // size, stride // size)
    )
    if op.mask is not None:
        ids = respace(cx.lowered[op.mask], stride).select(ids, 0)
    ids, numbers = _spilled(cx, ids), shadow_memory.shared_shadow(cx).buffer.cells

    def winner(offset: Val) -> Val:
        return numbers.at(offset >> (size.bit_length() - 1))

    def claim(lane: Val, offset: Val) -> Val:
        winner(offset).store(lane.resize(8))
        return _summary_at(shadow, offset) ^ ids.at(lane).load(i8)

    def find_conflicts() -> None:
        values = _spilled(cx, cx.lowered[op.src])
        origin = origins.blame(cx, problems.SCATTERED, inputs.here)

        def compare(lane: Val, offset: Val) -> None:
            last = winner(offset).load(i8).resize(64)
            own, kept = (values.at(k * stride).load(int_type(8 * size)) for k in (lane, last))
            ids.at(last).store(own.ne(kept).select(origin, ids.at(last).load(i8)))

        def is_excused(lane: Val, offset: Val) -> Val:
            last = winner(offset).load(i8).resize(64)
            return (last.ne(lane) & ids.at(last).load(i8).ne(origin)).resize(8)

        elements.each(compare)
        cx.if_(elements.any(is_excused), lambda: findings.note_dependence(cx, Dependence.VALUES))

    def put(lane: Val, offset: Val) -> None:
        shadow_memory.set_element(cx, shadow, offset, size, ids.at(lane).load(i8))

    def put_all() -> None:
        elements.each(put)
        elements.each(lambda _, offset: shadow_memory.settle(cx, shadow, offset))

    changes = elements.any(claim)
    shares = elements.any(lambda lane, offset: winner(offset).load(i8) ^ lane.resize(8))
    cx.if_(cx.unlikely(shares), find_conflicts)
    cx.if_(changes | shares, put_all)


# The usual case, in which all is defined


@support("alwaysinline")
def _summary(cx: FunctionContext, address: Val, *, size: int, is_aligned: bool) -> Val:
    """A word that is 0 if the blocks around some bytes are defined."""
    offset = _offset(address)
    first, count = shadow_of(cx).at(offset >> BLOCK_SHIFT), max(size // BLOCK_BYTES, 1)
    words = [
        first.at(start).load(int_type(8 * min(count, abi.WORD_BYTES))).resize(64)
        for start in range(0, count, abi.WORD_BYTES)
    ]
    if not is_aligned:
        words.append(_summary_at(shadow_of(cx), offset + (size - 1)).resize(64))
    return reduce(operator.or_, words)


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
    return [_summary(cx, _address(cx, op), size=_bytes_reached(op), is_aligned=is_aligned)]


@support("alwaysinline")
def _any_strided(cx: FunctionContext, address: Val, stride: Val) -> Val:
    def look(k: Val, seen: Val) -> list[Val]:
        offset = _offset(address + stride * (k * BLOCK_BYTES))
        return [seen | _summary_at(shadow_of(cx), offset)]

    return cx.for_(0, _BLOCKS, 1, look, [cx.constant(0, i8)])[0].resize(64)


def _place(cx: FunctionContext, op: vf.RegisterOp) -> Val:
    if not isinstance(op, vf.AddressingOp):
        return origins.user(cx, op, name="vf.histograms")
    if op.results:
        return origins.reader(cx, op, op.operands[0])
    if isinstance(op, vf.StoreAlignOp | vf.StoreUnalignOp):
        note = f"{op.source_name} skipped those bytes here, since it has their lanes switched off"
        advice = "have the store that is noted below cover those lanes, or "
        if not (isinstance(op, vf.StoreAlignOp) and _foreign_spacing(op)):
            return findings.place(cx, op.base, op=op, note=note, advice=advice)
    return findings.place(cx, op.operands[0], op=op)


def _facts(cx: FunctionContext, op: vf.RegisterOp) -> Sequence[Operand]:
    if isinstance(op, vf.IndexedOp):
        return [origins.user(cx, op, op.operands[0])]
    if isinstance(op, vf.StoreUnalignOp) or (isinstance(op, vf.StoreAlignOp) and op.mask):
        return _Skips.of(cx, op)
    return []


def follow(cx: FunctionContext, op: vf.RegisterOp, shadows: Sequence[Val]) -> list[Val]:
    """Does to the shadow what the op is about to do to memory, and gives the results' shadows."""
    rule, here = ACCESSES[type(op)], _place(cx, op)

    def work() -> list[Val]:
        indices, facts = range(max(len(op.results), 1)), _facts(cx, op)
        return [apply(cx, op, rule, shadows, here, i, facts) for i in indices][: len(op.results)]

    if isinstance(op, vf.StoreAlignOp | vf.StorePairOp) and _bytes_reached(op) >= BLOCK_BYTES:
        needed = _store_whole(cx, op, shadows)
    else:
        needed = any_of(cx, [*shadows, *_surroundings(cx, op)])
    if isinstance(op, vf.SqueezeStoreOp):
        needed &= cx.state.pending_squeeze.load() > 1
    defined = (lambda: [cx.constant(0)] * len(op.results)) if op.results else None
    return [*cx.if_(cx.unlikely(needed), work, defined)]


def _store_whole(cx: FunctionContext, op: vf.AccessOp, shadows: Sequence[Val]) -> Val:
    """Follows a store of whole blocks, or else gives true.

    Memory starts undefined, so first stores must be quick.
    """
    is_whole = cx.constant(1, i1)
    if op.predicate is not None:
        is_whole = MaskWords.of(respace(cx.lowered[op.predicate], op.mask_spacing)).all()
    has_garbage = any_of(cx, shadows)
    return _define_blocks(cx, _address(cx, op), has_garbage, is_whole, size=_bytes_reached(op))


@support("alwaysinline")
def _define_blocks(
    cx: FunctionContext, address: Val, has_garbage: Val, is_whole: Val, *, size: int
) -> Val:
    first = shadow_of(cx).at(_offset(address) >> BLOCK_SHIFT)
    summary = first.load(int_type(8 * size // BLOCK_BYTES))
    is_plain = is_whole & ~has_garbage
    cx.if_(is_plain & summary.ne(0), lambda: first.store(summary.like(0)))
    return has_garbage | (~is_whole & summary.ne(0))
