"""Changing the dtype of a thread's value."""

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def, result_def

from pypto_mlir.dialects.dtypes import FLOATS, INTEGERS, NUMBERS, X8, X16, X32, X64, DataType
from pypto_mlir.dialects.pl.convert import RoundMode, RoundModeAttr
from pypto_mlir.dialects.simt.base import LanewiseOp
from pypto_mlir.errors import InvalidType

HALVES = (DataType.FP16, DataType.BF16)

_F16, _BF16, _F32, _WIDE = (DataType.FP16,), (DataType.BF16,), (DataType.FP32,), (*X32, *X64)
_NONE = (RoundMode.CAST_NONE,)
_FOUR = (RoundMode.CAST_RINT, RoundMode.CAST_FLOOR, RoundMode.CAST_CEIL, RoundMode.CAST_TRUNC)
_FIVE = (*_FOUR, RoundMode.CAST_ROUND)

CASTS: dict[tuple[DataType, DataType], tuple[RoundMode, ...]] = {
    (source, target): modes
    for sources, targets, modes in (
        *(((dtype,), (dtype,), _NONE) for dtype in FLOATS),
        (INTEGERS, INTEGERS, _NONE),
        (HALVES, _F32, _NONE),
        (_F32, _F16, (*_NONE, *_FIVE, RoundMode.CAST_ODD)),
        (_F32, (*_BF16, *_WIDE), (*_NONE, *_FIVE)),
        (_WIDE, _F32, (*_NONE, *_FIVE)),
        (_F16, (*_BF16, *_WIDE), _FIVE),
        (_BF16, (*_F16, *_WIDE), _FIVE),
        (_WIDE, HALVES, _FIVE),
        (HALVES, X16, _FOUR),
        (X16, HALVES, _FOUR),
        (HALVES, X8, (RoundMode.CAST_TRUNC,)),
    )
    for source in sources
    for target in targets
}
"""The modes of `simt.cast` for each source and target."""


def rounding_of(mode: RoundMode, target: DataType) -> RoundMode:
    """How a cast rounds: as its mode says, if it has one."""
    if mode is not RoundMode.CAST_NONE:
        return mode
    return RoundMode.CAST_TRUNC if target.is_int() else RoundMode.CAST_RINT


def first_rounding_of(mode: RoundMode, source: DataType, target: DataType) -> RoundMode:
    """How a 64-bit integer is rounded to FP32, on its way to any float."""
    if source is DataType.UINT64 and target is DataType.BF16:
        return RoundMode.CAST_RINT
    return rounding_of(mode, target)


@irdl_op_definition
class CastOp(LanewiseOp):
    """Converts a number, and rounds it by `mode`.

    | From | To | Modes |
    |---|---|---|
    | Any dtype; an integer | Itself; an integer | none |
    | `f16`, `bf16` | `f32` | none |
    | `f32` | `f16` | none, the five, odd |
    | `f32` | `bf16`, words | none, the five |
    | Words | `f32` | none, the five |
    | `f16`, `bf16` | Each other, words | The five |
    | Words | `f16`, `bf16` | The five |
    | `f16`, `bf16` | 16-bit integers, and back | The five but round |
    | `f16`, `bf16` | 8-bit integers | trunc |

    Words are integers of 32 or 64 bits, and the five are rint, round, floor, ceil and trunc.
    `cast_none` truncates to an integer, and rounds a float to nearest even. `unsigned` describes
    the source if that is an integer, and the result otherwise.

    A float is clamped to an integer's range, and NaN gives 0. A float result overflows as IEEE 754
    has it for the direction. Integers of 64 bits reach `f16` and `bf16` through `f32`, so they are
    rounded twice; from unsigned to `bf16` the first rounding is to nearest even.

    ```mlir
    %bin = simt.cast %x mode(cast_floor) unsigned : i32
    ```
    """

    name = "simt.cast"

    source = operand_def()
    mode = prop_def(RoundModeAttr, default_value=RoundModeAttr(RoundMode.CAST_NONE))
    unsigned = opt_prop_def(UnitAttr)
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        source, target = self.dtype_of(self.source), self.dtype_of(self.result)
        self.check_dtype(source, NUMBERS)
        self.check_dtype(target, NUMBERS)
        between_integers = source.is_int() and target.is_int()
        pair = "integers" if between_integers else f"{source.keyword} to {target.keyword}"
        if not (modes := CASTS.get((source, target))):
            self.reject(f"cannot convert {pair}; cast to a 32-bit integer first", InvalidType)
        if (mode := self.mode.data) not in modes:
            names = ", ".join(allowed.name for allowed in modes)
            self.reject(f"cannot convert {pair} with the mode {mode.name}; use {names}")


@irdl_op_definition
class BitcastOp(LanewiseOp):
    """The bits of a float as an integer of its width, or the reverse. NaNs keep their payloads.

    ```mlir
    %bits = simt.bitcast %x : i32
    ```
    """

    name = "simt.bitcast"

    source = operand_def()
    result = result_def()

    def verify_(self) -> None:
        super().verify_()
        source, target = self.dtype_of(self.source), self.dtype_of(self.result)
        if source.width != target.width or source.is_float() == target.is_float():
            between_integers = source.is_int() and target.is_int()  # Their types have no sign.
            pair = "two integers" if between_integers else f"{source.keyword} and {target.keyword}"
            self.reject(
                f"takes a float to an integer of the same width, or back, but got {pair}",
                InvalidType,
            )
