"""Compacting lanes, and the chain that appends them to memory."""

from collections.abc import Callable

from xdsl.dialects.builtin import i1, i8, i64

from pypto_mlir.dialects import vf
from pypto_mlir.lowering.emit.builder import Val, int_type, shaped
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.emit.types import Tile
from pypto_mlir.lowering.numerics.bitmasks import WORD_LANES, MaskWords, each_set_bit
from pypto_mlir.lowering.vf.mask import respace
from pypto_mlir.lowering.vf.memory import fits, start_of, store_lanes
from pypto_mlir.lowering.vf.unaligned import first_lanes

_CHUNK_BYTES = 64
"""The bytes that one compress instruction takes."""


def _store_first(cx: FunctionContext, pointer: Val, values: Val, count: Val) -> None:
    """Stores the first `count` lanes. A blend would have to wait for what the last store wrote."""
    assert values.lanes
    bits = cx.intrinsic("x86.bmi.bzhi.64", [cx.constant(-1), count], i64)
    active = bits.resize(values.lanes).bitcast(shaped(i1, values.lanes))
    pointer.masked_store(values, active)


@support("alwaysinline")
def _compress_chunks(cx: FunctionContext, out: Val, src: Val, *words: Val, unit: int) -> None:
    mask = MaskWords(words, vf.REGISTER_BYTES // unit)
    end, per_chunk = cx.constant(0), _CHUNK_BYTES // unit
    for start in range(0, mask.lanes, per_chunk):
        chunk, chosen = (
            src.shuffle(range(start, start + per_chunk)),
            mask.booleans(start, per_chunk),
        )
        packed = cx.intrinsic("experimental.vector.compress", [chunk, chosen, chunk], chunk.type)
        count = chosen.bitcast(int_type(per_chunk)).resize(64).intrinsic("ctpop")
        _store_first(cx, out.at(end), packed, count)
        end += count * unit


@support("noinline")
def _compress_lanes(cx: FunctionContext, out: Val, lanes: Val, *words: Val, unit: int) -> None:
    def keep_word(source: Val, word: Val, end: Val) -> Val:
        def keep(lane: Val, end: Val) -> list[Val]:
            end.store(source.at(lane * unit).load(int_type(8 * unit)))
            return [end.at(unit)]

        return each_set_bit(cx, word, keep, [end])[0]

    for number, word in enumerate(words):
        out = keep_word(lanes.at(number * WORD_LANES * unit), word, out)


def _compress(cx: FunctionContext, out: Val, src: Val, mask: MaskWords) -> None:
    """Writes the active lanes, and nothing after them."""
    unit = vf.REGISTER_BYTES // mask.lanes
    if cx.target.compresses_bytes or (cx.target.has_wide_vectors and unit == 4):
        _compress_chunks(cx, out, src.bits(), *mask.words, unit=unit)
    else:
        lanes = cx.stack(vf.REGISTER_BYTES)
        lanes.store(src)
        _compress_lanes(cx, out, lanes, *mask.words, unit=unit)


def squeezed(cx: FunctionContext, src: Val, mask: MaskWords) -> Val:
    out = cx.stack(vf.REGISTER_BYTES)
    cx.clear(out, vf.REGISTER_BYTES)
    _compress(cx, out, src, mask)
    return out.load(src.type)


@rules.on(vf.SqueezeOp)
def _squeeze(cx: FunctionContext, op: vf.SqueezeOp, src: Val, mask: Val | None) -> Val:
    unit = op.mask_spacing
    words = None if mask is None else MaskWords.of(respace(mask, unit))
    if op.mode.data is vf.SqueezeMode.STORE_REG:
        size = words.active_count() * unit if words else vf.REGISTER_BYTES
        cx.state.pending_squeeze.store(size + 1)
    return squeezed(cx, src, words) if words else src


def _append(
    cx: FunctionContext, base: Tile | Val, size: Val, write: Callable[[Val], object]
) -> None:
    """Has `write` store `size` bytes at the address that AR gives, and advances AR."""
    offset = cx.state.squeezed_bytes.load()
    write(start_of(base) + offset)
    cx.state.assign(pending_squeeze=0, squeezed_bytes=offset + size)


def _store_bytes(cx: FunctionContext, address: Val, src: Val, size: Val) -> None:
    store_lanes(cx, address, src.view(i8), first_lanes(cx, size, 1), src.width // 8)


@rules.on(vf.SqueezeStoreOp)
def _squeeze_store(cx: FunctionContext, op: vf.SqueezeStoreOp, base: Tile | Val, src: Val) -> None:
    size = cx.state.pending_squeeze.load() - 1
    cx.require(
        size >= 0,
        "this squeeze store has nothing pending: each one needs a vf.squeeze in mode "
        "STORE_REG of its own before it",
    )
    _append(cx, base, size, lambda address: _store_bytes(cx, address, src, size))


@rules.on(vf.CompressStoreOp)
def _compress_store(
    cx: FunctionContext, op: vf.CompressStoreOp, base: Tile | Val, src: Val, mask: Val
) -> None:
    unit = op.mask_spacing
    words = MaskWords.of(respace(mask, unit))
    size = words.active_count() * unit

    def write(address: Val) -> None:
        cx.if_(
            fits(address, vf.REGISTER_BYTES, unit),
            lambda: cx.if_(words.any(), lambda: _compress(cx, cx.vec(address), src, words)),
            lambda: _store_bytes(cx, address, squeezed(cx, src, words), size),
        )

    _append(cx, base, size, write)
