"""Structs, as pointers to stack memory. LLVM keeps fields in registers where it can.

Each struct is followed by as many bytes again, in which checked mode follows undefined data.
"""

from typing import Any

from xdsl.dialects.builtin import i1

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, rules
from pypto_mlir.lowering.emit.types import lane_type


def cleared(cx: FunctionContext, type_: pl.StructType | pl.StructArrayType) -> Val:
    storage = cx.stack(size := 2 * pl.struct_bytes(type_))
    cx.clear(storage, size)
    return storage


@rules.on(pl.MakeStructOp)
def _make(cx: FunctionContext, op: pl.MakeStructOp) -> Val:
    return cleared(cx, op.result.type)


@rules.on(pl.CopyStructOp)
def _copy(cx: FunctionContext, op: pl.CopyStructOp, dst: Val, src: Val) -> None:
    type_: Any = op.dst.type
    cx.call_intrinsic("memmove", dst, src, cx.constant(type_.data.size), cx.constant(0, i1))


def item_at(cx: FunctionContext, start: Val, index: Val, length: int, size: int) -> Val:
    cx.require(index.compare("ult", length), f"index {{0}} is out of range [0, {length})", index)
    return start.at(index * size)


def load_scalar(address: Val, dtype: DataType) -> Val:
    value = address.load(lane_type(dtype))
    return value.ne(0) if dtype is DataType.BOOL else value


def store_scalar(address: Val, value: Val) -> None:
    address.store(value.resize(8) if value.width == 1 else value)


@rules.on(pl.StructAtOp)
def _at(cx: FunctionContext, op: pl.StructAtOp, array: Val, index: Val) -> Val:
    type_: Any = op.array.type
    return item_at(cx, array, index, type_.length.data, 2 * op.result.type.data.size)


def field_at(cx: FunctionContext, op: pl.FieldOp, struct: Val, index: Val | None) -> Val:
    name, dtype, length = op.spec.by_name[op.field.data]
    start = struct.at(op.spec.offsets[name])
    return start if index is None else item_at(cx, start, index, length or 1, dtype.size)


@rules.on(pl.GetFieldOp)
def _get(cx: FunctionContext, op: pl.GetFieldOp, struct: Val, index: Val | None) -> Val:
    dtype = op.spec.by_name[op.field.data].dtype
    return load_scalar(field_at(cx, op, struct, index), dtype)


@rules.on(pl.SetFieldOp)
def _set(
    cx: FunctionContext, op: pl.SetFieldOp, struct: Val, value: Val, index: Val | None
) -> None:
    store_scalar(field_at(cx, op, struct, index), value)


@rules.on(pl.SsbufOp)
def _ssbuf(cx: FunctionContext, op: pl.SsbufOp, struct: Val, offset: Val) -> None:
    message = f"{op.name} of {op.size} bytes at offset {{0}} leaves the {pl.SSBUF_BYTES} of SSBUF"
    cx.require((offset >= 0) & (offset <= pl.SSBUF_BYTES - op.size), message, offset)
    message = f"{op.name} at offset {{0}} is not aligned; SSBUF is copied in words of 4 bytes"
    cx.require((offset & 3).eq(0), message, offset)
    shared = cx.header.block.load().at(offset + abi.SSBUF_OFFSET)
    cx.copy(*((struct, shared) if isinstance(op, pl.SsbufLoadOp) else (shared, struct)), op.size)
