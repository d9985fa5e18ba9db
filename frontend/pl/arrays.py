"""Arrays of scalars."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.errors import InvalidOperation, InvalidShape
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import current_target, pl_operation
from pypto_mlir.frontend.values import Handle, Scalar, get_item, set_item

__all__ = ["array"]


class Array(Handle):
    NOUN = "a pl.array"

    @property
    def dtype(self) -> DataType:
        return pl.array_spec_of(self.ssa).dtype


@pl_operation()
def array(size: int, /, *, dtype: DataType) -> Array:
    """`size` mutable scalars, private to the core, which are undefined until they are written.

    The call must be assigned to a name. `a[i]` reads an element, and `a[i] = v` converts `v` as
    `setval` does. Assigning or passing an array shares it.
    """
    names = current_target.get().names
    if len(names) != 1 or not names[0].isidentifier():
        raise InvalidOperation(
            "the result of pl.array must be assigned to a name: write `a = pl.array(...)`"
        )
    return Array(emitter().value(pl.MakeArrayOp, to=pl.ArrayType(pl.ArraySpec(size, dtype))))


def _position(index: Any) -> SSAValue:
    if isinstance(index, tuple):
        raise InvalidShape(f"a pl.array takes one index, not {len(index)}")
    return scalars.index(index, "the index of a pl.array")


@get_item.register
def _get_item(owner: Array, index: Any) -> Scalar:
    type_ = SCALAR_TYPES[owner.dtype]
    return Scalar(emitter().value(pl.GetItemOp, owner.ssa, _position(index), to=type_), owner.dtype)


@set_item.register
def _set_item(owner: Array, index: Any, value: Any) -> None:
    emitter().op(pl.SetItemOp, owner.ssa, _position(index), scalars.materialize(value, owner.dtype))
