"""The cycles of products, of copies on the chip, and of tile ops on pipe V.

Each function takes the headers of an op's forms, and gives the time of each.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import F4, F8, DataType
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.runtime.profiling.events import tile_operands
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.tables import Array

Space = pl.MemorySpace


def _pieces(length: Array, size: int) -> Array:
    return -(-length // size)


def product_cycles(op: pl.ProductOp, forms: Array, figures: Figures) -> Array:
    width = pl.tile_type_of(op.tiles["lhs"]).dtype.width
    rate, k0 = figures[f"product.b{width}.rate"], figures[f"product.b{width}.k0"]
    fractals = _pieces(forms["rows"], pl.FRACTAL_ROWS) * _pieces(forms["columns"], pl.FRACTAL_ROWS)
    return figures["product.start"] + fractals * _pieces(forms["detail"], k0) * k0 / rate


def path_of(op: Any) -> tuple[Space, Space] | None:
    """From where to where an op copies on the chip."""
    if isinstance(op, pl.TileCopyOp):
        return op.path
    return (Space.Mat, Space.Left) if isinstance(op, pl.Img2ColOp) else None


def copy_cycles(op: Any, forms: Array, figures: Figures) -> Array:
    """Of a copy between two memories, or a fill of Mat, which is timed as a copy from Vec."""
    (source, target), size = path_of(op) or (Space.Vec, Space.Mat), forms["bytes"]
    if source is Space.Mat:
        rate = "from_mat.rate" if target in (Space.Left, Space.Right) else "from_mat.row_rate"
        return figures["from_mat.start"] + size / figures[rate]
    if source is Space.Vec:
        return figures["vec_to_mat.start"] + size / figures["vec_to_mat.rate"]
    writing = size / figures["from_acc.rate"] / (2 if op.vec_mode in pl.DUAL_MODES else 1)
    if op.specs[0].effective_layout is pl.TensorLayout.DN:
        writing *= figures["from_acc.transposing"]
    reading = forms["rows"] * forms["columns"] / figures["from_acc.elements"]
    return figures["from_acc.start"] + np.maximum(reading, writing)


STEPS = RuleTable[Callable[[Any], list[str]]]("row in runtime/profiling/tile_costs.py")
"""The passes that an op makes over its tiles, each by the name of its figure."""
_FIXED: dict[str, tuple[Any, ...]] = {
    "unary": (
        *(pl.NotOp, pl.NegOp, pl.AbsOp, pl.ReluOp, pl.TileFillOp, pl.TileCopyOp, pl.FillPadOp),
        pl.ExpandOp,
    ),
    "binary": (pl.XorOp, pl.PartialOp),
    "select": (pl.SelectOp,),
    "compare": (pl.TileCompareOp,),
    "reduction": (pl.ReductionOp,),
    "arg_reduction": (pl.ArgReductionOp,),
    "irregular": (
        *(pl.TransposeOp, pl.GatherOp, pl.GatherCompareOp, pl.GatherBlocksOp, pl.GatherMaskOp),
        *(pl.ScatterOp, pl.HistogramOp, pl.SortingOp, pl.RemOp),
    ),
    "binary unary": (pl.AddReluOp, pl.SubReluOp, pl.AxpyOp),
    "binary binary": (pl.MulAddDstOp, pl.FusedMulAddOp, pl.AddcOp),
    "binary binary unary": (pl.FusedMulAddReluOp,),
}
for _names, _classes in _FIXED.items():
    STEPS.on(*_classes)(lambda op, names=_names: names.split())


def _dtype(tile: Any) -> DataType:
    return pl.tile_type_of(tile).dtype


@STEPS.on(pl.TileBinaryOp)
def _binary(op: pl.TileBinaryOp) -> list[str]:
    return ["binary" if len(tile_operands(op)) > 2 else "unary"]


@STEPS.on(pl.ExpOp, pl.LogOp, pl.SqrtOp, pl.RecipOp, pl.RsqrtOp, pl.DivOp, pl.ExpandDivOp)
def _special(op: Any) -> list[str]:
    dtype, name = _dtype(op.target), "rsqrt" if isinstance(op, pl.RsqrtOp) else "special"
    return [f"{name}_f{dtype.width}" if dtype.is_float() else "irregular"]


@STEPS.on(pl.ExpandExpDifOp)
def _exp_difference(op: pl.ExpandExpDifOp) -> list[str]:
    return ["unary", *_special(op)]


@STEPS.on(pl.CastOp)
def _cast(op: Any) -> list[str]:
    target, source = map(_dtype, op.operands[:2])
    if target in (*F8, *F4) or (target, source) == (DataType.HF8, DataType.FP32):
        return ["cast_to_narrow"]
    return ["cast_from_narrow" if source in (*F8, DataType.HF8) else "unary"]


@STEPS.on(pl.FusedCastOp)
def _fused_cast(op: pl.FusedCastOp) -> list[str]:
    return ["binary", *["unary"] * (not isinstance(op, pl.MulCastOp)), *_cast(op)]


@STEPS.on(pl.QuantOp, pl.DequantOp)
def _quantize(op: pl.QuantOp | pl.DequantOp) -> list[str]:
    is_symmetric = isinstance(op, pl.QuantOp) and op.mode.data is pl.QuantMode.SYM
    return ["unary"] * (1 if is_symmetric else 2) + _cast(op)


def tile_cycles(op: Any, forms: Array, figures: Figures) -> Array:
    steps, rows, columns = STEPS[type(op)](op), forms["rows"], forms["columns"]
    broadcasts = isinstance(op, pl.ExpandOp | pl.QuantOp | pl.DequantOp)
    reduces = isinstance(op, pl.ReductionOp)
    data = (tile for tile in tile_operands(op) if tile is not getattr(op, "tmp", None))
    lanes = 8 * vf.REGISTER_BYTES // max(_dtype(tile).width for tile in data)
    is_flat = (forms["detail"] != 0) & (not broadcasts and not reduces)
    registers = np.where(is_flat, _pieces(rows * columns, lanes), rows * _pieces(columns, lanes))
    each_step = figures["tile.start"] + figures["tile.row"] * np.where(is_flat, 0, rows)
    cycles = len(steps) * each_step + registers * sum(figures[f"tile.{name}"] for name in steps)
    if len(steps) > 1 or broadcasts:
        return cycles * figures["tile.fused_factor" if len(steps) > 1 else "tile.broadcast_factor"]
    return cycles + reduces * figures["tile.reduction_start"]
