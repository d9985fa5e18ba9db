"""Counters in memory that only one thread touches."""

from pypto_mlir.lowering.emit.builder import Operand, Val


def fetch_add(word: Val, amount: Operand) -> Val:
    """Adds to a word in memory, and gives what it held before."""
    before = word.load()
    word.store(before + amount)
    return before
