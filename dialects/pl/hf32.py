"""The switch that makes a cube core multiply FP32 operands at the precision of HF32."""

from abc import ABC
from enum import Enum
from typing import ClassVar

from xdsl.dialects.builtin import i64
from xdsl.irdl import irdl_op_definition, operand_def

from pypto_mlir.dialects.base import constant_int
from pypto_mlir.dialects.effects import MAY_FAULT, SPECIAL_REGISTERS, Effects
from pypto_mlir.dialects.pl.special import SpecialRegisterOp
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidVal

HF32_FRACTION_BITS = 10


class HF32RoundMode(Enum):
    NEAREST_AWAY = 0
    NEAREST_EVEN = 1


HF32_MODES = " or ".join(f"{mode.value} ({mode.name})" for mode in HF32RoundMode)


class Hf32Op(SpecialRegisterOp, ABC):
    """Changes how this cube core's later products treat FP32 operands.

    While HF32 is enabled, each is rounded to 10 fraction bits before it is multiplied, in the
    exponent range of FP32. Tiles, biases and sums keep their precision. A block starts with HF32
    disabled and ties rounded to even.
    """

    CORE: ClassVar = Core.CUBE


@irdl_op_definition
class EnableHf32Op(Hf32Op):
    """Enables HF32, and keeps the rounding mode."""

    name = "pl.enable_hf32"


@irdl_op_definition
class DisableHf32Op(Hf32Op):
    """Disables HF32, and keeps the rounding mode."""

    name = "pl.disable_hf32"


@irdl_op_definition
class SetHf32RoundModeOp(Hf32Op):
    """Rounds ties away from zero if `mode` is 0, and to even if it is 1. Any other value faults.

    ```mlir
    pl.set_hf32_round_mode %mode
    ```
    """

    name = "pl.set_hf32_round_mode"

    mode = operand_def(i64)

    def verify_(self) -> None:
        if (mode := constant_int(self.mode)) not in (None, 0, 1):
            self.reject(f"has the mode {mode}, but it must be {HF32_MODES}", InvalidVal)

    def effects(self) -> Effects:
        return [*SPECIAL_REGISTERS.update(), MAY_FAULT]
