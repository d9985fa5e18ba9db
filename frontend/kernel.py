"""From a kernel's source to a module."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import FunctionType
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.builder import suggest_name
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.locations import location_of, position_of
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import (
    CompileError,
    InvalidType,
    KernelWarning,
    NotSupported,
    Position,
)
from pypto_mlir.frontend import annotations, values
from pypto_mlir.frontend.calls import run_body
from pypto_mlir.frontend.emission import Attempt, Emitter
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.statements import OtherCoreFirst
from pypto_mlir.frontend.vf import namespace
from pypto_mlir.frontend.walker import IMPLICIT_NAMES, Frame

IMPLICIT_NAMES.update(vf=namespace, Vf=namespace)

_MAX_ATTEMPTS = 200

Shapes = Mapping[str, Sequence[int | None]]


class Parameter(NamedTuple):
    name: str
    annotation: annotations.Tensor | DataType
    position: Position

    @property
    def static_axes(self) -> bool:
        """Whether the argument's shape selects a variant."""
        shape = getattr(self.annotation, "shape", ())
        return Ellipsis in shape or annotations.Extent.STATIC in shape

    def extents_for(self, actual: Sequence[int | None] | None) -> pl.Extents:
        """The extents that the IR has for an argument of this shape, or of any if None is given."""
        assert isinstance(self.annotation, annotations.Tensor)
        declared = list(self.annotation.shape)
        if actual is None and self.static_axes:
            raise NotSupported(
                f"'{self.name}' has STATIC extents, which are known only at a launch",
                self.position,
            )
        actual = actual or ()
        if Ellipsis in declared:
            declared[-1:] = [annotations.Extent.STATIC] * (len(actual) - len(declared) + 1)
        return tuple(
            extent
            if type(extent) is int
            else actual[axis]
            if extent is annotations.Extent.STATIC and axis < len(actual)
            else None
            for axis, extent in enumerate(declared)
        )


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
        unsupported_options: Sequence[str] = (),
    ) -> None:
        self.source = Source(function, just_defined=True)
        self.arch = arch
        self._unsupported_options = unsupported_options

    def _annotation(self, name: str) -> Any:
        annotation = self.source.function.__annotations__.get(name)
        if isinstance(annotation, str):
            return eval(annotation, self.source.function.__globals__, self.source.enclosing)
        return annotation

    def is_kernel(self) -> bool:
        """False for a function, such as a test, that has no parameter of a kernel's kind."""
        for name in inspect.signature(self.source.function).parameters:
            try:
                if isinstance(self._annotation(name), annotations.Tensor | DataType):
                    return True
            except Exception:  # The launch will report it.
                return True
        return False

    @property
    def position(self) -> Position:
        return self.source.position(self.source.node)

    @cached_property
    def parameters(self) -> list[Parameter]:
        if self._unsupported_options:
            raise NotSupported(
                f"@pl.jit({self._unsupported_options[0]}=...) is not supported", self.position
            )
        declared = self.source.node.args
        if declared.vararg or declared.kwarg:
            raise NotSupported("a kernel cannot have * or ** parameters", self.position)
        parameters: list[Parameter] = []
        for node in (*declared.posonlyargs, *declared.args, *declared.kwonlyargs):
            position = self.source.position(node)
            try:
                parameters.append(Parameter(node.arg, self._checked_annotation(node.arg), position))
            except CompileError as error:
                error.position = position
                raise
        return parameters

    def _checked_annotation(self, name: str) -> annotations.Tensor | DataType:
        if self.source.signature.parameters[name].annotation is inspect.Parameter.empty:
            raise InvalidType(
                f"parameter '{name}' is missing type annotation: a pl.Tensor or a dtype"
            )
        try:
            annotation = self._annotation(name)
        except CompileError:
            raise
        except Exception as error:
            raise InvalidType(
                f"the annotation of '{name}' raised {type(error).__name__}: {error}"
            ) from None
        if isinstance(annotation, annotations.Tensor):
            annotation.check()
        elif not (isinstance(annotation, DataType) and annotation in SCALAR_TYPES):
            raise NotSupported(
                f"parameter '{name}' must be a pl.Tensor or a scalar dtype such as pl.DT_INT32; "
                f"{annotation!r} is not supported"
            )
        return annotation

    def translate(self, shapes: Shapes | None = None) -> Translation:
        """`shapes` gives the shape of each argument that has STATIC extents."""
        lessons: dict[Any, Any] = {}
        first_core = Core.VECTOR
        with deep_recursion():
            for _ in range(_MAX_ATTEMPTS):
                attempt = Attempt(ModuleOp([]), lessons, {})
                try:
                    kernel = self._attempt(attempt, shapes or {}, first_core)
                except OtherCoreFirst:
                    first_core = attempt.cores[0]
                    continue
                except CompileError as error:
                    if attempt.learnt:  # It may follow from a type that was assumed too narrow.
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
                if not attempt.learnt:
                    if attempt.unresolved:
                        raise attempt.unresolved
                    return Translation(attempt.module, kernel, list(attempt.warnings.values()))
        raise NotSupported("the types that this kernel's loops carry do not settle", self.position)

    def _attempt(self, attempt: Attempt, shapes: Shapes, first_core: Core) -> pl.KernelOp:
        kernel = self._declare(attempt, shapes)
        self._compile_for(first_core, kernel, attempt)
        if attempt.left_from_section and len(attempt.cores) == 1:
            # This walk only looks for sections. If it finds one, the real one meets its errors.
            trial = Attempt(ModuleOp([]), attempt.lessons, attempt.key_names, cores=attempt.cores)
            other = Core.CUBE if first_core is Core.VECTOR else Core.VECTOR
            with suppress(CompileError):
                self._compile_for(other, self._declare(trial, shapes), trial)
            attempt.learnt |= trial.learnt
        for core in attempt.cores[1:]:
            self._compile_for(core, kernel, attempt)
        kernel.verify_()
        return kernel

    def _declare(self, attempt: Attempt, shapes: Shapes) -> pl.KernelOp:
        types = [_ir_type(parameter, shapes.get(parameter.name)) for parameter in self.parameters]
        kernel = pl.KernelOp.declare(self.source.name, types, self.arch)
        kernel.location = location_of(self.position)
        attempt.module.body.block.add_op(kernel)
        kernel.verify_()
        for parameter, argument in zip(self.parameters, kernel.body.block.args, strict=True):
            suggest_name(argument, parameter.name)
            argument.location = location_of(parameter.position)
        return kernel

    def _compile_for(self, core: Core, kernel: pl.KernelOp, attempt: Attempt) -> None:
        """Compiles the whole body as one kind of core runs it, without the other's sections."""
        section = pl.SectionOp.on(core)
        section.location = kernel.location
        kernel.body.block.add_op(section)
        emitter = Emitter(attempt, section.body.block, core, self.position)
        frame = Frame(self.source, emitter, core)
        with emitter.active():
            for (name, annotation, _), argument in zip(
                self.parameters, kernel.body.block.args, strict=True
            ):
                is_scalar = isinstance(annotation, DataType)
                frame.assign(
                    name,
                    values.Scalar(argument, annotation) if is_scalar else values.Tensor(argument),
                )
            run_body(frame)


def _ir_type(parameter: Parameter, shape: Sequence[int | None] | None) -> Attribute:
    annotation = parameter.annotation
    if isinstance(annotation, DataType):
        return SCALAR_TYPES[annotation]
    return pl.TensorType(
        pl.TensorSpec(parameter.extents_for(shape), annotation.dtype, annotation.layout)
    )
