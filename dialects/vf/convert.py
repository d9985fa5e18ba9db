"""Changing the dtype of a register."""

from abc import ABC
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import FLOATS, SCALAR_TYPES, STORABLE, DataType, listing
from pypto_mlir.dialects.vf.base import AnyMask, DataOp, RegisterOp, UnaryOp
from pypto_mlir.dialects.vf.types import RegType
from pypto_mlir.errors import InvalidType


class CastLayout(Enum):
    ZERO = auto()
    ONE = auto()
    TWO = auto()
    THREE = auto()


@irdl_attr_definition
class CastLayoutAttr(KeywordAttr[CastLayout]):
    name = "vf.layout"


class VFRoundMode(Enum):
    CAST_RINT = auto()
    CAST_ROUND = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()
    CAST_HYBRID = auto()


@irdl_attr_definition
class VFRoundModeAttr(KeywordAttr[VFRoundMode]):
    name = "vf.round_mode"


class SaturateMode(Enum):
    OFF = auto()
    ON = auto()


class Conversion(NamedTuple):
    """The options of `vf.astype` for one pair of dtypes."""

    round_modes: tuple[VFRoundMode, ...]
    """The rounding modes, with the default first. A pair that never rounds has none."""
    selects_saturation: bool


_EVEN = (VFRoundMode.CAST_RINT,)
_USUAL = tuple(VFRoundMode[f"CAST_{name}"] for name in ("RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"))
_AWAY = (VFRoundMode.CAST_ROUND, VFRoundMode.CAST_HYBRID)

CONVERSIONS: dict[tuple[DataType, DataType], Conversion] = {
    (DataType[source], DataType[target]): Conversion(round_modes, selects_saturation)
    for sources, targets, round_modes, selects_saturation in (
        ("FP32", "FP16", (*_USUAL, VFRoundMode.CAST_ODD), True),
        ("FP32", "BF16 INT16 INT32 INT64", _USUAL, True),
        ("FP32", "FP8E4M3FN FP8E5M2", _EVEN, True),
        ("FP32 FP16", "HF8", _AWAY, True),
        ("FP16 BF16 HF8 FP8E4M3FN FP8E5M2 INT16", "FP32", (), False),
        ("FP16", "BF16 INT32", _USUAL, False),
        ("FP16", "INT4 INT8 UINT8 INT16", _USUAL, True),
        ("BF16", "FP16 INT32", _USUAL, True),
        ("BF16", "FP4E2M1 FP4E1M2", _USUAL, False),
        ("BF16", "FP8E8M0", (), False),
        ("HF8 INT4 INT8 UINT8", "FP16", (), False),
        ("FP8E8M0 FP4E2M1 FP4E1M2 INT4", "BF16", (), False),
        ("INT4 INT8", "INT16", (), False),
        ("INT8 INT16", "INT32", (), False),
        ("UINT8", "UINT16", (), False),
        ("UINT8 INT16 UINT16", "UINT32", (), False),
        ("INT16", "INT4", (), True),
        ("INT16 UINT16", "UINT8", (), True),
        ("INT16", "FP16", _USUAL, False),
        ("INT32 UINT32", "UINT8 INT16 UINT16", (), True),
        ("INT32", "INT64", (), False),
        ("INT32 INT64", "FP32", _USUAL, False),
        ("INT64", "INT32", (), True),
    )
    for source in sources.split()
    for target in targets.split()
}
"""The pairs of source and target that `vf.astype` takes."""


class ConvertingOp(DataOp, ABC):
    """Converts lanes to a dtype of any width.

    With `R` the ratio of the widths and `k` the layout, narrow lane `R * i + k` goes with wide lane
    `i`. Between 4 and 16 bits, the low and the high half of byte `4 * j + k` go with lanes `2 * j`
    and `2 * j + 1`. Equal widths ignore the layout. The mask governs the lanes of the source; two
    values that share a byte follow the first one's bit. Every other bit of the result is zero.
    """

    result = result_def(RegType)
    layout = prop_def(CastLayoutAttr, default_value=CastLayoutAttr(CastLayout.ZERO))

    traits = traits_def(Pure())

    @property
    def target(self) -> DataType:
        return self.result.type.dtype

    @property
    def ratio(self) -> int:
        narrow, wide = sorted((self.dtype.width, self.target.width))
        return wide // narrow

    @property
    def position(self) -> int:
        """Which of the narrow lanes within each wide one is used."""
        return list(CastLayout).index(self.layout.data) if self.ratio > 1 else 0

    def check_layout(self) -> None:
        if self.position >= self.ratio:
            allowed = " or ".join(layout.name for layout in list(CastLayout)[: self.ratio])
            self.reject(
                f"from {self.dtype.keyword} to {self.target.keyword} has no layout "
                f"{self.layout.data.name}; use {allowed}"
            )


@irdl_op_definition
class AsTypeOp(ConvertingOp):
    """The values of `src` in another dtype, rounded once. Subnormals are kept, in and out.

    `round_mode` defaults to `cast_rint`, or for `hf8` to `cast_round`, which `cast_hybrid` equals.
    A pair that never rounds ignores it.

    | Conversion | Not saturating | Saturating |
    |---|---|---|
    | To an integer | Keeps the low bits. Infinity gives the limit, NaN 0 | Clamps. NaN gives 0 |
    | To a float | As IEEE 754, but NaN where `f8E4M3FN` lacks infinity | Clamps. NaN gives 0 |

    While CTRL bit 60 is clear, `saturate` alone decides. While it is set, as at launch, integer
    results saturate unless bit 59 is set, and float results if bit 48 is clear or `saturate` is
    given. With bit 50 set, NaN survives saturation to `f8E4M3FN` and `f8E5M2`.

    Some pairs have no choice. Results in 4-bit floats, and `i16` to `ui32`, always saturate;
    results in `f32`, and `f16` to `bf16`, never do. `f8E8M0FNU` takes the exponent field of a
    `bf16`, with 0xFE for infinity.

    ```mlir
    %odd = vf.astype %floats, %mask round_mode(cast_floor) saturate layout(one) : !vf.reg<f16>
    ```
    """

    name = "vf.astype"
    DTYPES: ClassVar = tuple(d for d in STORABLE if any(d is source for source, _ in CONVERSIONS))

    src = operand_def(RegType)
    mask = opt_operand_def(AnyMask)
    round_mode = opt_prop_def(VFRoundModeAttr)
    saturate = opt_prop_def(UnitAttr)

    @property
    def conversion(self) -> Conversion:
        return CONVERSIONS[self.dtype, self.target]

    @property
    def rounding(self) -> VFRoundMode:
        """The rounding mode in effect."""
        if not (modes := self.conversion.round_modes):
            return VFRoundMode.CAST_RINT
        return modes[0] if self.round_mode is None else self.round_mode.data

    def check(self) -> None:
        self.check_dtype(self.dtype)
        pair = f"{self.dtype.keyword} to {self.target.keyword}"
        if (self.dtype, self.target) not in CONVERSIONS:
            targets = tuple(dtype for dtype in STORABLE if (self.dtype, dtype) in CONVERSIONS)
            self.reject(
                f"cannot convert {pair}; from {self.dtype!r} it gives {listing(targets)}",
                InvalidType,
            )
        self.check_layout()
        if (modes := self.conversion.round_modes) and self.rounding not in modes:
            allowed = ", ".join(mode.name for mode in modes)
            self.reject(f"cannot round {pair} by {self.rounding.name}; use one of {allowed}")


@irdl_op_definition
class MulsCastOp(ConvertingOp):
    """The `f32` product of `src` and a scalar, rounded to `f16` with ties away from zero.

    Overflow gives infinity. While CTRL bit 48 is clear, the result is clamped and NaN gives 0.

    ```mlir
    %halves = vf.muls_cast %floats, %scale, %mask layout(one) : !vf.reg<f16>
    ```
    """

    name = "vf.muls_cast"
    DTYPES: ClassVar = (DataType.FP32,)

    src = operand_def(RegType)
    scalar = operand_def()
    mask = opt_operand_def(AnyMask)

    def check(self) -> None:
        self.check_dtype(self.dtype)
        self.check_type("scalar", self.scalar, SCALAR_TYPES[self.dtype])
        if self.target is not DataType.FP16:
            self.reject(f"gives only f16 (pl.DT_FP16), not {self.target.keyword}", InvalidType)
        self.check_layout()


@irdl_op_definition
class TruncateOp(UnaryOp):
    """`src` rounded to a whole number, by default toward zero.

    Infinities, NaN and the sign carry over. `round_mode` is any but `cast_odd` and `cast_hybrid`.

    ```mlir
    %whole = vf.truncate %floats, %mask round_mode(cast_floor) : !vf.reg<f32>
    ```
    """

    name = "vf.truncate"
    DTYPES: ClassVar = FLOATS

    round_mode = opt_prop_def(VFRoundModeAttr)

    @property
    def rounding(self) -> VFRoundMode:
        return self.round_mode.data if self.round_mode else VFRoundMode.CAST_TRUNC

    def check(self) -> None:
        super().check()
        if self.rounding in (VFRoundMode.CAST_ODD, VFRoundMode.CAST_HYBRID):
            self.reject(
                f"does not round by {self.rounding.name}; use CAST_RINT, CAST_ROUND, CAST_FLOOR, "
                "CAST_CEIL or CAST_TRUNC"
            )


@irdl_op_definition
class BitCastOp(RegisterOp):
    """The same 256 bytes under another dtype, of any width.

    ```mlir
    %words = vf.bit_cast %bytes : !vf.reg<ui32>
    ```
    """

    name = "vf.bit_cast"
    DTYPES: ClassVar = STORABLE

    src = operand_def(RegType)
    result = result_def(RegType)

    traits = traits_def(Pure())


NEAREST_MODES = (VFRoundMode.CAST_RINT, VFRoundMode.CAST_ROUND, VFRoundMode.CAST_HYBRID)
