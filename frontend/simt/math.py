"""The functions that a thread computes on its own scalars."""

from collections.abc import Callable
from typing import Any

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.pl import RoundMode
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.simt.operands import family_member, operand, operands, simt_operation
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


def _unary(name: str, doc: str) -> Callable[..., Scalar]:
    def function(value: Number) -> Scalar:
        return _compute(name, value=value)

    return family_member(function, name, doc)


def _binary(name: str, doc: str) -> Callable[..., Scalar]:
    def function(lhs: Number, rhs: Number) -> Scalar:
        return _compute(name, lhs=lhs, rhs=rhs)

    return family_member(function, name, doc)


sqrt = _unary("sqrt", "The square root of a float.")
rsqrt = _unary("rsqrt", "`1 / sqrt(value)`, for a float.")
rcp = _unary("rcp", "`1 / value`, for FP16 or BF16.")
cbrt = _unary("cbrt", "The cube root, for FP32.")
rcbrt = _unary("rcbrt", "`1 / cbrt(value)`, for FP32.")
exp = _unary("exp", "`e ** value`, for a float.")
exp2 = _unary("exp2", "`2 ** value`, for a float.")
exp10 = _unary("exp10", "`10 ** value`, for a float.")
expm1 = _unary("expm1", "`exp(value) - 1`, for FP32. It stays accurate near 0.")
log = _unary("log", "The natural logarithm of a float.")
log2 = _unary("log2", "The logarithm of a float to base 2.")
log10 = _unary("log10", "The logarithm of a float to base 10.")
log1p = _unary("log1p", "`log(1 + value)`, for FP32. It stays accurate near 0.")
sin = _unary("sin", "The sine of a float, in radians of any size.")
cos = _unary("cos", "The cosine of a float, in radians of any size.")
tan = _unary("tan", "The tangent of FP32 radians.")
sinpi = _unary("sinpi", "`sin(pi * value)`, for FP32. A whole number gives a zero of its own sign.")
cospi = _unary("cospi", "`cos(pi * value)`, for FP32.")
tanpi = _unary("tanpi", "`tan(pi * value)`, for FP32. It is +inf at 0.5 and -inf at 1.5.")
asin = _unary("asin", "The inverse sine, for FP32.")
acos = _unary("acos", "The inverse cosine, for FP32.")
atan = _unary("atan", "The inverse tangent, for FP32.")
sinh = _unary("sinh", "The hyperbolic sine, for FP32.")
cosh = _unary("cosh", "The hyperbolic cosine, for FP32.")
tanh = _unary("tanh", "The hyperbolic tangent of a float.")
asinh = _unary("asinh", "The inverse hyperbolic sine, for FP32.")
acosh = _unary("acosh", "The inverse hyperbolic cosine, for FP32.")
atanh = _unary("atanh", "The inverse hyperbolic tangent, for FP32.")
erf = _unary("erf", "The error function, for FP32.")
erfc = _unary("erfc", "`1 - erf(value)`, for FP32. It stays accurate in the tail.")
erfcx = _unary(
    "erfcx", "`exp(value ** 2) * erfc(value)`, for FP32. It is finite for a large value."
)
normcdf = _unary("normcdf", "The standard normal distribution function, for FP32.")
erfinv = _unary("erfinv", "The inverse of `erf`, for FP32 in [-1, 1].")
erfcinv = _unary("erfcinv", "The inverse of `erfc`, for FP32 in [0, 2].")
normcdfinv = _unary("normcdfinv", "The inverse of `normcdf`, for FP32 in [0, 1].")
tgamma = _unary("tgamma", "The gamma function, for FP32.")
lgamma = _unary("lgamma", "`log(abs(tgamma(value)))`, for FP32.")
j0 = _unary("j0", "The Bessel function of the first kind and order 0, for FP32.")
j1 = _unary("j1", "The Bessel function of the first kind and order 1, for FP32.")
y0 = _unary("y0", "The Bessel function of the second kind and order 0, for FP32.")
y1 = _unary("y1", "The Bessel function of the second kind and order 1, for FP32.")
cyl_bessel_i0 = _unary(
    "cyl_bessel_i0", "The modified Bessel function of the first kind and order 0, for FP32."
)
cyl_bessel_i1 = _unary(
    "cyl_bessel_i1", "The modified Bessel function of the first kind and order 1, for FP32."
)
floor = _unary("floor", "Rounds a float down to a whole number of its dtype.")
ceil = _unary("ceil", "Rounds a float up to a whole number of its dtype.")
trunc = _unary("trunc", "Rounds a float toward zero, to a whole number of its dtype.")
abs = _unary(
    "abs", "The magnitude of a float, an INT32 or an INT64. The least integer stays as it is."
)
saturate = _unary("saturate", "Clamps FP32 to [0, 1]. NaN gives 0.")
isnan = _unary("isnan", "Whether a float is NaN.")
isinf = _unary("isinf", "Whether a float is infinite.")
isfinite = _unary("isfinite", "Whether an FP16 or FP32 value is neither infinite nor NaN.")
signbit = _unary("signbit", "The sign bit of an FP32 value, as the INT32 0 or 1.")
logb = _unary("logb", "The binary exponent of an FP32 value, as FP32.")
ilogb = _unary(
    "ilogb", "`logb` as INT32: the least for zero and NaN, and the greatest for an infinity."
)
popcount = _unary("popcount", "The number of set bits of a UINT32 or UINT64, as INT32.")
clz = _unary("clz", "The number of leading zero bits of an INT32 or INT64, as INT32.")
ffs = _unary(
    "ffs", "The lowest set bit of an INT32 or INT64, counted from 1, as INT32. Zero gives 0."
)
brev = _unary("brev", "The bits of a UINT32 or UINT64 in reverse order.")

pow = _binary("pow", "`lhs` to the power `rhs`, for FP32, with the special values of C's `pow`.")
hypot = _binary(
    "hypot", "The length of an FP32 vector. No step overflows, and an infinity wins over a NaN."
)
rhypot = _binary("rhypot", "`1 / hypot(lhs, rhs)`, for FP32.")
fmod = _binary(
    "fmod", "The exact FP32 remainder of a division that truncates. It has the sign of `lhs`."
)
remainder = _binary(
    "remainder", "The exact FP32 remainder of a division that rounds to the nearest, ties to even."
)
fdim = _binary("fdim", "`lhs - rhs` for FP32, or 0 if that is not positive.")
min = _binary(
    "min", "The lesser of two numbers of one dtype. A NaN is ignored, and -0 is below +0."
)
max = _binary(
    "max", "The greater of two numbers of one dtype. A NaN is ignored, and +0 is above -0."
)
min_nan = _binary("min_nan", "The lesser of two FP16 or BF16 values, or NaN if either is.")
max_nan = _binary("max_nan", "The greater of two FP16 or BF16 values, or NaN if either is.")
equ = _binary("equ", "`lhs == rhs` for FP16 or BF16, but true if either is NaN.")
ltu = _binary("ltu", "`lhs < rhs` for FP16 or BF16, but true if either is NaN.")
leu = _binary("leu", "`lhs <= rhs` for FP16 or BF16, but true if either is NaN.")
gtu = _binary("gtu", "`lhs > rhs` for FP16 or BF16, but true if either is NaN.")
geu = _binary("geu", "`lhs >= rhs` for FP16 or BF16, but true if either is NaN.")
mul_hi = _binary("mul_hi", "The upper half of the product of two 32-bit or two 64-bit integers.")
mul_i32_to_i64 = _binary(
    "mul_i32_to_i64", "The whole product of two INT32 as INT64, or of two UINT32 as UINT64."
)
mul24 = _binary(
    "mul24",
    "The wrapping product of the low 24 bits of two INT32, sign-extended, or of two UINT32.",
)
hadd = _binary(
    "hadd", "The average of two INT32 or UINT32, rounded down. The sum does not overflow."
)
rhadd = _binary("rhadd", "As `hadd`, but rounded up.")


@simt_operation()
def atan2(y: Number, x: Number) -> Scalar:
    """The angle of the point `(x, y)`, from -pi to pi, for FP32."""
    return _compute("atan2", y=y, x=x)


@simt_operation()
def norm3d(x: Number, y: Number, z: Number) -> Scalar:
    """As `hypot`, in three dimensions."""
    return _compute("norm3d", x=x, y=y, z=z)


@simt_operation()
def norm4d(x: Number, y: Number, z: Number, w: Number) -> Scalar:
    """As `hypot`, in four dimensions."""
    return _compute("norm4d", x=x, y=y, z=z, w=w)


@simt_operation()
def rnorm3d(x: Number, y: Number, z: Number) -> Scalar:
    """`1 / norm3d(x, y, z)`, for FP32."""
    return _compute("rnorm3d", x=x, y=y, z=z)


@simt_operation()
def rnorm4d(x: Number, y: Number, z: Number, w: Number) -> Scalar:
    """`1 / norm4d(x, y, z, w)`, for FP32."""
    return _compute("rnorm4d", x=x, y=y, z=z, w=w)


@simt_operation()
def jn(order: Number, value: Number) -> Scalar:
    """The Bessel function of the first kind, for FP32. A negative INT32 `order` gives NaN."""
    return _compute("jn", order=order, value=value)


@simt_operation()
def yn(order: Number, value: Number) -> Scalar:
    """The Bessel function of the second kind, for FP32. A negative INT32 `order` gives NaN."""
    return _compute("yn", order=order, value=value)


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
def copysign(magnitude: Number, sign: Number) -> Scalar:
    """The FP32 `magnitude` with the sign bit of `sign`."""
    return _compute("copysign", magnitude=magnitude, sign=sign)


@simt_operation()
def nextafter(value: Number, direction: Number) -> Scalar:
    """The FP32 number next to `value`, on the side of `direction`."""
    return _compute("nextafter", value=value, direction=direction)


@simt_operation()
def ldexp(value: Number, exponent: Number) -> Scalar:
    """`value * 2 ** exponent`, for FP32 and INT32."""
    return _compute("ldexp", value=value, exponent=exponent)


@simt_operation()
def scalbn(value: Number, exponent: Number) -> Scalar:
    """As `ldexp`, but `exponent` may also be INT64."""
    return _compute("scalbn", value=value, exponent=exponent)


@simt_operation()
def sad(lhs: Number, rhs: Number, addend: Number) -> Scalar:
    """The distance between two INT32 or UINT32, plus the UINT32 `addend`, as UINT32."""
    return _compute("sad", lhs=lhs, rhs=rhs, addend=addend)


@simt_operation()
def byte_perm(lhs: Number, rhs: Number, selector: Number) -> Scalar:
    """Picks UINT32 byte `k` from `rhs << 32 | lhs`, at the place `(selector >> 4 * k) & 7`."""
    return _compute("byte_perm", lhs=lhs, rhs=rhs, selector=selector)
