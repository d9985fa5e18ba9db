"""The keywords of the stores and moves out of Acc."""

from enum import Enum, auto
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.pl import AccToVecMode, STPhase
from pypto_mlir.errors import InvalidArgument, InvalidType
from pypto_mlir.frontend import portability, scalars
from pypto_mlir.frontend.values import Number, Scalar, Tile, describe
from pypto_mlir.releases import forms

__all__ = ["AccToVecMode", "ReluPreMode", "STPhase"]

Scale = Number | Tile | None


class ReluPreMode(Enum):
    NormalRelu = auto()


def _scale_operand(scale: Scale) -> SSAValue | None:
    if scale is None or isinstance(scale, Tile):
        return scale and scale.ssa
    if not isinstance(scale, Scalar):
        return scalars.materialize(scale, DataType.FP32, exactly=True)
    if scale.dtype.is_unsigned():  # Integers in the IR have no sign for the verifier to see.
        raise InvalidType(f"a run-time scale is FP32, INT32 or INT64, not {scale.dtype!r}")
    return scale.ssa


def _scale_bits(bits: Number) -> SSAValue:
    if not scalars.dtype_of(bits).is_int():
        raise InvalidType(
            f"pre_quant_scalar is an integer that holds FP32 bits, but got {describe(bits)}; "
            "give a float as scale="
        )
    return scalars.materialize(bits, DataType.INT64)


def conversion(
    relu_pre_mode: ReluPreMode | None,
    scale: Scale,
    phase: STPhase | None,
    pre_quant_scalar: Number | None = None,
) -> dict[str, Any]:
    """The options of a `pl.CopyingOp`."""
    if pre_quant_scalar is not None and scale is not None:
        raise InvalidArgument("pre_quant_scalar is an older form of scale; give only scale")
    operand = _scale_operand(scale) if pre_quant_scalar is None else _scale_bits(pre_quant_scalar)
    return {"scale": operand, "relu": relu_pre_mode is not None, "phase": phase}


_SCALED_RESULTS = {DataType.UINT8: forms.SCALE_TO_UINT8, DataType.BF16: forms.SCALE_TO_BF16}


def check_portability(op: pl.CopyingOp, result: DataType) -> None:
    """Applies the releases' rules to the conversion of a verified op, which gives `result`."""
    if op.scale is not None and result in _SCALED_RESULTS:
        portability.check(_SCALED_RESULTS[result])
    if isinstance(op, pl.TransferOp) and op.scales_columns:
        if op.relu:
            portability.check(forms.SCALE_TILE_WITH_RELU)
        if op.phase.data is not STPhase.Unspecified:
            portability.check(forms.SCALE_TILE_WITH_PHASE)
