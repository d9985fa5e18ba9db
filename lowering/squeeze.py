"""Compacting lanes, and the chain that appends them to memory."""

from xdsl.dialects.builtin import i8

from pypto_mlir.dialects import vf
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.context import FunctionContext, rules, support
from pypto_mlir.lowering.emitter import Val, int_type
from pypto_mlir.lowering.mask import respace
from pypto_mlir.lowering.memory import start_of, store_lanes
from pypto_mlir.lowering.unaligned import first_lanes
from pypto_mlir.lowering.values import Tile

_CHUNK_BYTES = 64
"""What one compress instruction takes."""


def _count(active: Val) -> Val:
    return active.bitcast(int_type(active.lanes or 0)).intrinsic("ctpop").resize(64)


@support("alwaysinline")
def _compress_chunks(cx: FunctionContext, out: Val, src: Val, active: Val, *, unit: int) -> None:
    end, per_chunk = cx.constant(0), _CHUNK_BYTES // unit
    for start in range(0, vf.REGISTER_BYTES // unit, per_chunk):
        chunk, chosen = (v.shuffle(range(start, start + per_chunk)) for v in (src, active))
        packed = cx.intrinsic("experimental.vector.compress", [chunk, chosen, chunk], chunk.type)
        out.at(end).store(packed)
        end += _count(chosen) * unit


@support("noinline")
def _compress_lanes(cx: FunctionContext, out: Val, src: Val, active: Val, *, unit: int) -> None:
    """Writes every lane and steps past the active ones, so that no branch depends on the mask."""
    flags = cx.stack(vf.REGISTER_BYTES)
    flags.store(active.resize(8))
    out.store(src)

    def keep(lane: Val, end: Val) -> list[Val]:
        out.at(end).store(out.at(lane * unit).load(src.element))
        return [end + flags.at(lane).load(i8).resize(64) * unit]

    cx.loop(0, vf.REGISTER_BYTES // unit, 1, keep, [cx.constant(0)])


@rules.on(vf.SqueezeOp)
def _squeeze(cx: FunctionContext, op: vf.SqueezeOp, src: Val, mask: Val | None) -> Val:
    unit = op.mask_spacing
    kept, count = src, cx.constant(vf.REGISTER_BYTES // unit)
    if mask is not None:
        active, out = respace(mask, unit), cx.stack(vf.REGISTER_BYTES)
        compress = _compress_chunks if cx.target.compresses_bytes else _compress_lanes
        compress(cx, out, src.bits(), active, unit=unit)
        count = _count(active)
        kept = first_lanes(cx, count, unit).select(out.load(src.type), 0)
    if op.mode.data is vf.SqueezeMode.STORE_REG:
        cx.field(abi.Core.PENDING_SQUEEZE).store(count * unit + 1)
    return kept


@rules.on(vf.SqueezeStoreOp)
def _squeeze_store(cx: FunctionContext, op: vf.SqueezeStoreOp, base: Tile | Val, src: Val) -> None:
    pending, written = cx.field(abi.Core.PENDING_SQUEEZE), cx.field(abi.Core.SQUEEZED_BYTES)
    size, offset = pending.load() - 1, written.load()
    cx.require(
        size >= 0,
        "this squeeze store has nothing pending: each one needs a vf.squeeze in mode STORE_REG "
        "of its own before it",
    )
    address, alignment = start_of(base) + offset, vf.dtype_of(op.src).size
    store_lanes(cx, address, src.view(i8), first_lanes(cx, size, 1), alignment)
    pending.store(0)
    written.store(offset + size)
