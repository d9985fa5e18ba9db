"""The conversion that stores and moves apply to data on its way out of Acc."""

from abc import ABC
from enum import Enum, auto
from typing import Any

from xdsl.dialects.builtin import UnitAttr, f32, i32, i64
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_attr_definition,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    traits_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import FLOATS, X8, X64, DataType, DTypes, listing
from pypto_mlir.dialects.pl.pipes import PipedOp
from pypto_mlir.dialects.pl.types import MemorySpace, TileType
from pypto_mlir.dialects.placement import InKernel
from pypto_mlir.errors import InvalidShape, InvalidTile, InvalidType

_HALVES: DTypes = (DataType.FP16, DataType.BF16)
_TARGETS: dict[tuple[DataType, bool], DTypes] = {
    (DataType.FP32, False): FLOATS,
    (DataType.FP32, True): (*X8, *FLOATS, DataType.HF8, DataType.FP8E4M3FN),
    (DataType.INT32, False): (DataType.INT32,),
    (DataType.INT32, True): (*X8, *_HALVES),
}
"""The dtypes that a copy out of Acc can give, by Acc's dtype and whether there is a scale."""


class STPhase(Enum):
    Unspecified = auto()
    Partial = auto()
    Final = auto()


class AccToVecMode(Enum):
    SingleModeVec0 = auto()
    SingleModeVec1 = auto()
    DualModeSplitM = auto()
    DualModeSplitN = auto()


DUAL_MODES = (AccToVecMode.DualModeSplitM, AccToVecMode.DualModeSplitN)


@irdl_attr_definition
class STPhaseAttr(KeywordAttr[STPhase]):
    name = "pl.st_phase"


@irdl_attr_definition
class AccToVecModeAttr(KeywordAttr[AccToVecMode]):
    name = "pl.acc_to_vec_mode"


class CopyingOp(PipedOp, ABC):
    """A copy out of a tile or into one.

    If its source is in Acc, it converts each element on the way. First `relu` turns negatives into
    zero, then `scale` multiplies in FP32, and the result is rounded to the destination's dtype: to
    nearest even, but for HF8 with ties away from zero. 8-bit results saturate. `phase` orders pipes
    on the device and changes no value.

    A scale is an `f32`, an integer whose low 32 bits are one, or a Scaling tile with such a word
    for each column. Only 10 bits of its mantissa count. For 8-bit integer results, bits 45..37 of
    a tile's word are a signed offset, and bit 46 chooses signed saturation.
    """

    scale = opt_operand_def()
    relu = opt_prop_def(UnitAttr)
    phase = prop_def(STPhaseAttr, default_value=STPhaseAttr(STPhase.Unspecified))

    traits = traits_def(InKernel())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)

    @property
    def scales_columns(self) -> bool:
        return self.scale is not None and isinstance(self.scale.type, TileType)

    def check_no_conversion(self) -> None:
        if self.scale is not None or self.relu or self.phase.data is not STPhase.Unspecified:
            self.reject("takes relu, scale and phase only from an Acc tile")

    def check_conversion(self, source: DataType, target: DataType, *, is_store: bool) -> None:
        self.check_dtype(source, (DataType.FP32, DataType.INT32))
        is_scaled = self.scale is not None
        targets = _TARGETS[source, is_scaled]
        if is_store and not is_scaled and source is DataType.INT32:
            targets += _HALVES
        if target not in targets:
            self.reject(
                f"cannot convert {source.keyword} to {target.keyword} "
                f"{'with' if is_scaled else 'without'} a scale; it can give {listing(targets)}",
                InvalidType,
            )
        if self.scale is not None:
            self._check_scale(self.scale.type)

    def _check_scale(self, scale: Any) -> None:
        if not isinstance(scale, TileType):
            if scale not in (f32, i32, i64):
                self.reject(
                    f"needs an f32, i32, i64 or a tile for its scale, but got {scale}", InvalidType
                )
            return
        if scale.space is not MemorySpace.Scaling:
            self.reject(
                f"needs its scale tile in Scaling, but it is in {scale.space.name}", InvalidTile
            )
        if scale.dtype not in X64:
            self.reject(f"needs a scale tile of i64, not {scale.dtype.keyword}", InvalidType)
        if scale.shape[0] != 1 or scale.shape[1] % 16:
            self.reject(
                f"has a scale tile of shape {list(scale.shape)}; scales are per column, so make "
                "it [1, N] with N a multiple of 16",
                InvalidShape,
            )
