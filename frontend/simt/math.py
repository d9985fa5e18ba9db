"""The functions that a thread computes on its own scalars."""

from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.pl import RoundMode
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import operand, operands, simt_operation
from pypto_mlir.frontend.values import Number, Scalar

__all__ = [
    "abs",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "brev",
    "byte_perm",
    "cbrt",
    "ceil",
    "clz",
    "copysign",
    "cos",
    "cosh",
    "cospi",
    "cyl_bessel_i0",
    "cyl_bessel_i1",
    "equ",
    "erf",
    "erfc",
    "erfcinv",
    "erfcx",
    "erfinv",
    "exp",
    "exp2",
    "exp10",
    "expm1",
    "fdim",
    "ffs",
    "floor",
    "fma",
    "fma_relu",
    "fmod",
    "geu",
    "gtu",
    "hadd",
    "hypot",
    "ilogb",
    "isfinite",
    "isinf",
    "isnan",
    "j0",
    "j1",
    "jn",
    "ldexp",
    "leu",
    "lgamma",
    "log",
    "log1p",
    "log2",
    "log10",
    "logb",
    "ltu",
    "max",
    "max_nan",
    "min",
    "min_nan",
    "mul24",
    "mul_hi",
    "mul_i32_to_i64",
    "nextafter",
    "norm3d",
    "norm4d",
    "normcdf",
    "normcdfinv",
    "popcount",
    "pow",
    "rcbrt",
    "rcp",
    "remainder",
    "rhadd",
    "rhypot",
    "rint",
    "rnorm3d",
    "rnorm4d",
    "round",
    "rsqrt",
    "sad",
    "saturate",
    "scalbn",
    "signbit",
    "sin",
    "sinh",
    "sinpi",
    "sqrt",
    "tan",
    "tanh",
    "tanpi",
    "tgamma",
    "trunc",
    "y0",
    "y1",
    "yn",
]


def _compute(name: str, /, **arguments: Any) -> Scalar:
    signature = simt.SIGNATURES[name]
    own_dtypes = dict(zip(arguments, signature.operands, strict=True))
    generic = {role: value for role, value in arguments.items() if not own_dtypes[role]}
    dtype, shared = operands(name, signature.dtypes, **generic)
    values = [
        operand(name, dtypes, **{role: arguments[role]}).ssa if dtypes else shared.pop(0)
        for role, dtypes in own_dtypes.items()
    ]
    result_dtype = signature.result_for(dtype)
    result = emitter().value(
        simt.op_computing(name),
        values,
        function=getattr(simt.Function, name.upper()),
        unsigned=dtype.is_unsigned(),
        to=SCALAR_TYPES[result_dtype],
    )
    return Scalar(result, result_dtype)


def _to_nearest(name: str, mode: RoundMode, value: Number, dtype: DataType | None) -> Scalar:
    source = operand(name, simt.SIGNATURES[name].dtypes, value=value)
    if dtype in (None, source.dtype):
        return _compute(name, value=source)
    if (source.dtype, dtype) != (DataType.FP32, DataType.INT64):
        raise InvalidType(
            f"pl.simt.{name} cannot give {dtype!r} for {source.dtype!r}; use pl.simt.cast with "
            f"mode=pl.RoundMode.{mode.name}"
        )
    whole = emitter().value(simt.CastOp, source.ssa, mode=mode, to=SCALAR_TYPES[DataType.INT64])
    return Scalar(whole, DataType.INT64)


@simt_operation()
def sqrt(value: Number) -> Scalar:
    """The square root of a float."""
    return _compute("sqrt", value=value)


@simt_operation()
def rsqrt(value: Number) -> Scalar:
    """`1 / sqrt(value)`, for a float."""
    return _compute("rsqrt", value=value)


@simt_operation()
def rcp(value: Number) -> Scalar:
    """`1 / value`, for FP16 or BF16."""
    return _compute("rcp", value=value)


@simt_operation()
def cbrt(value: Number) -> Scalar:
    """The cube root, for FP32."""
    return _compute("cbrt", value=value)


@simt_operation()
def rcbrt(value: Number) -> Scalar:
    """`1 / cbrt(value)`, for FP32."""
    return _compute("rcbrt", value=value)


@simt_operation()
def pow(lhs: Number, rhs: Number) -> Scalar:
    """`lhs` to the power `rhs`, for FP32, with the special values of C's `pow`."""
    return _compute("pow", lhs=lhs, rhs=rhs)


@simt_operation()
def exp(value: Number) -> Scalar:
    """`e ** value`, for a float."""
    return _compute("exp", value=value)


@simt_operation()
def exp2(value: Number) -> Scalar:
    """`2 ** value`, for a float."""
    return _compute("exp2", value=value)


@simt_operation()
def exp10(value: Number) -> Scalar:
    """`10 ** value`, for a float."""
    return _compute("exp10", value=value)


@simt_operation()
def expm1(value: Number) -> Scalar:
    """`exp(value) - 1`, for FP32. It stays accurate near 0."""
    return _compute("expm1", value=value)


@simt_operation()
def log(value: Number) -> Scalar:
    """The natural logarithm of a float."""
    return _compute("log", value=value)


@simt_operation()
def log2(value: Number) -> Scalar:
    """The logarithm of a float to base 2."""
    return _compute("log2", value=value)


@simt_operation()
def log10(value: Number) -> Scalar:
    """The logarithm of a float to base 10."""
    return _compute("log10", value=value)


@simt_operation()
def log1p(value: Number) -> Scalar:
    """`log(1 + value)`, for FP32. It stays accurate near 0."""
    return _compute("log1p", value=value)


@simt_operation()
def sin(value: Number) -> Scalar:
    """The sine of a float, in radians of any size."""
    return _compute("sin", value=value)


@simt_operation()
def cos(value: Number) -> Scalar:
    """The cosine of a float, in radians of any size."""
    return _compute("cos", value=value)


@simt_operation()
def tan(value: Number) -> Scalar:
    """The tangent of FP32 radians."""
    return _compute("tan", value=value)


@simt_operation()
def sinpi(value: Number) -> Scalar:
    """`sin(pi * value)`, for FP32. A whole number gives a zero of its own sign."""
    return _compute("sinpi", value=value)


@simt_operation()
def cospi(value: Number) -> Scalar:
    """`cos(pi * value)`, for FP32."""
    return _compute("cospi", value=value)


@simt_operation()
def tanpi(value: Number) -> Scalar:
    """`tan(pi * value)`, for FP32. It is +inf at 0.5 and -inf at 1.5."""
    return _compute("tanpi", value=value)


@simt_operation()
def asin(value: Number) -> Scalar:
    """The inverse sine, for FP32."""
    return _compute("asin", value=value)


@simt_operation()
def acos(value: Number) -> Scalar:
    """The inverse cosine, for FP32."""
    return _compute("acos", value=value)


@simt_operation()
def atan(value: Number) -> Scalar:
    """The inverse tangent, for FP32."""
    return _compute("atan", value=value)


@simt_operation()
def atan2(y: Number, x: Number) -> Scalar:
    """The angle of the point `(x, y)`, from -pi to pi, for FP32."""
    return _compute("atan2", y=y, x=x)


@simt_operation()
def sinh(value: Number) -> Scalar:
    """The hyperbolic sine, for FP32."""
    return _compute("sinh", value=value)


@simt_operation()
def cosh(value: Number) -> Scalar:
    """The hyperbolic cosine, for FP32."""
    return _compute("cosh", value=value)


@simt_operation()
def tanh(value: Number) -> Scalar:
    """The hyperbolic tangent of a float."""
    return _compute("tanh", value=value)


@simt_operation()
def asinh(value: Number) -> Scalar:
    """The inverse hyperbolic sine, for FP32."""
    return _compute("asinh", value=value)


@simt_operation()
def acosh(value: Number) -> Scalar:
    """The inverse hyperbolic cosine, for FP32."""
    return _compute("acosh", value=value)


@simt_operation()
def atanh(value: Number) -> Scalar:
    """The inverse hyperbolic tangent, for FP32."""
    return _compute("atanh", value=value)


@simt_operation()
def hypot(lhs: Number, rhs: Number) -> Scalar:
    """The length of an FP32 vector. No step overflows, and an infinity wins over a NaN."""
    return _compute("hypot", lhs=lhs, rhs=rhs)


@simt_operation()
def norm3d(x: Number, y: Number, z: Number) -> Scalar:
    """As `hypot`, in three dimensions."""
    return _compute("norm3d", x=x, y=y, z=z)


@simt_operation()
def norm4d(x: Number, y: Number, z: Number, w: Number) -> Scalar:
    """As `hypot`, in four dimensions."""
    return _compute("norm4d", x=x, y=y, z=z, w=w)


@simt_operation()
def rhypot(lhs: Number, rhs: Number) -> Scalar:
    """`1 / hypot(lhs, rhs)`, for FP32."""
    return _compute("rhypot", lhs=lhs, rhs=rhs)


@simt_operation()
def rnorm3d(x: Number, y: Number, z: Number) -> Scalar:
    """`1 / norm3d(x, y, z)`, for FP32."""
    return _compute("rnorm3d", x=x, y=y, z=z)


@simt_operation()
def rnorm4d(x: Number, y: Number, z: Number, w: Number) -> Scalar:
    """`1 / norm4d(x, y, z, w)`, for FP32."""
    return _compute("rnorm4d", x=x, y=y, z=z, w=w)


@simt_operation()
def erf(value: Number) -> Scalar:
    """The error function, for FP32."""
    return _compute("erf", value=value)


@simt_operation()
def erfc(value: Number) -> Scalar:
    """`1 - erf(value)`, for FP32. It stays accurate in the tail."""
    return _compute("erfc", value=value)


@simt_operation()
def erfcx(value: Number) -> Scalar:
    """`exp(value ** 2) * erfc(value)`, for FP32. It is finite for a large value."""
    return _compute("erfcx", value=value)


@simt_operation()
def normcdf(value: Number) -> Scalar:
    """The standard normal distribution function, for FP32."""
    return _compute("normcdf", value=value)


@simt_operation()
def erfinv(value: Number) -> Scalar:
    """The inverse of `erf`, for FP32 in [-1, 1]."""
    return _compute("erfinv", value=value)


@simt_operation()
def erfcinv(value: Number) -> Scalar:
    """The inverse of `erfc`, for FP32 in [0, 2]."""
    return _compute("erfcinv", value=value)


@simt_operation()
def normcdfinv(value: Number) -> Scalar:
    """The inverse of `normcdf`, for FP32 in [0, 1]."""
    return _compute("normcdfinv", value=value)


@simt_operation()
def tgamma(value: Number) -> Scalar:
    """The gamma function, for FP32."""
    return _compute("tgamma", value=value)


@simt_operation()
def lgamma(value: Number) -> Scalar:
    """`log(abs(tgamma(value)))`, for FP32."""
    return _compute("lgamma", value=value)


@simt_operation()
def j0(value: Number) -> Scalar:
    """The Bessel function of the first kind and order 0, for FP32."""
    return _compute("j0", value=value)


@simt_operation()
def j1(value: Number) -> Scalar:
    """The Bessel function of the first kind and order 1, for FP32."""
    return _compute("j1", value=value)


@simt_operation()
def jn(order: Number, value: Number) -> Scalar:
    """The Bessel function of the first kind, for FP32. A negative INT32 `order` gives NaN."""
    return _compute("jn", order=order, value=value)


@simt_operation()
def y0(value: Number) -> Scalar:
    """The Bessel function of the second kind and order 0, for FP32."""
    return _compute("y0", value=value)


@simt_operation()
def y1(value: Number) -> Scalar:
    """The Bessel function of the second kind and order 1, for FP32."""
    return _compute("y1", value=value)


@simt_operation()
def yn(order: Number, value: Number) -> Scalar:
    """The Bessel function of the second kind, for FP32. A negative INT32 `order` gives NaN."""
    return _compute("yn", order=order, value=value)


@simt_operation()
def cyl_bessel_i0(value: Number) -> Scalar:
    """The modified Bessel function of the first kind and order 0, for FP32."""
    return _compute("cyl_bessel_i0", value=value)


@simt_operation()
def cyl_bessel_i1(value: Number) -> Scalar:
    """The modified Bessel function of the first kind and order 1, for FP32."""
    return _compute("cyl_bessel_i1", value=value)


@simt_operation()
def floor(value: Number) -> Scalar:
    """Rounds a float down to a whole number of its dtype."""
    return _compute("floor", value=value)


@simt_operation()
def ceil(value: Number) -> Scalar:
    """Rounds a float up to a whole number of its dtype."""
    return _compute("ceil", value=value)


@simt_operation()
def trunc(value: Number) -> Scalar:
    """Rounds a float toward zero, to a whole number of its dtype."""
    return _compute("trunc", value=value)


@simt_operation()
def rint(value: Number, dtype: DataType | None = None) -> Scalar:
    """Rounds a float to a whole number, ties to even. FP32 can give a clamped `pl.DT_INT64`."""
    return _to_nearest("rint", RoundMode.CAST_RINT, value, dtype)


@simt_operation()
def round(value: Number, dtype: DataType | None = None) -> Scalar:
    """As `rint`, but ties go away from zero."""
    return _to_nearest("round", RoundMode.CAST_ROUND, value, dtype)


@simt_operation()
def fma(lhs: Number, rhs: Number, addend: Number) -> Scalar:
    """`lhs * rhs + addend` for floats, rounded once."""
    return _compute("fma", lhs=lhs, rhs=rhs, addend=addend)


@simt_operation()
def fma_relu(lhs: Number, rhs: Number, addend: Number) -> Scalar:
    """`fma` for FP16 or BF16, with 0 in place of a negative result."""
    return _compute("fma_relu", lhs=lhs, rhs=rhs, addend=addend)


@simt_operation()
def fmod(lhs: Number, rhs: Number) -> Scalar:
    """The exact FP32 remainder of a division that truncates. It has the sign of `lhs`."""
    return _compute("fmod", lhs=lhs, rhs=rhs)


@simt_operation()
def remainder(lhs: Number, rhs: Number) -> Scalar:
    """The exact FP32 remainder of a division that rounds to the nearest, ties to even."""
    return _compute("remainder", lhs=lhs, rhs=rhs)


@simt_operation()
def fdim(lhs: Number, rhs: Number) -> Scalar:
    """`lhs - rhs` for FP32, or 0 if that is not positive."""
    return _compute("fdim", lhs=lhs, rhs=rhs)


@simt_operation()
def abs(value: Number) -> Scalar:
    """The magnitude of a float, an INT32 or an INT64. The least integer stays as it is."""
    return _compute("abs", value=value)


@simt_operation()
def min(lhs: Number, rhs: Number) -> Scalar:
    """The lesser of two numbers of one dtype. A NaN is ignored, and -0 is below +0."""
    return _compute("min", lhs=lhs, rhs=rhs)


@simt_operation()
def max(lhs: Number, rhs: Number) -> Scalar:
    """The greater of two numbers of one dtype. A NaN is ignored, and +0 is above -0."""
    return _compute("max", lhs=lhs, rhs=rhs)


@simt_operation()
def min_nan(lhs: Number, rhs: Number) -> Scalar:
    """The lesser of two FP16 or BF16 values, or NaN if either is."""
    return _compute("min_nan", lhs=lhs, rhs=rhs)


@simt_operation()
def max_nan(lhs: Number, rhs: Number) -> Scalar:
    """The greater of two FP16 or BF16 values, or NaN if either is."""
    return _compute("max_nan", lhs=lhs, rhs=rhs)


@simt_operation()
def saturate(value: Number) -> Scalar:
    """Clamps FP32 to [0, 1]. NaN gives 0."""
    return _compute("saturate", value=value)


@simt_operation()
def isnan(value: Number) -> Scalar:
    """Whether a float is NaN."""
    return _compute("isnan", value=value)


@simt_operation()
def isinf(value: Number) -> Scalar:
    """Whether a float is infinite."""
    return _compute("isinf", value=value)


@simt_operation()
def isfinite(value: Number) -> Scalar:
    """Whether an FP16 or FP32 value is neither infinite nor NaN."""
    return _compute("isfinite", value=value)


@simt_operation()
def equ(lhs: Number, rhs: Number) -> Scalar:
    """`lhs == rhs` for FP16 or BF16, but true if either is NaN."""
    return _compute("equ", lhs=lhs, rhs=rhs)


@simt_operation()
def ltu(lhs: Number, rhs: Number) -> Scalar:
    """`lhs < rhs` for FP16 or BF16, but true if either is NaN."""
    return _compute("ltu", lhs=lhs, rhs=rhs)


@simt_operation()
def leu(lhs: Number, rhs: Number) -> Scalar:
    """`lhs <= rhs` for FP16 or BF16, but true if either is NaN."""
    return _compute("leu", lhs=lhs, rhs=rhs)


@simt_operation()
def gtu(lhs: Number, rhs: Number) -> Scalar:
    """`lhs > rhs` for FP16 or BF16, but true if either is NaN."""
    return _compute("gtu", lhs=lhs, rhs=rhs)


@simt_operation()
def geu(lhs: Number, rhs: Number) -> Scalar:
    """`lhs >= rhs` for FP16 or BF16, but true if either is NaN."""
    return _compute("geu", lhs=lhs, rhs=rhs)


@simt_operation()
def signbit(value: Number) -> Scalar:
    """The sign bit of an FP32 value, as the INT32 0 or 1."""
    return _compute("signbit", value=value)


@simt_operation()
def copysign(magnitude: Number, sign: Number) -> Scalar:
    """The FP32 `magnitude` with the sign bit of `sign`."""
    return _compute("copysign", magnitude=magnitude, sign=sign)


@simt_operation()
def nextafter(value: Number, direction: Number) -> Scalar:
    """The FP32 number next to `value`, on the side of `direction`."""
    return _compute("nextafter", value=value, direction=direction)


@simt_operation()
def logb(value: Number) -> Scalar:
    """The binary exponent of an FP32 value, as FP32."""
    return _compute("logb", value=value)


@simt_operation()
def ilogb(value: Number) -> Scalar:
    """`logb` as INT32: the least for zero and NaN, and the greatest for an infinity."""
    return _compute("ilogb", value=value)


@simt_operation()
def ldexp(value: Number, exponent: Number) -> Scalar:
    """`value * 2 ** exponent`, for FP32 and INT32."""
    return _compute("ldexp", value=value, exponent=exponent)


@simt_operation()
def scalbn(value: Number, exponent: Number) -> Scalar:
    """As `ldexp`, but `exponent` may also be INT64."""
    return _compute("scalbn", value=value, exponent=exponent)


@simt_operation()
def popcount(value: Number) -> Scalar:
    """The number of set bits of a UINT32 or UINT64, as INT32."""
    return _compute("popcount", value=value)


@simt_operation()
def clz(value: Number) -> Scalar:
    """The number of leading zero bits of an INT32 or INT64, as INT32."""
    return _compute("clz", value=value)


@simt_operation()
def ffs(value: Number) -> Scalar:
    """The lowest set bit of an INT32 or INT64, counted from 1, as INT32. Zero gives 0."""
    return _compute("ffs", value=value)


@simt_operation()
def brev(value: Number) -> Scalar:
    """The bits of a UINT32 or UINT64 in reverse order."""
    return _compute("brev", value=value)


@simt_operation()
def mul_hi(lhs: Number, rhs: Number) -> Scalar:
    """The upper half of the product of two 32-bit or two 64-bit integers."""
    return _compute("mul_hi", lhs=lhs, rhs=rhs)


@simt_operation()
def mul_i32_to_i64(lhs: Number, rhs: Number) -> Scalar:
    """The whole product of two INT32 as INT64, or of two UINT32 as UINT64."""
    return _compute("mul_i32_to_i64", lhs=lhs, rhs=rhs)


@simt_operation()
def mul24(lhs: Number, rhs: Number) -> Scalar:
    """The wrapping product of the low 24 bits of two INT32, sign-extended, or of two UINT32."""
    return _compute("mul24", lhs=lhs, rhs=rhs)


@simt_operation()
def hadd(lhs: Number, rhs: Number) -> Scalar:
    """The average of two INT32 or UINT32, rounded down. The sum does not overflow."""
    return _compute("hadd", lhs=lhs, rhs=rhs)


@simt_operation()
def rhadd(lhs: Number, rhs: Number) -> Scalar:
    """As `hadd`, but rounded up."""
    return _compute("rhadd", lhs=lhs, rhs=rhs)


@simt_operation()
def sad(lhs: Number, rhs: Number, addend: Number) -> Scalar:
    """The distance between two INT32 or UINT32, plus the UINT32 `addend`, as UINT32."""
    return _compute("sad", lhs=lhs, rhs=rhs, addend=addend)


@simt_operation()
def byte_perm(lhs: Number, rhs: Number, selector: Number) -> Scalar:
    """Picks UINT32 byte `k` from `rhs << 32 | lhs`, at the place `(selector >> 4 * k) & 7`."""
    return _compute("byte_perm", lhs=lhs, rhs=rhs, selector=selector)
