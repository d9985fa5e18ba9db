"""Which unit each register op takes, and by which row of `FIGURES` it is timed."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import FLOATS, DataType
from pypto_mlir.dialects.rule_table import RuleTable
from pypto_mlir.runtime.profiling.figures import Figures


class Unit(Enum):
    PLAIN = auto()
    SPECIAL = auto()
    CROSS_LANE = auto()
    LOAD = auto()
    STORE = auto()


class Instruction(NamedTuple):
    unit: Unit
    hold: int
    latency: int
    adds_hold: bool = False


class _Row(NamedTuple):
    unit: Unit
    name: str


PLAIN, SPECIAL, CROSS_LANE, LOAD, STORE = Unit
RULES = RuleTable[Callable[[Any], _Row]]("row in runtime/profiling/register_costs.py")
_SLOWER_ON_INTEGERS = {"add", "abs_sub", "mul", "prelu", "multiply_add"}
_FIXED: dict[_Row, tuple[Any, ...]] = {
    _Row(PLAIN, "add"): (vf.AddOp, vf.SubOp, vf.AddsOp, vf.SubsOp),
    _Row(PLAIN, "abs_sub"): (vf.AbsSubOp,),
    _Row(PLAIN, "mul"): (vf.MulOp, vf.MulsOp),
    _Row(PLAIN, "prelu"): (vf.PreluOp, vf.LeakyReluOp, vf.MulsCastOp),
    _Row(PLAIN, "multiply_add"): (vf.MulAddDstOp, vf.MulDstAddOp, vf.AxpyOp),
    _Row(PLAIN, "integer"): (vf.AddcOp, vf.SubcOp, vf.MullOp),
    _Row(PLAIN, "simple"): (
        *(vf.MaxOp, vf.MinOp, vf.MaxsOp, vf.MinsOp, vf.ReluOp, vf.BitwiseOp, vf.NotOp, vf.ShiftOp),
        *(vf.SelectOp, vf.MoveOp, vf.MaskSourceOp, vf.MaskLogicOp, vf.MaskGenWithRegTensorOp),
        *(vf.GetMaskSprOp, vf.ClearSprOp),
    ),
    _Row(PLAIN, "arange"): (vf.ArangeOp,),
    _Row(PLAIN, "compare"): (vf.CompareOp,),
    _Row(PLAIN, "cast"): (vf.TruncateOp,),
    _Row(CROSS_LANE, "pair_sum"): (vf.PairReduceSumOp,),
    _Row(CROSS_LANE, "shuffle"): (vf.WeaveOp, vf.ResizeOp, vf.MaskShuffleOp),
    _Row(CROSS_LANE, "permute"): (vf.GatherLanesOp, vf.UnsqueezeOp),
    _Row(CROSS_LANE, "squeeze"): (vf.SqueezeOp,),
    _Row(CROSS_LANE, "histograms"): (vf.HistogramsOp,),
    _Row(LOAD, "load"): (vf.LoadUnalignOp,),
    _Row(LOAD, "wide_load"): (vf.LoadPairOp, vf.LoadBlocksOp, vf.GatherBlocksOp),
    _Row(LOAD, "indexed"): (vf.GatherOp,),
    _Row(STORE, "store"): (
        *(vf.StoreAlignOp, vf.StoreMaskOp, vf.StoreUnalignOp, vf.StoreMaskUnalignOp),
        vf.SqueezeStoreOp,
    ),
    _Row(STORE, "wide_store"): (vf.StorePairOp, vf.StoreBlocksOp),
    _Row(STORE, "indexed"): (vf.ScatterOp,),
}
for _row, _classes in _FIXED.items():
    RULES.on(*_classes)(lambda op, row=_row: row)


def _dtypes(op: Any) -> list[DataType]:
    values = (*op.operands, *op.results)
    return [value.type.dtype for value in values if isinstance(value.type, vf.RegType)]


@RULES.on(vf.AbsOp, vf.NegOp)
def _sign(op: vf.UnaryOp) -> _Row:
    return _Row(PLAIN, "simple" if op.dtype.is_float() else "integer")


@RULES.on(vf.FullOp)
def _full(op: vf.FullOp) -> _Row:
    of_lane = isinstance(op.src.type, vf.RegType)
    return _Row(CROSS_LANE, "lane_broadcast") if of_lane else _Row(PLAIN, "simple")


@RULES.on(vf.AsTypeOp)
def _cast(op: vf.AsTypeOp) -> _Row:
    dtypes = set(_dtypes(op))
    is_quick = DataType.FP32 in dtypes and len(dtypes.intersection(FLOATS)) == 2
    return _Row(PLAIN, "float_cast" if is_quick else "cast")


@RULES.on(vf.MathOp, vf.DivOp)
def _special(op: vf.LanewiseOp) -> _Row:
    if op.dtype.is_int():
        return _Row(PLAIN, "simple")
    name = {vf.ExpOp: "exp", vf.DivOp: "div", vf.SqrtOp: "div"}.get(type(op), "ln")
    return _Row(SPECIAL, f"{name}_f{op.dtype.width}")


@RULES.on(vf.ExpSubOp)
def _exp_sub(op: vf.ExpSubOp) -> _Row:
    return _Row(SPECIAL, "exp_sub")


@RULES.on(vf.ReduceOp)
def _reduce(op: vf.ReduceOp) -> _Row:
    if op.datablock or not isinstance(op, vf.ReduceSumOp):
        return _Row(CROSS_LANE, "block_reduce" if op.datablock else "reduce")
    return _Row(CROSS_LANE, "float_sum" if op.dtype.is_float() else "integer_sum")


@RULES.on(vf.LoadAlignOp, vf.LoadMaskOp)
def _load(op: vf.LoadAlignOp | vf.LoadMaskOp) -> _Row:
    return _Row(LOAD, "wide_load" if op.dist.data.family == "DS" else "load")


def instructions(op: vf.RegisterOp, figures: Figures) -> list[Instruction]:
    """What the device runs for an op: a chain, in which each waits for the one before."""

    def timed(unit: Unit, name: str) -> Instruction:
        hold, latency = figures[f"vf.{name}.hold"], figures[f"vf.{name}.latency"]
        if name in _SLOWER_ON_INTEGERS and dtypes[0].is_int():
            hold = figures["vf.integer_hold"]
        return Instruction(unit, hold, latency, adds_hold=name == "wide_store")

    dtypes, row = _dtypes(op), RULES[type(op)](op)
    first = timed(*row)
    if isinstance(op, vf.Log2Op | vf.Log10Op):
        return [first] + [timed(PLAIN, "mul")] * figures["vf.log_muls"]
    length = 1
    if isinstance(op, vf.DivOp) and op.dtype.is_int():
        length = figures["vf.integer_div_chain"]
    elif row.unit not in (LOAD, STORE) and any(dtype.width == 64 for dtype in dtypes):
        length = figures["vf.b64_chain"]
    return [first] * max(length, 1)
