"""The functions that a thread computes on its own scalars."""

from abc import ABC
from enum import Enum
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr, keyword_of
from pypto_mlir.dialects.dtypes import (
    F16_F32,
    FLOATS,
    NUMBERS,
    SCALAR_TYPES,
    X32,
    X64,
    DataType,
    DTypes,
    integer,
    listing,
)
from pypto_mlir.dialects.simt.base import LanewiseOp
from pypto_mlir.dialects.simt.convert import HALVES
from pypto_mlir.errors import InvalidType


class Signature(NamedTuple):
    """The types of a scalar function, which is generic in one dtype."""

    dtypes: DTypes
    operands: tuple[DTypes, ...]
    """The dtypes that each operand may have, or nothing for one that has the generic dtype."""
    result: DataType | None = None
    """The result's dtype, unless it follows from the generic one."""
    widens: bool = False

    def result_for(self, dtype: DataType) -> DataType:
        if self.widens:
            return integer(2 * dtype.width, signed=dtype.is_signed())
        return self.result or dtype


_F32, _I32, _U32, _BOOL = DataType.FP32, DataType.INT32, DataType.UINT32, DataType.BOOL
_SIGNED_WORDS, _UNSIGNED_WORDS = (_I32, DataType.INT64), (_U32, DataType.UINT64)
_ONE, _TWO, _THREE, _FOUR = (((),) * count for count in (1, 2, 3, 4))


def _table(*rows: tuple[str, Signature]) -> dict[str, Signature]:
    return {name: signature for names, signature in rows for name in names.split()}


_MATH = _table(
    ("sqrt rsqrt exp exp2 exp10 log log2 log10 sin cos tanh", Signature(FLOATS, _ONE)),
    ("floor ceil trunc rint round", Signature(FLOATS, _ONE)),
    ("fma", Signature(FLOATS, _THREE)),
    ("min max", Signature(NUMBERS, _TWO)),
    ("isnan isinf", Signature(FLOATS, _ONE, _BOOL)),
    ("isfinite", Signature(F16_F32, _ONE, _BOOL)),
    ("rcp", Signature(HALVES, _ONE)),
    ("min_nan max_nan", Signature(HALVES, _TWO)),
    ("fma_relu", Signature(HALVES, _THREE)),
    ("equ ltu leu gtu geu", Signature(HALVES, _TWO, _BOOL)),
    ("log1p expm1 cbrt rcbrt logb saturate", Signature((_F32,), _ONE)),
    ("tan asin acos atan sinh cosh asinh acosh atanh sinpi cospi tanpi", Signature((_F32,), _ONE)),
    ("erf erfc erfcx normcdf erfinv erfcinv normcdfinv tgamma lgamma", Signature((_F32,), _ONE)),
    ("j0 j1 y0 y1 cyl_bessel_i0 cyl_bessel_i1", Signature((_F32,), _ONE)),
    ("pow atan2 hypot rhypot fmod remainder fdim nextafter", Signature((_F32,), _TWO)),
    ("norm3d rnorm3d", Signature((_F32,), _THREE)),
    ("norm4d rnorm4d", Signature((_F32,), _FOUR)),
    ("jn yn", Signature((_F32,), ((_I32,), ()))),
    ("ldexp", Signature((_F32,), ((), (_I32,)))),
    ("scalbn", Signature((_F32,), ((), _SIGNED_WORDS))),
    ("ilogb", Signature((_F32,), _ONE, _I32)),
)
_BITS = _table(
    ("abs", Signature((*_SIGNED_WORDS, *FLOATS), _ONE)),
    ("copysign", Signature((_F32,), _TWO)),
    ("signbit", Signature((_F32,), _ONE, _I32)),
    ("popcount", Signature(_UNSIGNED_WORDS, _ONE, _I32)),
    ("clz ffs", Signature(_SIGNED_WORDS, _ONE, _I32)),
    ("brev", Signature(_UNSIGNED_WORDS, _ONE)),
    ("mul_hi", Signature((*X32, *X64), _TWO)),
    ("mul_i32_to_i64", Signature(X32, _TWO, widens=True)),
    ("mul24 hadd rhadd", Signature(X32, _TWO)),
    ("sad", Signature(X32, ((), (), (_U32,)), _U32)),
    ("byte_perm", Signature((_U32,), _THREE)),
)
SIGNATURES = _MATH | _BITS

Function = Enum("Function", [name.upper() for name in SIGNATURES])


@irdl_attr_definition
class FunctionAttr(KeywordAttr[Function]):
    name = "simt.function"


class ScalarFunctionOp(LanewiseOp, ABC):
    """Computes `function` as the language's builtin of that name does. Nothing traps.

    The operands and the result share one dtype, unless the op says otherwise.
    """

    FUNCTIONS: ClassVar[dict[str, Signature]]

    arguments = var_operand_def()
    function = prop_def(FunctionAttr)
    unsigned = opt_prop_def(UnitAttr)
    result = result_def()

    @property
    def function_name(self) -> str:
        return keyword_of(self.function.data)

    @property
    def source_name(self) -> str:
        return f"simt.{self.function_name}"

    @property
    def dtype(self) -> DataType:
        """The dtype that the function is generic in."""
        return self.dtype_of(self.arguments[SIGNATURES[self.function_name].operands.index(())])

    def verify_(self) -> None:
        super().verify_()
        name = self.function_name
        if (signature := self.FUNCTIONS.get(name)) is None:
            self.reject(f"has no function {name}; use '{op_computing(name).name}'")
        if len(self.arguments) != (count := len(signature.operands)):
            self.reject(f"takes {count} operand(s) for {name}, not {len(self.arguments)}")
        if (dtype := self.dtype) not in signature.dtypes:
            self.reject(
                f"cannot compute {name} on {dtype.keyword} ({dtype!r}); "
                f"use one of {listing(signature.dtypes)}",
                InvalidType,
            )
        for place, value in enumerate(self.arguments):
            allowed, found = signature.operands[place] or (dtype,), self.dtype_of(value)
            if SCALAR_TYPES[found] not in map(SCALAR_TYPES.get, allowed):
                self.reject(
                    f"needs {' or '.join(each.keyword for each in allowed)} for operand "
                    f"{place + 1} of {name}, but got {found.keyword}",
                    InvalidType,
                )
        self.check_element("result", self.result, SCALAR_TYPES[signature.result_for(dtype)])


@irdl_op_definition
class MathOp(ScalarFunctionOp):
    """A function of numbers. A NaN result is the canonical one, and subnormals are kept.

    | Dtypes | Functions |
    |---|---|
    | Floats | `sqrt` `rsqrt` `exp` `exp2` `exp10` `log` `log2` `log10` `sin` `cos` `tanh` |
    | | `floor` `ceil` `trunc` `rint` `round` `fma`; to `i1`: `isnan` `isinf` |
    | Floats, integers | `min` `max`, which ignore a NaN and put -0 below +0 |
    | `f16`, `f32` | To `i1`: `isfinite` |
    | `f16`, `bf16` | `rcp` `min_nan` `max_nan` `fma_relu`; to `i1`: `equ` `ltu` `leu` `gtu` `geu` |
    | `f32` | `log1p` `expm1` `cbrt` `rcbrt` `pow` `tan` `asin` `acos` `atan` `atan2` |
    | | `sinh` `cosh` `asinh` `acosh` `atanh` `sinpi` `cospi` `tanpi` |
    | | `hypot` `norm3d` `norm4d` `rhypot` `rnorm3d` `rnorm4d` |
    | | `erf` `erfc` `erfcx` `normcdf` `erfinv` `erfcinv` `normcdfinv` `tgamma` `lgamma` |
    | | `j0` `j1` `y0` `y1` `cyl_bessel_i0` `cyl_bessel_i1`; after an `i32` order: `jn` `yn` |
    | | `fmod` `remainder` `fdim` `nextafter` `logb` `saturate`; to `i32`: `ilogb` |
    | | With an `i32` exponent: `ldexp` `scalbn`. The latter also takes an `i64` |

    [SIMT math](simt-math.md) gives the error of each.

    ```mlir
    %weight = simt.math [%x] function(exp) : f32
    %larger = simt.math [%i, %j] function(max) unsigned : i32
    ```
    """

    name = "simt.math"
    FUNCTIONS: ClassVar = _MATH


@irdl_op_definition
class BitsOp(ScalarFunctionOp):
    """A function of integers, or of a float's bits, which leaves a NaN's payload as it is.

    | Dtypes | Functions |
    |---|---|
    | Floats, `i32`, `i64` | `abs` |
    | `f32` | `copysign`; to `i32`: `signbit` |
    | `i32`, `i64` | To `i32`: `clz` `ffs` |
    | `ui32`, `ui64` | `brev`; to `i32`: `popcount` |
    | Integers of 32 or 64 bits | `mul_hi` |
    | `i32`, `ui32` | `mul24` `hadd` `rhadd` `sad`; to 64 bits: `mul_i32_to_i64` |
    | `ui32` | `byte_perm` |

    ```mlir
    %members = simt.bits [%mask] function(popcount) unsigned : i32
    ```
    """

    name = "simt.bits"
    FUNCTIONS: ClassVar = _BITS


def op_computing(function: str) -> type[ScalarFunctionOp]:
    return MathOp if function in _MATH else BitsOp
