"""`host-pipeline`, and the list of all passes."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.lowering.driver import ConvertToVectorLLVMPass
from pypto_mlir.lowering.target import HOST
from pypto_mlir.passes.checks.hazards import CheckHazardsPass
from pypto_mlir.passes.checks.loops import CheckLoopsPass
from pypto_mlir.passes.checks.races import CheckExtentsPass, CheckRacesPass
from pypto_mlir.passes.checks.traps import CheckConstantsPass, CheckTrapsPass
from pypto_mlir.passes.checks.undefined import CheckUndefinedPass
from pypto_mlir.passes.pl.cells import PromoteCellsPass
from pypto_mlir.passes.pl.control import StructureControlPass
from pypto_mlir.passes.pl.elision import BorrowTilesPass, ForwardStoresPass
from pypto_mlir.passes.pl.fusion import FuseTileOpsPass
from pypto_mlir.passes.pl.metering import MeterWorkPass
from pypto_mlir.passes.pl.mutex import AutoMutexPass
from pypto_mlir.passes.pl.poll_hoisting import HoistPollsPass
from pypto_mlir.passes.pl.polls import InsertPollsPass
from pypto_mlir.passes.pl.sections import SplitSectionsPass
from pypto_mlir.passes.vf.canonicalize import CanonicalizePass
from pypto_mlir.passes.vf.full_masks import SpecializeFullMasksPass
from pypto_mlir.passes.vf.histogram import FuseHistogramsPass, LegalizeHistogramsPass
from pypto_mlir.passes.vf.masks import LegalizeMasksPass
from pypto_mlir.passes.vf.shifts import LegalizeShiftsPass

_REWRITES: tuple[type[ModulePass], ...] = (
    SplitSectionsPass,
    AutoMutexPass,
    InsertPollsPass,
    CheckConstantsPass,
    StructureControlPass,
    PromoteCellsPass,
    CheckTrapsPass,
    CheckHazardsPass,
    CanonicalizePass,
    LegalizeHistogramsPass,
    FuseHistogramsPass,
    MeterWorkPass,
    HoistPollsPass,
    SpecializeFullMasksPass,
    LegalizeShiftsPass,
    LegalizeMasksPass,
    BorrowTilesPass,
    ForwardStoresPass,
    FuseTileOpsPass,
    CheckLoopsPass,
    CheckExtentsPass,
    CheckRacesPass,
    CheckUndefinedPass,
)
_OPTIMIZATIONS = (
    CanonicalizePass,
    FuseHistogramsPass,
    HoistPollsPass,
    SpecializeFullMasksPass,
    BorrowTilesPass,
    ForwardStoresPass,
    FuseTileOpsPass,
)
_HIDE_FINDINGS = (
    HoistPollsPass,
    SpecializeFullMasksPass,
    BorrowTilesPass,
    ForwardStoresPass,
    FuseTileOpsPass,
)
"""Checked mode needs every byte in its place, and every loop as it was written."""


@dataclass(frozen=True)
class HostPipelinePass(ModulePass):
    """Run every pass that a launch uses, from `vf` and `pl` down to upstream dialects.

    `optimize=false` leaves out the passes that only make the code faster. `check=true` adds
    the `check-` passes, and leaves out those that would hide a finding. `cpu` is as for
    `convert-to-vector-llvm`.
    """

    name = "host-pipeline"

    optimize: bool = True
    cpu: str = HOST
    check: bool = False

    @property
    def passes(self) -> list[ModulePass]:
        return [*(cls() for cls in _REWRITES if self._runs(cls)), ConvertToVectorLLVMPass(self.cpu)]

    def _runs(self, cls: type[ModulePass]) -> bool:
        if cls.name.startswith("check-"):
            return self.check
        if self.check and cls in _HIDE_FINDINGS:
            return False
        return self.optimize or cls not in _OPTIMIZATIONS

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            for step in self.passes:
                step.apply(ctx, op)


PASSES: dict[str, type[ModulePass]] = {
    cls.name: cls for cls in (*_REWRITES, ConvertToVectorLLVMPass, HostPipelinePass)
}
