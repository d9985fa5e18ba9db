"""What is known of a profiled kernel before it runs: its source, its sites and its code."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.construction import clone
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.parsing import new_context
from pypto_mlir.dialects.placement import Core
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.errors import NotSupported, Position
from pypto_mlir.frontend.listing import Listing
from pypto_mlir.frontend.walker import Frame
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.launch import kernels_of
from pypto_mlir.lowering.pass_manager import Pipeline
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.passes.analysis.pressure import Liveness
from pypto_mlir.passes.checks.pipelines.scheduling import CheckPipelinesPass
from pypto_mlir.passes.debug.profile import ProfilePass, Site, needs_data, sites_of
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.replaying import ReplayCode
from pypto_mlir.runtime.profiling.buffers import Buffers
from pypto_mlir.runtime.profiling.results import Excerpt, Line

_LAST_BEFORE_PROFILE = "pl-promote-cells"


class _Sources(Listing):
    """Also keeps the whole text of each function."""

    def __init__(self) -> None:
        super().__init__()
        self.excerpts = dict[Excerpt, None]()

    def enter(self, frame: Frame) -> None:
        super().enter(frame)
        source, node = frame.source, frame.source.node
        first = min(each.lineno for each in (node, *node.decorator_list))
        lines = (line.rstrip() for line in source.lines[first - 1 : node.end_lineno])
        self.excerpts[Excerpt(source.file, first, tuple(lines))] = None


class Program:
    """One variant of a kernel, with its syncs explicit and its stages in the device's order."""

    @compiling
    def __init__(self, translate: Callable[..., Any]) -> None:
        self._sources, self._lines = _Sources(), dict[tuple[Site, bool], Line]()
        module: ModuleOp = translate(observer=self._sources).module
        for function in ops_of_type(module, simt.FuncOp):
            if function.vectorized:
                raise NotSupported(
                    "a SIMT function cannot be profiled once simt-vectorize has run",
                    position_of(function),
                )
        host = Pipeline(*HostPipelinePass(optimize=False).passes_for(module))
        steps = host.before("pl-structure-control", CheckPipelinesPass())
        cut = steps.names.index(_LAST_BEFORE_PROFILE) + 1
        Pipeline(*steps.passes[:cut]).apply(context := new_context(), module)
        self.module, ((self.name, self.kernel),) = module, kernels_of(module).items()
        self.sites: list[Any] = sites_of(module)
        self.numbers: dict[Site, int] = {site: k for k, site in enumerate(self.sites)}
        self.needs_data = needs_data(module)
        ProfilePass().apply(context, instrumented := clone(module))
        kernel = kernels_of(instrumented)[self.name]
        self.code = ReplayCode(instrumented, kernel, Pipeline(*steps.passes[cut:]))
        is_mixed = len(self.kernel.cores) > 1
        self.members = [Core.CUBE, Core.VECTOR, Core.VECTOR] if is_mixed else self.kernel.cores
        """The kind of each core of a block."""
        self.buffers = Buffers(self.kernel)
        self.liveness = {each: Liveness(each) for each in pl.vector_functions(module).values()}
        self._instructions = {op for each in self.liveness.values() for op in each.instructions}
        self.max_blocks = abi.max_blocks(self.kernel)

    @property
    def source(self) -> tuple[Excerpt, ...]:
        return tuple(self._sources.excerpts)

    def line_of(self, site: Site, *, outermost: bool = False) -> Line:
        """Where an op stands, or with `outermost` the line of its function that has led there."""
        if (site, outermost) not in self._lines:
            self._lines[site, outermost] = self._find_line(site, outermost)
        return self._lines[site, outermost]

    def _find_line(self, site: Site, outermost: bool) -> Line:
        position = position_of(site.parent_op() if isinstance(site, Block) else site)
        position = position or Position(self.name, 0)
        while outermost and position.caller:
            position = position.caller
        return Line(position.file, position.line, self._sources.text_at(position))

    def instructions_of(self, site: Site) -> Iterator[Any]:
        """Those of the stretch of a vector function that a site stands for."""
        op = site.first_op if isinstance(site, Block) else site.next_op
        while op is not None and not op.regions:
            if op in self._instructions:
                yield op
            op = op.next_op

    def refusal(self, reason: str) -> NotSupported:
        return NotSupported(
            f"this launch of '{self.name}' has run, but cannot be profiled: it {reason}",
            position_of(self.kernel),
        )

    def callee(self, call: Operation) -> Any:
        name: Any = call.properties["callee"]
        return self._symbols[name.string_value()]

    @cached_property
    def _symbols(self) -> dict[str, Operation]:
        functions: list[Any] = list(self.module.ops)
        return {function.sym_name.data: function for function in functions}

    @cached_property
    def grid(self) -> list[int]:
        """The positions of the arguments that are the sizes of a SIMT kernel's grid."""
        sizes = [size for op in ops_of_type(self.kernel, simt.LaunchOp) for size in op.grid]
        parameters = self.kernel.body.block.args
        positions = [parameter.index for parameter in parameters if parameter in sizes]
        return positions if len(positions) == len(sizes) else []

    @cached_property
    def notes(self) -> list[str]:
        """What the model leaves out of any launch of this kernel."""
        polls = ops_of_type(self.kernel, pl.PollOp)
        copies = ops_of_type(self.kernel, pl.TransferOp)
        findings = {
            "The stages are timed in source order, since the device's order for them is not "
            "known.": ops_of_type(self.kernel, check.UnscheduledOp),
            "A loop may wait for what another core writes to memory. Such a wait is not timed, and "
            "its trips are those of the host.": any(poll.yields for poll in polls),
            "l2_cache_mode is ignored.": any(op.l2_cache_mode for op in copies),
            "HF32 products are timed as FP32 ones.": ops_of_type(self.kernel, pl.EnableHf32Op),
            "pl.img2col is timed as a plain copy.": ops_of_type(self.kernel, pl.Img2ColOp),
            "A fill of Mat is timed as a copy from Vec.": ops_of_type(self.kernel, pl.ExpandsMatOp),
            "A scalar atomic is timed as a plain access.": ops_of_type(self.kernel, pl.AtomicOp),
        }
        return [note for note, applies in findings.items() if applies]


def name_of(function: Any) -> str:
    """A function's name in the source, without the suffix of its specialisation."""
    return function.sym_name.data.partition(".")[0]
