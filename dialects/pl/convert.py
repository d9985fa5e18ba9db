"""Changing the dtype of a tile."""

from enum import Enum, auto
from typing import ClassVar

from xdsl.ir import SSAValue
from xdsl.irdl import (
    irdl_attr_definition,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    prop_def,
)

from pypto_mlir.dialects.attributes import KeywordAttr
from pypto_mlir.dialects.dtypes import F4, DataType, DTypes, listing
from pypto_mlir.dialects.pl.arithmetic import ElementwiseOp
from pypto_mlir.dialects.pl.memory import check_plain_vec_tile
from pypto_mlir.dialects.pl.tiles import tile_type_of
from pypto_mlir.dialects.pl.types import TensorLayout, TileType
from pypto_mlir.errors import InvalidType, NotSupported


class RoundMode(Enum):
    CAST_NONE = auto()
    CAST_RINT = auto()
    CAST_ROUND = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()


@irdl_attr_definition
class RoundModeAttr(KeywordAttr[RoundMode]):
    name = "pl.round_mode"


class QuantMode(Enum):
    SYM = auto()
    ASYM = auto()


@irdl_attr_definition
class QuantModeAttr(KeywordAttr[QuantMode]):
    name = "pl.quant_mode"


TILE_CASTS: dict[DataType, DTypes] = {
    DataType[source]: tuple(DataType[target] for target in targets.split())
    for source, targets in {
        "FP32": "FP32 FP16 BF16 INT16 INT32 INT64 FP8E4M3FN FP8E5M2 HF8",
        "FP16": "FP32 INT8 UINT8 INT16 INT32 HF8",
        "BF16": "FP32 FP16 INT32 FP4E2M1 FP4E1M2",
        "INT8": "FP16 INT16 INT32",
        "UINT8": "FP16 UINT16",
        "INT16": "FP16 FP32 INT32 UINT32 UINT8",
        "INT32": "FP32 INT64 INT16 UINT16 UINT8",
        "UINT32": "INT16 UINT16 UINT8",
        "INT64": "FP32 INT32",
        "FP8E4M3FN": "FP32",
        "FP8E5M2": "FP32",
        "HF8": "FP32",
        "FP4E2M1": "BF16",
        "FP4E1M2": "BF16",
    }.items()
}
"""The dtypes that `pl.cast` can give from each source dtype."""


EVEN_ONLY_TARGETS: DTypes = (DataType.FP8E4M3FN, DataType.FP8E5M2)
"""The targets to which the hardware can only round to nearest even."""


def check_cast(op: ElementwiseOp, out: SSAValue, src: SSAValue, *, may_copy: bool = False) -> None:
    source, target = tile_type_of(src), tile_type_of(out)
    for tile in (target, source):
        check_plain_vec_tile(op, tile)
        if tile.dtype in F4 and tile.data.effective_layout is not TensorLayout.ND:
            op.reject(
                f"on a DN tile of {tile.dtype.keyword} is not supported; use ND", NotSupported
            )
    targets = TILE_CASTS.get(source.dtype, ())
    if may_copy and source.dtype not in targets:
        targets = (source.dtype, *targets)
    if target.dtype not in targets:
        op.reject(
            f"cannot convert {source.dtype.keyword} to {target.dtype.keyword}; "
            f"the targets of {source.dtype.keyword} are {listing(targets)}",
            InvalidType,
        )


@irdl_op_definition
class CastOp(ElementwiseOp):
    """Converts `src` to the dtype of `out`. FP32 to FP32 rounds to a whole number.

    `cast_round` takes ties away from zero, and is what HF8 targets always use. FP8 targets always
    use `cast_rint`. `cast_none` truncates floats to integers and is otherwise `cast_rint`; so is
    `cast_odd`, except from FP32 to FP16. Integer and FP4 targets saturate, with NaN giving 0. Other
    floats overflow as in IEEE 754.

    ```mlir
    pl.cast %out, %src mode(cast_floor)
    ```
    """

    name = "pl.cast"
    DTYPES: ClassVar = tuple(TILE_CASTS)

    out = operand_def(TileType)
    src = operand_def(TileType)
    mode = prop_def(RoundModeAttr, default_value=RoundModeAttr(RoundMode.CAST_ROUND))

    def verify_(self) -> None:
        self.check_dtype(tile_type_of(self.src).dtype)
        check_cast(self, self.out, self.src)


@irdl_op_definition
class QuantOp(ElementwiseOp):
    """Quantises the valid region of `src`, with one `scale` and `offset` per row.

    `sym` gives `rint(src * scale)` as `i8` and ignores `offset`. `asym` gives `rint(src * scale +
    offset)` as `ui8`. Both saturate, with NaN giving 0.

    ```mlir
    pl.quant %out, %src, %scale offset(%offset) mode(asym)
    ```
    """

    name = "pl.quant"
    DTYPES: ClassVar = (DataType.FP32,)

    out = operand_def(TileType)
    src = operand_def(TileType)
    scale = operand_def(TileType)
    offset = opt_operand_def(TileType)
    mode = prop_def(QuantModeAttr, default_value=QuantModeAttr(QuantMode.SYM))

    def verify_(self) -> None:
        self.check_alike(self.src, self.scale)
        if self.mode.data is QuantMode.SYM:
            self.check_tile("out", self.out, DataType.INT8)
        elif self.offset is None:
            self.reject("needs an offset in mode ASYM; pass one, or use SYM")
        else:
            self.check_tile("out", self.out, DataType.UINT8)
            self.check_tile("offset", self.offset, DataType.FP32)


@irdl_op_definition
class DequantOp(ElementwiseOp):
    """`out = (src - offset) * scale` in FP32, with one `scale` and `offset` per row."""

    name = "pl.dequant"
    DTYPES: ClassVar = (DataType.INT8, DataType.INT16)

    out = operand_def(TileType)
    src = operand_def(TileType)
    scale = operand_def(TileType)
    offset = operand_def(TileType)

    def verify_(self) -> None:
        self.check_alike(self.src)
        for role in ("out", "scale", "offset"):
            self.check_tile(role, getattr(self, role), DataType.FP32)
