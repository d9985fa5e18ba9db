"""Operations on scalars."""

import builtins

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.frontend import integers, portability, scalars
from pypto_mlir.frontend.calls import PYTHON_BUILTINS
from pypto_mlir.frontend.emission import current_emitter
from pypto_mlir.frontend.operation import Domain, pl_operation
from pypto_mlir.frontend.values import Constant, Number, Scalar
from pypto_mlir.releases import forms

__all__ = ["astype", "const", "max", "min"]


@pl_operation(Domain.ANYWHERE)
def min(lhs: Number, rhs: Number, /) -> Number:
    """The smaller of two scalars, in their common type."""
    return integers.binary("min", lhs, rhs)


@pl_operation(Domain.ANYWHERE)
def max(lhs: Number, rhs: Number, /) -> Number:
    """The larger of two scalars, in their common type."""
    return integers.binary("max", lhs, rhs)


PYTHON_BUILTINS.update({builtins.min: min, builtins.max: max})


@pl_operation(Domain.ANYWHERE)
def const(value: int | float | bool, dtype: DataType) -> Scalar | Constant:
    """A constant of a given dtype, which must be able to hold it."""
    converted = scalars.convert(value, dtype)
    scalars.check_fits(value, dtype)
    return converted


@pl_operation(Domain.ANYWHERE)
def astype(x: Number, dtype: DataType, /) -> Scalar | Constant:
    """Converts a scalar as C does: integers wrap, and floats truncate into integers."""
    if (builder := current_emitter()) and builder.in_vector_function:
        portability.check(forms.VECTOR_ASTYPE)
    return scalars.convert(x, dtype)
