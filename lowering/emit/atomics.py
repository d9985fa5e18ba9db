"""Atomic operations on words that several host threads share."""

from functools import partial

from xdsl.dialects import llvm
from xdsl.dialects.builtin import IntegerAttr, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Operand, Val

_SEQUENTIAL = IntegerAttr(7, i64)


def atomic_load(word: Val) -> Val:
    properties = {"alignment": IntegerAttr(abi.WORD_BYTES, i64), "ordering": _SEQUENTIAL}
    return word.builder.value(llvm.LoadOp, [word], i64, properties)


def _atomic_update(kind: Attribute, word: Val, value: Operand) -> Val:
    """An atomic read-modify-write, which gives what the word held before."""
    cx, properties = word.builder, {"bin_op": kind, "ordering": _SEQUENTIAL}
    return cx.value(upstream.AtomicRMWOp, [word, cx.index(value)], i64, properties)


# The numbers are those of MLIR's `AtomicBinOp`.
atomic_exchange = partial(_atomic_update, IntegerAttr(0, i64))
atomic_add = partial(_atomic_update, IntegerAttr(1, i64))
atomic_max = partial(_atomic_update, IntegerAttr(7, i64))
