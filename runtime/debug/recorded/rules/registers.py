"""The dependence rules of the ops that compute on registers and masks."""

from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.runtime.debug.recorded.events import Event
from pypto_mlir.runtime.debug.recorded.ports import ValuePort, port_of
from pypto_mlir.runtime.debug.recorded.rules.base import (
    ONLY,
    RULES,
    Answer,
    Note,
    Role,
    Source,
    chief_of_reduction,
    values_of,
)
from pypto_mlir.runtime.debug.values import Array

BYTES = vf.REGISTER_BYTES


def _size(value: SSAValue) -> int:
    """The bytes of the register that one element of a register or a mask goes with."""
    return value.type.dtype.size if isinstance(value.type, vf.RegType) else 1


def regrouped(at: Array, size: int, other_size: int) -> Array:
    """The units of `other_size` bytes that overlap some units of `size`."""
    if size <= other_size:
        return at * size // other_size
    return (at[:, None] * (size // other_size) + np.arange(size // other_size)).reshape(-1)


def is_active(event: Event, mask: SSAValue | None, bits: Array) -> Array:
    return np.ones(len(bits), bool) if mask is None else values_of(port_of(event, mask), bits)


def governed(event: Event, mask: SSAValue | None, bits: Array, note: Note = Note.ZEROED) -> Answer:
    """The bits of a mask that decide some lanes."""
    if mask is not None:
        active, port = is_active(event, mask, bits), port_of(event, mask)
        yield Source(port, bits[active], Role.STEERS)
        if not active.all():
            yield from (note, Source(port, bits[~active], Role.BLOCKS))


def _lanes(event: Event, value: SSAValue, lanes: Array, spacing: int = 1) -> Source:
    """Some lanes of a register, of a mask with that spacing, or of a scalar that fills one."""
    if isinstance(value.type, vf.MaskType):
        return Source(port_of(event, value), lanes * spacing)
    is_register = isinstance(value.type, vf.RegType)
    return Source(port_of(event, value), lanes if is_register else ONLY[: len(lanes)])


def _picked(event: Event, lanes: Array, bits: Array, *sources: SSAValue) -> Answer:
    """Those lanes of the sources whose bits of the op's mask are set."""
    mask, spacing = event.op.predicate, event.op.mask_spacing
    active = is_active(event, mask, bits)
    yield from (_lanes(event, source, lanes[active], spacing) for source in sources)
    yield from governed(event, mask, bits)


def _fillers(is_result: Array) -> Answer:
    if not is_result.all():
        yield Note.FILLER


@RULES.on(vf.LanewiseOp)
def _lanewise(event: Event, out: ValuePort, at: Array) -> Answer:
    op, lanes = event.op, at
    bits = at * op.mask_spacing
    if isinstance(op, vf.FullOp):
        lanes = np.full(len(at), 0 if op.pos.data is vf.DuplicatePos.LOWEST else out.shape[0] - 1)
    if op.old is None:
        yield from _picked(event, lanes, bits, *op.sources)
        return
    active = is_active(event, op.predicate, bits)
    yield from (_lanes(event, source, lanes[active]) for source in op.sources)
    yield _lanes(event, op.old, at[~active])
    yield from governed(event, op.predicate, bits, Note.KEPT)


@RULES.on(vf.CompareOp, vf.MullOp, vf.CarryOp)
def _lane_by_lane(event: Event, out: ValuePort, at: Array) -> Answer:
    op, spacing = event.op, event.op.mask_spacing
    lanes = at * _size(out.value) // spacing
    sources = [op.lhs, op.rhs, *([op.carry_in] if isinstance(op, vf.CarryOp) else [])]
    return _picked(event, lanes, lanes * spacing, *sources)


@RULES.on(vf.SelectOp)
def _select(event: Event, out: ValuePort, at: Array) -> Answer:
    op, bits = event.op, at * event.op.mask_spacing
    is_first = is_active(event, op.condition, bits)
    yield from (_lanes(event, op.lhs, at[is_first]), _lanes(event, op.rhs, at[~is_first]))
    yield Source(port_of(event, op.condition), bits)


@RULES.on(vf.ExpSubOp)
def _exp_sub(event: Event, out: ValuePort, at: Array) -> Answer:
    op, ratio = event.op, _size(out.value) // event.op.mask_spacing
    lanes = at * ratio + int(ratio > 1 and op.layout.data is vf.CastLayout.ONE)
    return _picked(event, lanes, lanes * op.mask_spacing, op.lhs, op.rhs)


@RULES.on(vf.ConvertingOp)
def _convert(event: Event, out: ValuePort, at: Array) -> Answer:
    """A register of 4-bit values has a lane for each byte here."""
    op, size = event.op, event.op.mask_spacing
    if op.dtype.width <= op.target.width:
        lanes = deciders = (at // 2 if op.dtype.width == 4 else at) * op.ratio + op.position
    else:
        yield from _fillers(is_result := at % op.ratio == op.position)
        lanes = deciders = at[is_result] // op.ratio
        if op.target.width == 4:
            lanes, deciders = regrouped(lanes, 2, 1), np.repeat(2 * lanes, 2)
    sources = (value for value in op.operands if value is not op.mask)
    yield from _picked(event, lanes, deciders * size, *sources)


@RULES.on(vf.BitCastOp, vf.MaskCastOp)
def _same_bytes(event: Event, out: ValuePort, at: Array) -> Answer:
    src = event.op.src
    yield Source(port_of(event, src), regrouped(at, _size(out.value), _size(src)))


# Moving lanes about


@RULES.on(vf.WeaveOp, vf.MaskWeaveOp)
def _weave(event: Event, out: ValuePort, at: Array) -> Answer:
    op = event.op
    group = op.width.data // 8 if isinstance(op, vf.MaskWeaveOp) else 1
    count = out.shape[0] // group
    place = at // group + (count if out.value is op.second else 0)
    if isinstance(op, vf.InterleaveOp | vf.MaskInterleaveOp):
        side, lane = place % 2, place // 2
    else:
        side, lane = np.divmod(place % count * 2 + place // count, count)
    for number, source in enumerate((op.lhs, op.rhs)):
        yield Source(port_of(event, source), (lane * group + at % group)[side == number])


def _half(op: Any, count: int) -> int:
    return 0 if op.part.data is vf.PackPart.LOWER else count // 2


@RULES.on(vf.PackOp, vf.MaskPackOp)
def _pack(event: Event, out: ValuePort, at: Array) -> Answer:
    op, count = event.op, out.shape[0]
    place = at - _half(op, count)
    yield from _fillers(is_result := (place >= 0) & (place < count // 2))
    step = 2 if isinstance(op, vf.MaskPackOp) else 1
    yield Source(port_of(event, op.src), place[is_result] * step)


@RULES.on(vf.UnpackOp, vf.MaskUnpackOp)
def _unpack(event: Event, out: ValuePort, at: Array) -> Answer:
    op, src = event.op, port_of(event, event.op.src)
    if isinstance(op, vf.MaskUnpackOp):
        yield from _fillers(at % 2 == 0)
        at = at[at % 2 == 0] // 2
    yield Source(src, at + _half(op, src.shape[0]))


@RULES.on(vf.GatherLanesOp)
def _gather_lanes(event: Event, out: ValuePort, at: Array) -> Answer:
    index = port_of(event, event.op.index)
    lanes = values_of(index, at).astype(np.int64) & (out.shape[0] - 1)
    yield from (Source(port_of(event, event.op.src), lanes), Source(index, at))


@RULES.on(vf.UnsqueezeOp)
def _unsqueeze(event: Event, out: ValuePort, at: Array) -> Answer:
    bits = np.arange(at.max()) * event.op.mask_spacing
    yield Source(port_of(event, event.op.src), bits, Role.COMBINED)


@RULES.on(vf.ArangeOp, vf.MaskSourceOp, vf.GetMaskSprOp)
def _from_scalars(event: Event, out: ValuePort, at: Array) -> Answer:
    return (Source(port_of(event, value), ONLY) for value in event.op.operands)


# Masks


@RULES.on(vf.MaskLogicOp)
def _mask_logic(event: Event, out: ValuePort, at: Array) -> Answer:
    return (Source(port_of(event, value), at) for value in event.op.operands)


@RULES.on(vf.MaskGenWithRegTensorOp)
def _mask_from_bits(event: Event, out: ValuePort, at: Array) -> Answer:
    op = event.op
    bits = op.offset.data * (BYTES // op.dtype.size) + at // op.dtype.size
    yield _lanes(event, op.src, bits // op.dtype.width)


# Reductions


def _combined(event: Event, lanes: Array, is_single: bool) -> Answer:
    """The active ones of some lanes of `src`."""
    op, src = event.op, port_of(event, event.op.src)
    active = lanes[is_active(event, op.mask, bits := lanes * op.mask_spacing)]
    chief = None
    if is_single and isinstance(op, vf.CrossLaneOp):
        is_max, is_min = isinstance(op, vf.ReduceMaxOp), isinstance(op, vf.ReduceMinOp)
        chief = chief_of_reduction(src, active, is_max=is_max, is_min=is_min)
    yield Source(src, active, Role.COMBINED, chief)
    if op.mask is not None:
        if len(lanes) and not len(active):
            yield Note.NO_LANES
        yield Source(port_of(event, op.mask), bits, Role.STEERS if len(active) else Role.BLOCKS)


@RULES.on(vf.CrossLaneOp)
def _reduce(event: Event, out: ValuePort, at: Array) -> Answer:
    op, count = event.op, BYTES // event.op.mask_spacing
    if isinstance(op, vf.PairReduceSumOp):
        length = 2
    else:
        length = count if op.datablock is None else pl.BLOCK_BYTES // op.mask_spacing
    has_lane_number = length == count and not isinstance(op, vf.ReduceSumOp)
    runs = at // 2 if has_lane_number else at
    yield from _fillers(is_result := runs < count // length)
    yield from _combined(event, regrouped(np.unique(runs[is_result]), length, 1), len(at) == 1)


@RULES.on(vf.HistogramsOp)
def _histogram(event: Event, out: ValuePort, at: Array) -> Answer:
    yield _lanes(event, event.op.acc, at)
    yield from _combined(event, np.arange(BYTES), False)
