"""`vf-infer-signs`: registers of floats whose sign bits are known to be clear."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints, pl, vf
from pypto_mlir.dialects.walking import ops_in


@dataclass(frozen=True)
class InferSignsPass(ModulePass):
    """Sign analysis: give `hint.nonneg` to each float maximum of absolute values and zeros.

    Floats without a sign are ordered as their bits are, so an integer maximum will do.
    """

    name = "vf-infer-signs"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        nonnegative = set[SSAValue]()
        for inner in ops_in(op):
            if isinstance(inner, vf.LanewiseOp) and inner.old is not None:
                continue  # Its inactive lanes may hold anything.
            if isinstance(inner, vf.AbsOp | pl.ZeroOp):
                nonnegative.add(inner.result)
            elif (
                isinstance(inner, vf.MaxOp | vf.SelectOp) and {inner.lhs, inner.rhs} <= nonnegative
            ):
                nonnegative.add(inner.result)
                if isinstance(inner, vf.MaxOp) and inner.dtype.is_float():
                    hints.NONNEG.set(inner)
            elif (
                isinstance(inner, vf.ReduceMaxOp)
                and inner.src in nonnegative
                and inner.dtype.is_float()
            ):
                hints.NONNEG.set(inner)
