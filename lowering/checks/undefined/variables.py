"""Undefined data in structs, arrays and SSBUF, and array elements that nothing has written."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects.builtin import i1, i8

from pypto_mlir.dialects import check, pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.findings import place, report
from pypto_mlir.lowering.checks.undefined import origins
from pypto_mlir.lowering.checks.undefined.shadow_memory import NEVER_WRITTEN, Shadow, set_bytes
from pypto_mlir.lowering.checks.undefined.shadow_values import scalar_origin
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules, support
from pypto_mlir.lowering.pl import structs
from pypto_mlir.lowering.pl.arrays import item_origin, written_flag

_NEVER_WRITTEN = Problem(
    "undefined",
    "element {0} of the array {here.tile} is read before this core has written it",
    "write it first; an array starts undefined each time that its pl.array runs",
)


@rules.on(check.ItemWrittenOp)
def _written(cx: FunctionContext, op: check.ItemWrittenOp, _: Val, index: Val) -> None:
    written_flag(cx, op.array, index).store(cx.constant(1, i8))


@rules.on(check.ItemReadOp)
def _read(cx: FunctionContext, op: check.ItemReadOp, _: Val, index: Val) -> None:
    problem = replace(_NEVER_WRITTEN, severity="warning") if op.unused else _NEVER_WRITTEN
    here = place(cx, op.array, name=pl.GetItemOp.name)
    is_undefined = written_flag(cx, op.array, index).load(i8).eq(0)
    cx.if_(cx.unlikely(is_undefined), lambda: report(cx, problem, here=here, values=[index]))


def begin_block(cx: FunctionContext, shadow: Val) -> None:
    set_bytes(cx, Shadow(shadow).ssbuf, cx.constant(NEVER_WRITTEN, i8), pl.SSBUF_BYTES)


def follow(cx: FunctionContext, op: Any, shadows: Sequence[Val]) -> list[Val]:
    """Does to the ids beside a variable what the op is about to do to it."""
    if isinstance(op, pl.CopyStructOp):
        type_: Any = op.dst.type
        size = type_.data.size
        ids = (cx.lowered[struct].at(size) for struct in (op.dst, op.src))
        cx.call_intrinsic("memmove", *ids, cx.constant(size), cx.constant(0, i1))
        return []
    if isinstance(op, pl.SsbufOp):
        return _follow_ssbuf(cx, op)
    if isinstance(op, pl.GetFieldOp | pl.SetFieldOp):
        index = None if op.index is None else cx.lowered[op.index]
        ids = structs.field_at(cx, op, cx.lowered[op.struct].at(op.spec.size), index)
        size = op.spec.by_name[op.field.data].dtype.size
    else:
        ids, size = item_origin(cx, op.array, cx.lowered[op.index]), 1
    if op.results:
        return [origins.uniform_ids(cx, ids.load(i8))]
    shadow = shadows[1 if isinstance(op, pl.SetFieldOp) else 2]
    ids.store(scalar_origin(cx, shadow).splat(size))
    return []


def _follow_ssbuf(cx: FunctionContext, op: pl.SsbufOp) -> list[Val]:
    ssbuf = Shadow(abi.Core(cx.header.block.load()).state.checks.shadow.load()).ssbuf
    # At any other offset the op is about to fault.
    shared = ssbuf.at(cx.lowered[op.offset].clamp(0, max(pl.SSBUF_BYTES - op.size, 0)))
    own, size = cx.lowered[op.struct].at(op.size), min(op.size, pl.SSBUF_BYTES)
    if isinstance(op, pl.SsbufStoreOp):
        cx.copy(shared, own, size)
    else:
        _read_ssbuf(cx, own, shared, size, origins.reader(cx, op, "the scalar buffer"))
    return []


@support("noinline", "optsize", shared=True)
def _read_ssbuf(cx: FunctionContext, own: Val, shared: Val, size: Val, here: Val) -> None:
    def read(byte: Val) -> None:
        own.at(byte).store(origins.as_read(cx, shared.at(byte).load(i8), here))

    cx.for_(0, size, 1, read, plain=True)
