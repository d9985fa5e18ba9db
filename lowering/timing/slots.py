"""Small updates of a record's fields."""

from typing import Any

from xdsl.dialects import arith
from xdsl.dialects.builtin import f64

from pypto_mlir.dialects import upstream
from pypto_mlir.lowering.emit.builder import Operand, Val


def add_to(slot: Any, amount: Operand) -> Val:
    """Adds to a field, and gives the sum."""
    slot.store(total := slot.load() + amount)
    return total


def raise_to(slot: Any, least: Val) -> None:
    slot.store(later(slot.load(), least))


def later(first: Val, second: Operand) -> Val:
    return (first < second).select(second, first)


def real(integer: Val) -> Val:
    return integer.cast(upstream.SIToFPOp, f64)


def quotient(dividend: Val, divisor: Operand) -> Val:
    return dividend.apply(arith.DivUIOp, divisor)
