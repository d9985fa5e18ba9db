"""Atomic operations on words that several host threads share."""

from collections.abc import Callable
from functools import partial

from xdsl.dialects import llvm
from xdsl.dialects.builtin import DenseArrayBase, IntegerAttr, i1, i64
from xdsl.ir import Attribute

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering.emit.builder import Operand, Val, int_type, size_of

RELAXED, _SEQUENTIAL = IntegerAttr(2, i64), IntegerAttr(7, i64)


def atomic_load(word: Val, type_: Attribute = i64, ordering: Attribute = _SEQUENTIAL) -> Val:
    properties = {"alignment": IntegerAttr(size_of(type_), i64), "ordering": ordering}
    return word.builder.value(llvm.LoadOp, [word], type_, properties)


def compare_exchange(word: Val, expected: Val, new: Val, ordering: Attribute = _SEQUENTIAL) -> Val:
    """Stores `new` if the word holds `expected`, and gives what it held before."""
    cx, pair = word.builder, llvm.LLVMStructType.from_type_list([new.type, i1])
    orders = {"success_ordering": ordering, "failure_ordering": ordering}
    outcome = cx.value(upstream.CmpXchgOp, [word, expected, new], pair, orders)
    position = {"position": DenseArrayBase.from_list(i64, [0])}
    return cx.value(llvm.ExtractValueOp, [outcome], new.type, position)


def atomic_change(
    word: Val, width: int, change: Callable[[Val], Val], ordering: Attribute = _SEQUENTIAL
) -> Val:
    """Replaces an integer by any function of it, and gives what it was before."""

    def attempt(old: Val) -> tuple[Val, list[Val]]:
        found = compare_exchange(word, old, change(old), ordering)
        return found.ne(old), [found]

    first = atomic_load(word, int_type(width), ordering)
    return word.builder.while_(attempt, lambda found: [found], [first])[0]


def _atomic_update(kind: Attribute, word: Val, value: Operand) -> Val:
    """An atomic read-modify-write, which gives what the word held before."""
    cx, properties = word.builder, {"bin_op": kind, "ordering": _SEQUENTIAL}
    value = cx.index(value)
    return cx.value(upstream.AtomicRMWOp, [word, value], value.type, properties)


# The numbers are those of MLIR's `AtomicBinOp`.
atomic_exchange = partial(_atomic_update, IntegerAttr(0, i64))
atomic_add = partial(_atomic_update, IntegerAttr(1, i64))
atomic_max = partial(_atomic_update, IntegerAttr(7, i64))
