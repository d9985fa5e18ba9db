"""The keywords of the stores and moves out of Acc."""

from enum import Enum, auto
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import AccToVecMode, STPhase
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.values import Number, Scalar, Tile

__all__ = ["AccToVecMode", "ReluPreMode", "STPhase"]

Scale = Number | Tile | None


class ReluPreMode(Enum):
    NormalRelu = auto()


def _scale_operand(scale: Scale) -> SSAValue | None:
    if scale is None or isinstance(scale, Tile):
        return scale and scale.ssa
    if not isinstance(scale, Scalar):
        return scalars.materialize(scale, DataType.FP32)
    if scale.dtype.is_unsigned():  # Integers in the IR have no sign for the verifier to see.
        raise InvalidType(f"a run-time scale is FP32, INT32 or INT64, not {scale.dtype!r}")
    return scale.ssa


def conversion(
    relu_pre_mode: ReluPreMode | None, scale: Scale, phase: STPhase | None
) -> dict[str, Any]:
    """The options of a `pl.CopyingOp`."""
    return {"scale": _scale_operand(scale), "relu": relu_pre_mode is not None, "phase": phase}
