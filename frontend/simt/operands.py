"""Declaring the `pl.simt` builtins, and turning their arguments into the operands of their ops.

Builtins are strict: they convert no run-time value, and only a literal adapts to its place.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType, OutOfRange
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.operation import Domain, FunctionT, pl_operation
from pypto_mlir.frontend.values import Constant, Scalar, describe


def simt_operation(**aliases: str) -> Callable[[FunctionT], FunctionT]:
    """Declares the builtin `pl.simt.NAME`. Each alias maps another keyword to a parameter."""
    return pl_operation(Domain.SIMT, "pl.simt", **aliases)


def family_member(function: Any, name: str, doc: str) -> Any:
    """Declares the builtin `pl.simt.<name>`, whose function a family's factory has made."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    return simt_operation()(function)


def operands(
    name: str, dtypes: Sequence[DataType], /, **values: Any
) -> tuple[DataType, list[SSAValue]]:
    """The one of `dtypes` that the named arguments of `pl.simt.<name>` share, and their values.

    A `name` that is no identifier, such as that of a group's method, is shown as it is.
    """
    name = f"pl.simt.{name}" if name.isidentifier() else name
    dtype = _shared_dtype(name, dtypes, values)
    for role, value in values.items():
        if not isinstance(value, Scalar | Constant):
            _check_literal(name, role, value, dtype)
    return dtype, [scalars.materialize(value, dtype) for value in values.values()]


def operand(name: str, dtypes: Sequence[DataType] | DataType, /, **value: Any) -> Scalar:
    """Does `operands` for one argument, as in `operand("ldexp", INT32, exponent=exponent)`."""
    dtype, (ssa,) = operands(name, [dtypes] if isinstance(dtypes, DataType) else dtypes, **value)
    return Scalar(ssa, dtype)


def _shared_dtype(name: str, dtypes: Sequence[DataType], values: dict[str, Any]) -> DataType:
    own = {role: scalars.dtype_of(value) for role, value in values.items()}
    typed = [role for role, value in values.items() if isinstance(value, Scalar | Constant)]
    if typed:
        role, dtype = typed[0], own[typed[0]]
    elif len(dtypes) == 1:
        return dtypes[0]
    else:
        role = max(own, key=lambda role: (own[role].is_float(), own[role] is DataType.UINT64))
        dtype = DataType.FP32 if all(d.is_float() for d in dtypes) else own[role]
    if dtype not in dtypes:
        *others, last = map(repr, dtypes)
        allowed = f"{', '.join(others)} or {last}" if others else last
        found = describe(values[role]) + ("" if typed else f", which counts as {dtype!r}")
        raise InvalidType(
            f"{name} needs {allowed} for '{role}', but got {found}; convert it with pl.simt.cast"
        )
    for other in typed:
        if own[other] is not dtype:
            raise InvalidType(
                f"{name} needs one dtype for '{role}' and '{other}', but got {dtype!r} and "
                f"{own[other]!r}; convert one with pl.simt.cast"
            )
    return dtype


def _check_literal(name: str, role: str, value: int | float, dtype: DataType) -> None:
    needs = f"{name} needs {dtype!r} for '{role}'"
    if dtype.is_float():
        fits = not math.isfinite(value) or math.isfinite(
            scalars.fold_conversion(value, dtype).value
        )
    elif isinstance(value, float):
        raise InvalidType(f"{needs}, but got the float {value}; write an integer")
    else:
        fits = dtype.limits[0] <= value <= dtype.limits[1]
    if not fits:
        raise OutOfRange(f"{needs}, for which the constant {value} is out of range")
