"""`vf-relax-nans`: arithmetic whose NaNs need not be made canonical."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import hints
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.nans import computes_nans, observed_values


@dataclass(frozen=True)
class RelaxNansPass(ModulePass):
    """Give `hint.any_nan` to float arithmetic if nothing can observe the bits of its NaNs.

    Arithmetic gives one canonical NaN, which costs a compare and a select after each op. Only the
    last op before a store, or before an op on bits, has to pay that.
    """

    name = "vf-relax-nans"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        candidates = [inner for inner in ops_in(op) if computes_nans(inner)]
        if not candidates:
            return
        observed = observed_values(op)
        for candidate in candidates:
            if observed.isdisjoint(candidate.results):
                hints.ANY_NAN.set(candidate)
