"""Element types, shared by the kernel language and the IR."""

from enum import Enum

from xdsl.dialects import builtin
from xdsl.ir import Attribute


class DataType(Enum):
    """An element type. Each member is (IR keyword, bits, category, C name)."""

    BOOL = ("i1", 8, "bool", "bool")
    INT4 = ("i4", 4, "signed", "int4b_t")
    UINT4 = ("ui4", 4, "unsigned", "uint4b_t")
    INT8 = ("i8", 8, "signed", "int8_t")
    UINT8 = ("ui8", 8, "unsigned", "uint8_t")
    INT16 = ("i16", 16, "signed", "int16_t")
    UINT16 = ("ui16", 16, "unsigned", "uint16_t")
    INT32 = ("i32", 32, "signed", "int32_t")
    UINT32 = ("ui32", 32, "unsigned", "uint32_t")
    INT64 = ("i64", 64, "signed", "int64_t")
    UINT64 = ("ui64", 64, "unsigned", "uint64_t")
    FP16 = ("f16", 16, "float", "half")
    BF16 = ("bf16", 16, "float", "bfloat16_t")
    FP32 = ("f32", 32, "float", "float")
    FP64 = ("f64", 64, "float", "double")
    FP8 = ("f8", 8, "float", "float8_t")
    FP8E4M3FN = ("f8E4M3FN", 8, "float", "float8_e4m3_t")
    FP8E5M2 = ("f8E5M2", 8, "float", "float8_e5m2_t")
    FP8E8M0 = ("f8E8M0FNU", 8, "float", "float8_e8m0_t")
    HF8 = ("hf8", 8, "float", "hifloat8_t")
    FP4 = ("f4", 4, "float", "float4_t")
    FP4E2M1 = ("f4E2M1FN", 4, "float", "float4_e2m1x2_t")
    FP4E1M2 = ("f4E1M2", 4, "float", "float4_e1m2x2_t")
    HF4 = ("hf4", 4, "float", "hifloat4_t")
    INDEX = INT64

    def __init__(self, keyword: str, width: int, category: str, c_name: str) -> None:
        self.keyword = keyword
        self.width = width
        self.size = max(width // 8, 1)
        """Bytes per lane; two 4-bit values share one."""
        self._category = category
        self._c_name = c_name

    def bits(self) -> int:
        return self.width

    def is_float(self) -> bool:
        return self._category == "float"

    def is_int(self) -> bool:
        return self._category in ("signed", "unsigned")

    def is_signed(self) -> bool:
        return self._category == "signed"

    def is_unsigned(self) -> bool:
        return self._category == "unsigned"

    def to_c_type_string(self) -> str:
        return self._c_name

    def to_string(self) -> str:
        return self.name.lower()

    get_bit = bits
    is_signed_int = is_signed
    is_unsigned_int = is_unsigned
    __str__ = to_string
    __hash__ = object.__hash__  # That of `Enum` is written in Python.

    def __repr__(self) -> str:
        return f"pl.DT_{self.name}"

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest value of an integer type."""
        if self is DataType.BOOL:
            return 0, 1
        if self.is_signed():
            return -(1 << (self.width - 1)), (1 << (self.width - 1)) - 1
        return 0, (1 << self.width) - 1

    def wrap(self, value: int) -> int:
        """The value of this integer type that has the same low bits."""
        lowest, highest = self.limits
        return (value - lowest) % (highest - lowest + 1) + lowest


DTypes = tuple[DataType, ...]

X8: DTypes = (DataType.INT8, DataType.UINT8)
X16: DTypes = (DataType.INT16, DataType.UINT16)
X32: DTypes = (DataType.INT32, DataType.UINT32)
X64: DTypes = (DataType.INT64, DataType.UINT64)
INTEGERS: DTypes = (*X8, *X16, *X32, *X64)
SIGNED: DTypes = tuple(dtype for dtype in INTEGERS if dtype.is_signed())
F16_F32: DTypes = (DataType.FP16, DataType.FP32)
FLOATS: DTypes = (DataType.FP16, DataType.BF16, DataType.FP32)
NUMBERS: DTypes = (*INTEGERS, *FLOATS)
F8: DTypes = (DataType.FP8E4M3FN, DataType.FP8E5M2, DataType.FP8E8M0)
F4: DTypes = (DataType.FP4E2M1, DataType.FP4E1M2)
STORABLE: DTypes = (*NUMBERS, *F8, DataType.HF8, *F4, DataType.FP4, DataType.INT4, DataType.BOOL)
"""The dtypes that a register can hold."""

SCALAR_TYPES: dict[DataType, Attribute] = {
    DataType.BOOL: builtin.i1,
    **{dtype: getattr(builtin, f"i{dtype.width}") for dtype in INTEGERS},
    DataType.FP16: builtin.f16,
    DataType.BF16: builtin.bf16,
    DataType.FP32: builtin.f32,
}
"""The IR type of a scalar. As in `arith` it has no sign: the op that reads it supplies one."""

# Hashing a type is slow.
_SIGNED_DTYPES = {1: DataType.BOOL, **{dtype.width: dtype for dtype in SIGNED}}
_FLOAT_DTYPES = {type(SCALAR_TYPES[dtype]): dtype for dtype in FLOATS}


def integer(width: int, *, signed: bool) -> DataType:
    return DataType[f"{'' if signed else 'U'}INT{width}"]


def scalar_dtype(type_: Attribute, *, unsigned: bool = False) -> DataType | None:
    """The dtype that a scalar IR type stands for, or None for any other type."""
    if type(type_) is not builtin.IntegerType:
        return _FLOAT_DTYPES.get(type(type_))
    is_signless = type_.signedness.data is builtin.Signedness.SIGNLESS
    dtype = _SIGNED_DTYPES.get(type_.width.data) if is_signless else None
    return integer(dtype.width, signed=False) if unsigned and dtype and dtype.is_int() else dtype


def listing(dtypes: DTypes) -> str:
    return ", ".join(dtype.keyword for dtype in dtypes)
