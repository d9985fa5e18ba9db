"""The frontend's driver, which translates a kernel's source to a module."""

import ast
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp, UnitAttr

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.builder import suggest_name
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.locations import location_of, position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import (
    CompileError,
    InvalidArgument,
    InvalidType,
    KernelWarning,
    NotSupported,
    Position,
)
from pypto_mlir.frontend import (
    annotations,
    breakpoints,
    calls,
    expressions,
    meeting_tiles,
    spellings,
    stages,
    statements,
)
from pypto_mlir.frontend.counting import count_statements
from pypto_mlir.frontend.declarations import Declarations
from pypto_mlir.frontend.dry_run import DryRun
from pypto_mlir.frontend.emission import Emitter, Iteration
from pypto_mlir.frontend.observer import Observer
from pypto_mlir.frontend.parameters import Parameter, checked_annotation, infer_byte_counts
from pypto_mlir.frontend.pl import mutex
from pypto_mlir.frontend.pl.pipeline import PipelineConfig
from pypto_mlir.frontend.recording import Recorder, recording
from pypto_mlir.frontend.simt import launches, signatures
from pypto_mlir.frontend.simt.definitions import checked_max_threads
from pypto_mlir.frontend.source import Definition, Source
from pypto_mlir.frontend.values import refusal_of
from pypto_mlir.frontend.vf import namespace
from pypto_mlir.frontend.walker import HANDLERS, IMPLICIT_NAMES, Frame

HANDLERS.include(calls.handlers, expressions.handlers, statements.handlers)
IMPLICIT_NAMES.update(vf=namespace, Vf=namespace)

_MAX_ITERATIONS = 200

Shapes = Mapping[str, Sequence[int | None]]


class KernelKind(Enum):
    """The values of `pl.jit(mode=)`."""

    ORDINARY = "simd"
    AI_CPU = "aicpu_kernel"
    SIMT = "simt"


class Translation(NamedTuple):
    module: ModuleOp
    kernel: pl.KernelOp
    warnings: list[KernelWarning]


class KernelSource:
    """A function under `@pl.jit`. Nothing in it is checked until it is translated."""

    def __init__(
        self,
        function: FunctionType,
        arch: str | None = None,
        *,
        kind: KernelKind = KernelKind.ORDINARY,
        auto_mutex: bool = True,
        pipeline: PipelineConfig | None = None,
        max_threads: Any = None,
        keywords: Collection[str] = (),
    ) -> None:
        """`keywords` are those that `pl.jit` was given, which not every release has."""
        self.function = function
        self._definition = Definition(function)
        self._declared = function.__code__, Declarations(self.source)
        self._parameters: tuple[CodeType | None, list[Parameter], list[int]] = (None, [], [])
        self.arch = arch
        self.kind = kind
        self.auto_mutex = auto_mutex
        self.pipeline = pipeline
        self.max_threads = max_threads
        self.keywords = keywords

    @property
    def source(self) -> Source:
        return self._definition.source

    @property
    def _declarations(self) -> Declarations:
        if self._declared[0] is not (code := self.function.__code__):
            self._declared = code, Declarations(self.source)
        return self._declared[1]

    def is_kernel(self) -> bool:
        """Whether some parameter is annotated as a kernel's are, unlike those of a test."""
        if self.kind is not KernelKind.ORDINARY:
            return True
        for name in self.source.signature.parameters:
            try:
                annotation = self._declarations[name]
                if isinstance(annotation, annotations.Tensor | annotations.Ptr | DataType):
                    return True
                if refusal_of(annotation):
                    return True
            except Exception:  # The launch will report it.
                return True
        return False

    @property
    def position(self) -> Position:
        return self.source.position(self.source.node)

    @property
    def parameters(self) -> list[Parameter]:
        if self._parameters[0] is not (code := self.function.__code__):
            parameters = self._checked_parameters()
            static = [
                index for index, parameter in enumerate(parameters) if parameter.has_static_axes
            ]
            self._parameters = code, parameters, static
        return self._parameters[1]

    @property
    def all_parameters(self) -> list[Parameter]:
        """The parameters of the kernel's IR: those declared, and the sizes of a SIMT kernel."""
        parameters = list(self.parameters)
        for name in launches.GRID_PARAMETERS if self.kind is KernelKind.SIMT else ():
            while any(parameter.name == name for parameter in parameters):
                name += "_"
            parameters.append(Parameter(name, DataType.INT64, self.position))
        return parameters

    @property
    def thread_limit(self) -> int:
        """The `max_threads` of a SIMT kernel, checked."""
        return checked_max_threads(self.max_threads, self.source)

    @property
    def static_positions(self) -> list[int]:
        """The indices in the latest `parameters` whose argument's shape selects a variant."""
        return self._parameters[2]

    def _checked_parameters(self) -> list[Parameter]:
        declared = self.source.node.args
        if declared.vararg or declared.kwarg:
            raise NotSupported("a kernel cannot have * or ** parameters", self.position)
        parameters: list[Parameter] = []
        for node in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs):
            position = self.source.position(node)
            try:
                parameters.append(Parameter(node.arg, self._checked_annotation(node), position))
            except CompileError as error:
                error.position = position
                raise
        for parameter in parameters[:-1]:
            if isinstance(parameter.annotation, pl.StructType):
                raise InvalidArgument(
                    "a kernel has at most one tiling parameter, which must be the last",
                    parameter.position,
                )
        return parameters

    def _checked_annotation(self, node: ast.arg) -> Any:
        if (name := node.arg) not in self._declarations:
            raise InvalidType(
                f"parameter '{name}' is missing type annotation: a pl.Tensor or a dtype"
            )
        try:
            self._declarations.check_names(node)
            annotation = self._declarations[name]
        except CompileError:
            raise
        except Exception as error:
            raise InvalidType(
                f"the annotation of '{name}' raised {type(error).__name__}: {error}"
            ) from None
        return checked_annotation(name, annotation)

    def translate(
        self,
        shapes: Shapes | None = None,
        keys: Mapping[str, Any] | None = None,
        reads: Recorder | None = None,
        release: str | None = None,
        observer: Observer | None = None,
    ) -> Translation:
        """Translates the kernel, repeatedly until the types that its loops carry are stable.

        `shapes` has the shape of each argument with STATIC extents, and `keys` the key names.

        `reads` is filled with the Python values that the result depends on. `release` is the
        vendor's release to follow, if any. `observer` follows the walk.
        """
        facts: dict[Any, Any] = {}
        first_core, is_aicpu = Core.VECTOR, self.kind is KernelKind.AI_CPU
        with deep_recursion(), recording(reads or Recorder()), breakpoints.muted_in_host_code():
            self.source.record()
            for _ in range(_MAX_ITERATIONS):
                settings = dict(keys or {}), bool(self.pipeline), release, is_aicpu, observer
                iteration = Iteration(ModuleOp([]), facts, *settings)
                if observer:
                    observer.restart()
                run = partial(self._translate_once, shapes=shapes or {}, first_core=first_core)
                iteration.shared(DryRun).translate = run
                try:
                    kernel = run(iteration)
                except statements.OtherCoreFirst:
                    first_core = iteration.cores[0]
                    continue
                except CompileError as error:
                    # The error may follow from a type that was assumed too narrow.
                    if iteration.has_new_facts:
                        continue
                    error.position = error.position or self.position
                    raise error.with_traceback(None) from None
                except Violation as violation:
                    raise violation.category(
                        str(violation), position_of(violation.op) or self.position
                    ) from None
                except RecursionError:
                    raise NotSupported(
                        "an expression is nested too deeply", self.position
                    ) from None
                if not iteration.has_new_facts:
                    if iteration.unresolved:
                        raise iteration.unresolved
                    return Translation(iteration.module, kernel, list(iteration.warnings.values()))
        raise NotSupported("the types that this kernel's loops carry do not settle", self.position)

    def _translate_once(
        self, iteration: Iteration, shapes: Shapes, first_core: Core
    ) -> pl.KernelOp:
        kernel = self._declare(iteration, shapes)
        if not iteration.facts and iteration.shared(DryRun).calls is None:
            count_statements(self.source, self._arguments(kernel), iteration.key_names)
        self._compile_for(first_core, kernel, iteration)
        if iteration.left_from_section and len(iteration.cores) == 1:
            # This walk only looks for sections. If it finds one, the real one meets its errors.
            trial = iteration.trial(iteration.facts)
            trial.cores = iteration.cores
            other = Core.CUBE if first_core is Core.VECTOR else Core.VECTOR
            with suppress(CompileError):
                self._compile_for(other, self._declare(trial, shapes), trial)
            iteration.has_new_facts |= trial.has_new_facts
        for core in iteration.cores[1:]:
            self._compile_for(core, kernel, iteration)
        if self.pipeline:
            preload = 0 if self.pipeline.sync_only else self.pipeline.preload
            stages.finish(iteration, kernel, preload)
        mutex.assign_ids(kernel, iteration)
        infer_byte_counts(iteration)
        kernel.verify_()
        return kernel

    def _declare(self, iteration: Iteration, shapes: Shapes) -> pl.KernelOp:
        types = [p.ir_type(shapes.get(p.name), iteration) for p in self.all_parameters]
        kernel = pl.KernelOp.declare(self.source.name, types, self.arch)
        kernel.auto_mutex = UnitAttr() if self.auto_mutex else None
        kernel.aicpu = UnitAttr() if iteration.is_aicpu else None
        kernel.location = location_of(self.position)
        iteration.module.body.block.add_op(kernel)
        kernel.verify_()
        for parameter, argument in zip(self.all_parameters, kernel.body.block.args, strict=True):
            suggest_name(argument, parameter.name)
            argument.location = location_of(parameter.position)
        return kernel

    def _arguments(self, kernel: pl.KernelOp) -> dict[str, Any]:
        arguments = zip(self.parameters, kernel.body.block.args, strict=False)
        return {parameter.name: parameter.value(value) for parameter, value in arguments}

    def _launch_threads(self, kernel: pl.KernelOp) -> None:
        parameters, values = self.parameters, kernel.body.block.args
        for (name, _, position), value in zip(parameters, values, strict=False):
            signatures.check_type(self.source, name, value.type, position)
        signatures.check_result(self.source, self._declarations, None)
        sizes = values[len(parameters) :]
        launches.launch_grid(self.source, self.thread_limit, self._arguments(kernel), sizes)

    def _compile_for(self, core: Core, kernel: pl.KernelOp, iteration: Iteration) -> None:
        """Compiles the whole body as one kind of core runs it, without the other's sections."""
        section = pl.SectionOp.on(core)
        section.location = kernel.location
        kernel.body.block.add_op(section)
        emitter = Emitter(iteration, section.body.block, core, self.position)
        frame = Frame(self.source, emitter, core)
        with emitter.active():
            spellings.check_jit_keywords(self.keywords, self.source)
            if self.kind is KernelKind.SIMT:
                self._launch_threads(kernel)
            else:
                for name, value in self._arguments(kernel).items():
                    frame.assign(name, value)
                calls.run_body(frame)
            spellings.check_parameters(self.parameters, frame)
            if self.auto_mutex:
                meeting_tiles.check_id_counts()
