"""What is known of a recorded kernel before it runs: its sites, and its traced code."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

from xdsl.context import Context
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import debug, pl
from pypto_mlir.dialects.construction import clone
from pypto_mlir.dialects.placement import in_simt_function
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.errors import Position, printable
from pypto_mlir.frontend.kernel import Translation
from pypto_mlir.frontend.listing import Listing
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.lowering.debug.values import value_bytes
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.passes.analysis.dependence import Dependence, function_of
from pypto_mlir.passes.analysis.flow import workspace_parameters
from pypto_mlir.passes.analysis.steering import Steering
from pypto_mlir.passes.debug.trace import TracePass, subject_of
from pypto_mlir.passes.pl.cells import PromoteCellsPass
from pypto_mlir.passes.pl.control import StructureControlPass
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.replaying import ReplayCode


def place(position: Position) -> str:
    return f"{printable(position.file)}:{position.line}"


class Site(NamedTuple):
    """An op that has events."""

    number: int
    op: Any
    slots: dict[SSAValue, slice]
    """Where each value lies in the last `size` bytes of an event's payload."""
    size: int
    in_threads: bool
    steering: list[SSAValue]
    """The values from memory that decide where or whether the op runs."""
    has_steered_call: bool
    """Whether such values decide some call of its function."""


class Program:
    """One variant of a kernel, from a module that nothing else uses."""

    @compiling
    def __init__(self, translate: Callable[..., Translation]) -> None:
        self.listing = Listing()
        self._module = translate(observer=self.listing).module
        ((self.name, self.kernel),) = kernels_of(self._module).items()

    def quote(self, position: Position) -> str:
        """Such as `softmax.py:14: weight = vf.exp(x, tail)`."""
        return f"{place(position)}: {self.listing.text_at(position)}"

    @cached_property
    @compiling
    def dependence(self) -> Dependence:
        """The data flow of the module, which from now on is instrumented."""
        _ = self.steering_parameters
        TracePass().apply(Context(), self._module)
        return Dependence(self._module)

    @cached_property
    @compiling
    def steering_parameters(self) -> frozenset[int]:
        """The positions of the tensors whose elements may decide a branch or an address."""
        module = clone(self._module)
        for rewrite in (StructureControlPass(), PromoteCellsPass()):
            rewrite.apply(Context(), module)
        return Steering(module).inputs_of_all_branches().tensors

    @cached_property
    @compiling
    def sites(self) -> list[Site]:
        dependence, sites = self.dependence, list[Site]()
        steered = {
            function
            for function, calls in dependence.calls.items()
            if any(map(dependence.steering_operands, calls))
        }
        for trace in ops_of_type(self._module, debug.TraceOp):
            op, in_threads = subject_of(trace), in_simt_function(trace)
            slots, size = dict[SSAValue, slice](), 0
            for value in trace.values:
                end = size + value_bytes(value.type, in_threads=in_threads)
                slots[value], size = slice(size, end), end
            steering = dependence.steering_operands(op)
            is_steered = function_of(op) in steered
            sites.append(Site(trace.site.data, op, slots, size, in_threads, steering, is_steered))
        return sorted(sites, key=lambda site: site.number)

    @cached_property
    @compiling
    def workspaces(self) -> set[int]:
        return workspace_parameters(self.kernel)

    @cached_property
    def numbers(self) -> dict[Operation, int]:
        """The number of each op's site."""
        return {site.op: site.number for site in self.sites}

    @cached_property
    def reads_clock(self) -> bool:
        return bool(ops_of_type(self._module, pl.GetCycleOp))

    @cached_property
    @compiling
    def code(self) -> ReplayCode:
        _ = self.dependence
        module = clone(self._module)
        return ReplayCode(module, kernels_of(module)[self.name], HostPipelinePass(optimize=False))
