"""Operations on scalars."""

import builtins

import numpy as np
from xdsl.dialects.builtin import f32

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.errors import NotSupported, OutOfRange
from pypto_mlir.frontend import integers, portability, scalars
from pypto_mlir.frontend.calls import PYTHON_BUILTINS
from pypto_mlir.frontend.emission import current_emitter, emitter
from pypto_mlir.frontend.operation import Domain, call_form, pl_operation
from pypto_mlir.frontend.values import Constant, Number, Scalar, to_host
from pypto_mlir.releases import forms

__all__ = ["astype", "ceil", "ceildiv", "const", "floor", "max", "min", "scalar_abs"]


@pl_operation(Domain.ANYWHERE)
def min(lhs: Number, rhs: Number, /) -> Number:
    """The smaller of two scalars, in their common type."""
    return integers.binary("min", lhs, rhs)


@pl_operation(Domain.ANYWHERE)
def max(lhs: Number, rhs: Number, /) -> Number:
    """The larger of two scalars, in their common type."""
    return integers.binary("max", lhs, rhs)


def _magnitude(x: Number, /) -> Number:
    if isinstance(x, int | float):
        return abs(x)
    return x if x.dtype.is_unsigned() else scalars.binary("max", x, scalars.unary("-", x))


@pl_operation(Domain.ANYWHERE)
def scalar_abs(x: Number, /) -> Number:
    """The magnitude of a scalar, in its dtype, as the builtin `abs`. The lowest integer wraps."""
    return _magnitude(x)


PYTHON_BUILTINS.update(
    {builtins.min: min, builtins.max: max, builtins.abs: call_form("abs")(_magnitude)}
)


def _whole(x: Number, cls: type[pl.RoundingOp], fold: np.ufunc) -> Number:
    if not scalars.is_float(x):
        return scalars.binary("+", x, 0) if scalars.dtype_of(x) is DataType.BOOL else x
    if not isinstance(x, Scalar):
        folded = float(fold(to_host(x)))
        return Constant(folded, x.dtype) if isinstance(x, Constant) else folded
    result = emitter().value(cls, scalars.materialize(x, DataType.FP32), to=f32)
    return scalars.convert(Scalar(result, DataType.FP32), x.dtype)


@pl_operation(Domain.ANYWHERE)
def floor(x: Number, /) -> Number:
    """A scalar rounded down. A float stays a float of its dtype, and an integer is unchanged."""
    return _whole(x, pl.FloorOp, np.floor)


@pl_operation(Domain.ANYWHERE)
def ceil(x: Number, /) -> Number:
    """A scalar rounded up. A float stays a float of its dtype, and an integer is unchanged."""
    return _whole(x, pl.CeilOp, np.ceil)


@pl_operation(Domain.ANYWHERE)
def ceildiv(a: Number, b: Number, /) -> Number:
    """The quotient rounded up, in the dtype of `a // b`. For integers it is exact.

    Floats give `-(-a // b)`, computed in FP32. A vector function takes only integers.
    """
    dtype = scalars.operand_dtype(a, b)
    if not isinstance(b, Scalar) and to_host(b) == 0:
        raise OutOfRange("pl.ceildiv has the constant divisor 0")
    if dtype.is_float():
        if (builder := current_emitter()) and builder.kind is FunctionKind.VECTOR:
            raise NotSupported(
                "pl.ceildiv of floats is not supported inside @pl.vector_function; "
                "compute it in the caller, and pass it in"
            )
        a, b = (scalars.convert(value, DataType.FP32) for value in (a, b))
        quotient = scalars.binary("//", scalars.unary("-", a), b)
        return scalars.convert(scalars.unary("-", quotient), dtype)
    are_literals = isinstance(a, int) and isinstance(b, int)
    if not are_literals:
        a, b = scalars.convert(a, dtype), scalars.convert(b, dtype)
    if isinstance(a, Scalar) or isinstance(b, Scalar) or to_host(b) == 0:
        has_rest = scalars.truth(scalars.binary("%", a, b))
        return scalars.binary("+", scalars.binary("//", a, b), scalars.convert(has_rest, dtype))
    exact = -(-to_host(a) // to_host(b))
    scalars.check_fits(exact, dtype)
    return exact if are_literals else Constant(exact, dtype)


@pl_operation(Domain.ANYWHERE)
def const(value: int | float | bool, dtype: DataType) -> Scalar | Constant:
    """A constant of a given dtype, which must be able to hold it."""
    converted = scalars.convert(value, dtype)
    scalars.check_fits(value, dtype)
    return converted


@pl_operation(Domain.ANYWHERE)
def astype(x: Number, dtype: DataType, /) -> Scalar | Constant:
    """Converts a scalar as C does: integers wrap, and floats truncate into integers."""
    if (builder := current_emitter()) and builder.kind is FunctionKind.VECTOR:
        portability.check(forms.VECTOR_ASTYPE)
    return scalars.convert(x, dtype)
