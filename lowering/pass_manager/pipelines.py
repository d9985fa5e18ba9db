"""`Pipeline`: an immutable list of passes, which an embedder may edit by name."""

import dataclasses
from collections.abc import Iterator
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.errors import CompileError, InvalidType, NameNotFound, suggestion
from pypto_mlir.lowering.driver import ConvertToVectorLLVMPass
from pypto_mlir.lowering.pass_manager.execution import is_external, name_of, run_pass
from pypto_mlir.lowering.pass_manager.options import check_option_names
from pypto_mlir.lowering.pass_manager.parser import parse_passes
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.passes.registry import REWRITES, Kind


def _flattened(steps: tuple[ModulePass, ...]) -> Iterator[ModulePass]:
    for step in steps:
        if isinstance(step, Pipeline) or type(step) is HostPipelinePass:
            yield from step.passes
        elif isinstance(step, ModulePass):
            yield step
        else:
            raise InvalidType(f"a pipeline holds instances of xDSL's ModulePass, not {step!r}")


@dataclasses.dataclass(frozen=True, init=False)
class Pipeline(ModulePass):
    """A list of passes. Its methods give new pipelines, so threads may share one."""

    name = "pipeline"

    passes: tuple[ModulePass, ...]

    def __init__(self, *passes: ModulePass) -> None:
        object.__setattr__(self, "passes", tuple(_flattened(passes)))

    @staticmethod
    def host(**options: Any) -> "Pipeline":
        """The passes of `host-pipeline` with its options, such as `optimize` and `check`."""
        check_option_names(HostPipelinePass, options)
        return Pipeline(HostPipelinePass(**options))

    @staticmethod
    def parse(text: str) -> "Pipeline":
        """The pipeline that a text names, as `pypto-opt -p` reads it."""
        if not isinstance(text, str):
            raise InvalidType(f"a pipeline's text must be a str, not {type(text).__name__}")
        return Pipeline(*parse_passes(text))

    @property
    def names(self) -> list[str]:
        return [name_of(step) for step in self.passes]

    def before(self, name: str, *passes: ModulePass) -> "Pipeline":
        """A copy with `passes` put before the first pass of this name."""
        return self._inserted(self._index(name), passes)

    def after(self, name: str, *passes: ModulePass) -> "Pipeline":
        """A copy with `passes` put after the first pass of this name."""
        return self._inserted(self._index(name) + 1, passes)

    def until(self, name: str) -> "Pipeline":
        """The passes up to and including the first of this name."""
        return Pipeline(*self.passes[: self._index(name) + 1])

    def _index(self, name: str) -> int:
        if name not in self.names:
            raise NameNotFound(f"this pipeline has no pass '{name}'{suggestion(name, self.names)}")
        return self.names.index(name)

    def _inserted(self, index: int, passes: tuple[ModulePass, ...]) -> "Pipeline":
        return Pipeline(*self.passes[:index], *passes, *self.passes[index:])

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        """Changes a verified module in place. What an external pass leaves is verified too."""
        with deep_recursion():
            for step in self.passes:
                run_pass(step, ctx, op)


def has_external_passes(pipeline: ModulePass) -> bool:
    """Whether any pass is external, so that the cache cannot tell what the pipeline gives."""
    return any(map(is_external, Pipeline(pipeline).passes))


def has_checks(pipeline: Pipeline) -> bool:
    """Whether a pipeline has any pass of checked mode."""
    return any(entry.kind is Kind.CHECK and entry.name in pipeline.names for entry in REWRITES)


def tool_passes(pipeline: Pipeline) -> list[str]:
    """The names of its passes that instrument a kernel for the debugger or the profiler."""
    return [e.name for e in REWRITES if e.kind is Kind.TOOL and e.name in pipeline.names]


def _conversion_index(pipeline: Pipeline) -> int:
    for index, step in enumerate(pipeline.passes):
        if isinstance(step, ConvertToVectorLLVMPass):
            return index
    raise CompileError(
        f"the pipeline lacks '{ConvertToVectorLLVMPass.name}'; start from Pipeline.host()"
    )


def cpu_of(pipeline: Pipeline) -> str:
    """The CPU that a pipeline lowers for."""
    conversion = pipeline.passes[_conversion_index(pipeline)]
    assert isinstance(conversion, ConvertToVectorLLVMPass)
    return conversion.cpu


def split_after_external(pipeline: Pipeline) -> tuple[Pipeline, Pipeline]:
    """The passes that may change a kernel's parameters or what it writes, and the rest."""
    rewrites = pipeline.passes[: _conversion_index(pipeline)]
    end = max((i + 1 for i, step in enumerate(rewrites) if is_external(step)), default=0)
    return Pipeline(*pipeline.passes[:end]), Pipeline(*pipeline.passes[end:])
