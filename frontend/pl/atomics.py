"""Indivisible access to one element of a tensor."""

from typing import Any

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import SCALAR_TYPES
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number, Scalar, Tensor, to_host

__all__ = [
    "atomic_add",
    "atomic_and",
    "atomic_cas",
    "atomic_dec",
    "atomic_exch",
    "atomic_inc",
    "atomic_load",
    "atomic_max",
    "atomic_min",
    "atomic_or",
    "atomic_store",
    "atomic_sub",
    "atomic_xor",
]


def _atomic(cls: type[pl.AtomicOp], tensor: Tensor, offset: Number, *operands: Number) -> Any:
    dtype, index = tensor.dtype, scalars.index(offset, "the offset")
    if dtype in cls.DTYPES:
        for operand in operands:
            if dtype.is_int() and isinstance(constant := to_host(operand), float):
                raise InvalidType(
                    f"{cls.name} on a tensor of {dtype!r} needs an integer, not {constant}"
                )
        values = [scalars.lane_scalar(operand, dtype) for operand in operands]
    else:  # The verifier names the dtypes that would do.
        values = [index] * len(operands)
    op = emitter().op(
        cls,
        tensor.ssa,
        [index],
        *values,
        flat=len(tensor.type.shape) == 1,
        to=None if cls is pl.AtomicStoreOp else SCALAR_TYPES.get(dtype, i64),
    )
    return Scalar(op.results[0], dtype) if op.results else None


@pl_operation()
def atomic_load(tensor: Tensor, offset: Number) -> Scalar:
    """The element at a flat offset, read indivisibly. A loop may poll it to wait for any core."""
    return _atomic(pl.AtomicLoadOp, tensor, offset)


@pl_operation()
def atomic_store(tensor: Tensor, offset: Number, value: Number) -> None:
    """Writes the element at a flat offset, indivisibly.

    It waits for no transfer: to publish a stored tile, first sync MTE3 to S.
    """
    _atomic(pl.AtomicStoreOp, tensor, offset, value)


@pl_operation()
def atomic_cas(tensor: Tensor, offset: Number, compare: Number, value: Number) -> Scalar:
    """Writes `value` if the element has the bits of `compare`, and gives what it held before."""
    return _atomic(pl.AtomicCasOp, tensor, offset, compare, value)


def _operation(cls: type[pl.AtomicUpdateOp], function: Any, effect: str) -> Any:
    function.__name__ = function.__qualname__ = cls.name.removeprefix("pl.")
    function.__doc__ = f"{effect}\n\nIt is indivisible, and gives what the element held before."
    return pl_operation()(function)


def _update(cls: type[pl.AtomicUpdateOp], effect: str) -> Any:
    def update(tensor: Tensor, offset: Number, value: Number) -> Scalar:
        return _atomic(cls, tensor, offset, value)

    return _operation(cls, update, f"{effect} the element at a flat offset.")


def _count(cls: type[pl.AtomicUpdateOp], effect: str) -> Any:
    def count(tensor: Tensor, offset: Number, limit: Number) -> Scalar:
        return _atomic(cls, tensor, offset, limit)

    return _operation(cls, count, f"Counts the element at a flat offset {effect}.")


atomic_exch = _update(pl.AtomicExchOp, "Writes `value` to")
atomic_add = _update(pl.AtomicAddOp, "Adds `value` to")
atomic_sub = _update(pl.AtomicSubOp, "Subtracts `value` from")
atomic_max = _update(pl.AtomicMaxOp, "Keeps the larger of `value` and")
atomic_min = _update(pl.AtomicMinOp, "Keeps the smaller of `value` and")
atomic_and = _update(pl.AtomicAndOp, "Keeps the bitwise and of `value` and")
atomic_or = _update(pl.AtomicOrOp, "Keeps the bitwise or of `value` and")
atomic_xor = _update(pl.AtomicXorOp, "Keeps the bitwise exclusive or of `value` and")
atomic_inc = _count(pl.AtomicIncOp, "up by one, or from `limit` and above to 0")
atomic_dec = _count(pl.AtomicDecOp, "down by one, or from 0 and from above `limit` to `limit`")
