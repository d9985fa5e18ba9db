"""`host-pipeline`: the passes of a launch, from `passes.registry`, and then the conversion."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.lowering.driver import ConvertToVectorLLVMPass
from pypto_mlir.lowering.target import HOST
from pypto_mlir.passes.registry import REWRITES, Kind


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
        rewrites = (entry.load()() for entry in REWRITES if self._includes(entry.kind))
        return [*rewrites, ConvertToVectorLLVMPass(self.cpu)]

    def _includes(self, kind: Kind) -> bool:
        return {
            Kind.REQUIRED: True,
            Kind.OPTIMIZATION: self.optimize,
            Kind.UNCHECKED_OPTIMIZATION: self.optimize and not self.check,
            Kind.CHECK: self.check,
        }[kind]

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            for step in self.passes:
                step.apply(ctx, op)


PASSES: dict[str, type[ModulePass]] = {
    **{entry.name: entry.load() for entry in REWRITES},
    **{cls.name: cls for cls in (ConvertToVectorLLVMPass, HostPipelinePass)},
}
