"""A list of passes, ours and an embedder's, and the care with which it is run."""

import dataclasses
import re
from collections.abc import Iterator

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import parse_pipeline
from xdsl.utils.exceptions import ArgSpecParseError

from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.upstream import adopt_stock_ops
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.errors import (
    CompileError,
    Diagnostic,
    InvalidType,
    NameNotFound,
    PassInner,
    suggestion,
)
from pypto_mlir.lowering.driver import ConvertToVectorLLVMPass, is_lowered
from pypto_mlir.lowering.pipeline import PASSES, HostPipelinePass
from pypto_mlir.lowering.target import HOST
from pypto_mlir.passes.vf.canonicalize import CanonicalizePass

NAMED_PASSES = PASSES | {"canonicalize": CanonicalizePass}
"""In `xdsl-opt` the short name belongs to xDSL's own pass."""


def name_of(step: ModulePass) -> str:
    return getattr(step, "name", type(step).__name__)


def _is_foreign(step: ModulePass) -> bool:
    return PASSES.get(name_of(step)) is not type(step)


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
    """Passes in order. Its methods give new pipelines, so threads may share one."""

    name = "pipeline"

    passes: tuple[ModulePass, ...]

    def __init__(self, *passes: ModulePass) -> None:
        object.__setattr__(self, "passes", tuple(_flattened(passes)))

    @staticmethod
    def host(*, optimize: bool = True, cpu: str = HOST, check: bool = False) -> "Pipeline":
        """The passes of `host-pipeline` with these options."""
        return Pipeline(HostPipelinePass(optimize=optimize, cpu=cpu, check=check))

    @staticmethod
    def parse(text: str) -> "Pipeline":
        """From the text that `pypto-opt -p` takes."""
        anchored = re.fullmatch(r"builtin\.module\((.*)\)", text.strip(), re.DOTALL)
        listed = re.sub(r"\s*,\s*", ",", anchored[1] if anchored else text).strip()
        passes: list[ModulePass] = []
        try:
            for spec in parse_pipeline(listed):
                if (cls := NAMED_PASSES.get(spec.name)) is None:
                    hint = suggestion(spec.name, NAMED_PASSES)
                    raise CompileError(f"unknown pass '{spec.name}'{hint}")
                passes.append(cls.from_spec(dataclasses.replace(spec, name=cls.name)))
        except (ArgSpecParseError, ValueError) as error:
            raise CompileError(f"invalid pass pipeline '{text}': {error}") from None
        return Pipeline(*passes)

    @property
    def names(self) -> list[str]:
        return [name_of(step) for step in self.passes]

    def before(self, name: str, *passes: ModulePass) -> "Pipeline":
        """With `passes` put before the first pass of this name."""
        return self._inserted(self._index(name), passes)

    def after(self, name: str, *passes: ModulePass) -> "Pipeline":
        """With `passes` put after the first pass of this name."""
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
        """Changes a verified module in place. What a foreign pass leaves is verified too."""
        with deep_recursion():
            for step in self.passes:
                _apply(step, ctx, op)


def _apply(step: ModulePass, context: Context, module: ModuleOp) -> None:
    facts = dict(module.attributes) if is_lowered(module) else None
    if facts and not _is_foreign(step):
        return  # Our passes have nothing left to do, and would bring `pl` ops back.
    try:
        step.apply(context, module)
    except Diagnostic:
        raise
    except Exception as error:
        raise PassInner(
            f"the pass '{name_of(step)}' failed: {type(error).__name__}: {error}"
        ) from error
    if not _is_foreign(step):
        return
    try:
        verify_module(module)
        adopt_stock_ops(module)
        if facts and not (is_lowered(module) and facts.items() <= module.attributes.items()):
            raise CompileError(
                "a lowered module must keep its attributes and hold only 'llvm.func'"
            )
    except CompileError as error:
        error.notes.append(f"note: the pass '{name_of(step)}' made this IR")
        raise


def has_foreign_passes(pipeline: ModulePass) -> bool:
    return any(map(_is_foreign, Pipeline(pipeline).passes))


def _conversion_index(pipeline: Pipeline) -> int:
    for index, step in enumerate(pipeline.passes):
        if isinstance(step, ConvertToVectorLLVMPass):
            return index
    raise CompileError(
        f"the pipeline lacks '{ConvertToVectorLLVMPass.name}'; start from Pipeline.host()"
    )


def cpu_of(pipeline: Pipeline) -> str:
    conversion = pipeline.passes[_conversion_index(pipeline)]
    assert isinstance(conversion, ConvertToVectorLLVMPass)
    return conversion.cpu


def split_after_foreign(pipeline: Pipeline) -> tuple[Pipeline, Pipeline]:
    """The passes that may change a kernel's parameters or what it writes, and the rest."""
    rewrites = pipeline.passes[: _conversion_index(pipeline)]
    end = max((i + 1 for i, step in enumerate(rewrites) if _is_foreign(step)), default=0)
    return Pipeline(*pipeline.passes[:end]), Pipeline(*pipeline.passes[end:])
