"""What one thread computes with: typed scalars that have Python's operators, and containers.

Types are dynamic here. Where paths meet, a scalar keeps the dtype that it had on its own path.
BOOL is Python's `bool`.
"""

import math
import operator
import struct

import numpy as np


class InvalidProgram(Exception):
    """A thread did something that is a run-time error, or that has no defined result."""


class Integer:
    is_float = False

    def __init__(self, name):
        self.name, self.numpy = name, np.dtype(name.lower())
        self.width = 8 * self.numpy.itemsize
        self.least, self.greatest = np.iinfo(self.numpy).min, np.iinfo(self.numpy).max
        self._count = 1 << self.width

    def fit(self, number):
        return (number - self.least) % self._count + self.least


class Float:
    is_float = True

    def __init__(self, name, code):
        self.name, self.numpy, self._format = name, np.dtype(code), struct.Struct(code)
        self.width = 8 * self.numpy.itemsize

    def fit(self, number):
        if isinstance(number, int):  # A double would round a long integer twice.
            number = np.float32(np.int64(number) if number < 0 else np.uint64(number))
        try:
            return self._format.unpack(self._format.pack(number))[0]
        except OverflowError:
            return math.copysign(math.inf, number)


I8, I16, I32, I64 = (Integer(f"INT{width}") for width in (8, 16, 32, 64))
U8, U16, U32, U64 = (Integer(f"UINT{width}") for width in (8, 16, 32, 64))
F16, F32 = Float("FP16", "e"), Float("FP32", "f")
DTYPES = (I8, I16, I32, I64, U8, U16, U32, U64, F16, F32)


class Scalar:
    __slots__ = ("dtype", "number")

    def __init__(self, dtype, number):
        self.dtype, self.number = dtype, dtype.fit(number)

    def __bool__(self):
        return self.number != 0

    def __index__(self):
        return self.number

    def __neg__(self):
        return Scalar(self.dtype, -self.number)

    def __invert__(self):
        return Scalar(self.dtype, ~self.number)

    def __repr__(self):
        return f"{self.dtype.name}({self.number})"


def typed(value):
    """A scalar as it is, and a Python number or a BOOL with its default dtype."""
    if type(value) is Scalar:
        return value
    if isinstance(value, float):
        return Scalar(F32, value)
    return Scalar(I64 if value <= I64.greatest else U64, value)


def promoted(lhs, rhs):
    """The common type of two operands, and their numbers in it."""
    lhs, rhs = typed(lhs), typed(rhs)
    left, right = lhs.dtype, rhs.dtype
    if left is right:
        return left, lhs.number, rhs.number
    common = F32 if left.is_float != right.is_float else right if right.width > left.width else left
    return common, common.fit(lhs.number), common.fit(rhs.number)


def _arithmetic(function):
    def apply(lhs, rhs):
        dtype, left, right = promoted(lhs, rhs)
        try:
            return Scalar(dtype, function(left, right))
        except ZeroDivisionError:
            raise InvalidProgram("division by zero") from None

    return apply


def _shift(function):
    def apply(lhs, rhs):
        dtype, left, count = promoted(lhs, rhs)
        if not 0 <= count < dtype.width:
            raise InvalidProgram(f"a shift of {dtype.name} by {count}")
        return Scalar(dtype, function(left, count))

    return apply


def _comparison(function):
    return lambda lhs, rhs: function(*promoted(lhs, rhs)[1:])


def _true_division(lhs, rhs):
    lhs, rhs = (x if x.dtype.is_float else Scalar(F32, x.number) for x in map(typed, (lhs, rhs)))
    dtype, left, right = promoted(lhs, rhs)
    return Scalar(dtype, left / right if right else left * math.copysign(math.inf, right))


def _define_operators():
    def define(name, function):
        setattr(Scalar, f"__{name}__", function)
        setattr(Scalar, f"__r{name}__", lambda rhs, lhs: function(lhs, rhs))

    define("truediv", _true_division)
    for name in ("add", "sub", "mul", "floordiv", "mod", "and", "or", "xor"):
        define(name, _arithmetic(getattr(operator, f"__{name}__")))
    for name in ("lshift", "rshift"):
        define(name, _shift(getattr(operator, name)))
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        setattr(Scalar, f"__{name}__", _comparison(getattr(operator, name)))


_define_operators()


def _extremum(choose):
    """A NaN is ignored, and -0 is below +0."""

    def of_numbers(*numbers):
        known = [number for number in numbers if number == number] or numbers
        return choose(known, key=lambda number: (number, math.copysign(1, number)))

    return _arithmetic(of_numbers)


minimum, maximum = _extremum(min), _extremum(max)


def cast(value, dtype):
    """`simt.cast` in its default mode."""
    number = typed(value).number
    if isinstance(number, float) and not dtype.is_float:
        number = 0 if math.isnan(number) else int(min(max(number, dtype.least), dtype.greatest))
    return Scalar(dtype, number)


class Range:
    """`pl.range`."""

    def __init__(self, *bounds):
        bounds = [I64.fit(typed(bound).number) for bound in bounds]
        if len(bounds) == 3 and bounds[2] < 1:
            raise InvalidProgram(f"the step {bounds[2]}")
        self._numbers = range(*bounds)

    def __iter__(self):
        return (Scalar(I64, number) for number in self._numbers)

    def __contains__(self, value):
        return typed(value).number in self._numbers


class Container:
    """A tensor or a tile, whose elements are those of an array."""

    def __init__(self, array):
        self.array, self.shape = array, tuple(map(typed, array.shape))
        self.dtype = next((dtype for dtype in DTYPES if dtype.numpy == array.dtype), bool)

    def _place(self, indices):
        place = tuple(map(operator.index, indices if isinstance(indices, tuple) else [indices]))
        for index, extent in zip(place, self.array.shape, strict=True):
            if not 0 <= index < extent:
                raise InvalidProgram(f"the index {place} in the shape {self.array.shape}")
        return place

    def __getitem__(self, indices):
        number = self.array.item(self._place(indices))
        return number if self.dtype is bool else Scalar(self.dtype, number)

    def __setitem__(self, indices, value):
        element = bool(value) if self.dtype is bool else cast(value, self.dtype).number
        self.array[self._place(indices)] = element
