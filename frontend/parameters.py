"""A kernel's parameters: from their annotations to IR types and values."""

import ast
import dataclasses
import inspect
import re
import textwrap
import tokenize
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from xdsl.ir import Attribute, BlockArgument, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.locations import position_in, position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import InvalidArgument, InvalidType, NotSupported, Position
from pypto_mlir.frontend import annotations, values
from pypto_mlir.frontend.emission import Iteration
from pypto_mlir.passes.analysis.flow import origins
from pypto_mlir.releases import meanings

_TILING_DTYPES = {"int": DataType.INT64, "float": DataType.FP32, "bool": DataType.BOOL}
_MAX_TILING_ARRAY = 2048


class Parameter(NamedTuple):
    name: str
    annotation: annotations.Tensor | pl.PtrType | DataType | pl.StructType
    position: Position

    @property
    def has_static_axes(self) -> bool:
        """Whether the argument's shape selects a variant."""
        shape = getattr(self.annotation, "shape", ())
        return Ellipsis in shape or annotations.Extent.STATIC in shape

    def extents_for(self, actual: Sequence[int | None] | None) -> pl.Extents:
        """The extents that the IR has for an argument of this shape, or of any if None is given."""
        assert isinstance(self.annotation, annotations.Tensor)
        declared = list(self.annotation.shape)
        if actual is None and self.has_static_axes:
            raise NotSupported(
                f"'{self.name}' has STATIC extents, which are known only at a launch",
                self.position,
            )
        actual = actual or ()
        if Ellipsis in declared:
            declared[-1:] = [annotations.Extent.STATIC] * (len(actual) - len(declared) + 1)
        given = dict(enumerate(actual))

        def resolved(axis: int, extent: Any) -> int | None:
            if extent is annotations.Extent.STATIC:
                return given.get(axis)
            return None if extent is annotations.Extent.DYNAMIC else extent

        return tuple(resolved(axis, extent) for axis, extent in enumerate(declared))

    def ir_type(self, shape: Sequence[int | None] | None, iteration: Iteration) -> Attribute:
        annotation = self.annotation
        if isinstance(annotation, annotations.Tensor):
            in_bytes = counts_bytes(iteration, self.position, annotation.dtype)
            if in_bytes and shape and shape[-1]:  # The launch gave a STATIC extent in elements.
                shape = [*shape[:-1], shape[-1] // 2]
            extents = self.extents_for(shape)
            try:
                return pl.TensorType(
                    pl.TensorSpec(extents, annotation.dtype, annotation.layout, in_bytes)
                )
            except Violation as violation:
                raise violation.category(str(violation), self.position) from None
        return SCALAR_TYPES[annotation] if isinstance(annotation, DataType) else annotation

    def value(self, argument: SSAValue) -> values.Handle:
        if isinstance(self.annotation, DataType):
            return values.Scalar(argument, self.annotation)
        if isinstance(self.annotation, pl.StructType):
            return values.Struct(argument, read_only=True)
        if isinstance(self.annotation, pl.PtrType):
            return values.GlobalPointer(argument)
        return values.Tensor(argument)


def counts_bytes(iteration: Iteration, position: Position, dtype: DataType) -> bool:
    """Whether the last axis of the 4-bit tensor made at `position` counts bytes, as it once did."""
    meaning = meanings.PACKED_AXIS.meaning_in(iteration.release)
    if meaning is meanings.PackedAxis.BY_USE:
        return dtype.width < 8 and ("counts bytes", position) in iteration.facts
    return dtype.width < 8 and meaning is meanings.PackedAxis.BYTES


def infer_byte_counts(iteration: Iteration) -> None:
    """Records each 4-bit tensor that reaches `pl.set_stride`, which may follow its other uses."""
    tensors = [
        op.tensor
        for op in ops_in(iteration.module)
        if isinstance(op, pl.SetStrideOp) and values.Tensor(op.tensor).dtype.width < 8
    ]
    if not tensors or iteration.release:
        return
    for tensor in origins(iteration.module, tensors, through_views=False):
        if isinstance(tensor, BlockArgument):
            position = position_in(tensor.location)
        elif isinstance(tensor.owner, pl.MakeTensorOp):
            position = position_of(tensor.owner)
        else:
            continue
        if position and ("counts bytes", position) not in iteration.facts:
            iteration.facts["counts bytes", position] = True
            iteration.has_new_facts = True


def checked_annotation(name: str, annotation: Any) -> Any:
    """Checks a parameter's annotation, and gives it in the form that `Parameter` holds."""
    if isinstance(annotation, annotations.Tensor):
        annotation.check()
    elif isinstance(annotation, annotations.Ptr):
        annotation.check()
        return pl.PtrType(annotation.dtype)
    elif isinstance(annotation, type) and (refusal := values.refusal_of(annotation)):
        raise NotSupported(refusal.format(f"{name}: {annotation.__name__}"))
    elif isinstance(annotation, type) and dataclasses.is_dataclass(annotation):
        return _tiling_type(annotation)
    elif not (isinstance(annotation, DataType) and annotation in SCALAR_TYPES):
        raise NotSupported(
            f"parameter '{name}' must be a pl.Tensor, a pl.Ptr, a scalar dtype such as "
            f"pl.DT_INT32, or a dataclass of tiling data; {annotation!r} is not supported"
        )
    return annotation


def _bare(text: str) -> str:
    return re.sub(r"[\s'\"]", "", text)


def _type_text(field: dataclasses.Field[Any]) -> str:
    # `int[4]` is no valid Python, so it exists only as text.
    return _bare(
        field.type if isinstance(field.type, str) else getattr(field.type, "__qualname__", "")
    )


def _tiling_field(field: dataclasses.Field[Any]) -> pl.Field:
    match = re.fullmatch(r"(int|float|bool)(?:\[(\d{1,9})\])?", _type_text(field))
    if match is None or not 1 <= int(match[2] or 1) <= _MAX_TILING_ARRAY:
        raise InvalidType(
            f"tiling field '{field.name}' has the type {field.type}; use int, float, bool, or an "
            f"array such as int[4] whose length is a literal from 1 to {_MAX_TILING_ARRAY}"
        )
    return pl.Field(field.name, _TILING_DTYPES[match[1]], int(match[2]) if match[2] else None)


def _declared_names(cls: type) -> list[str]:
    """The fields in the source of a class, unless the source is no longer that of the class."""
    with suppress(OSError, TypeError, SyntaxError, tokenize.TokenError):
        match ast.parse(textwrap.dedent(inspect.getsource(cls))).body:
            case [ast.ClassDef(name=cls.__name__, body=body)]:
                declared = [node for node in body if isinstance(node, ast.AnnAssign)]
                types = {ast.unparse(n.target): ast.unparse(n.annotation) for n in declared}
                loaded = {field.name: _type_text(field) for field in dataclasses.fields(cls)}
                if all(loaded.get(name) == _bare(text) for name, text in types.items()):
                    return [ast.unparse(node.target) for node in declared]
    return []


def _tiling_type(cls: type) -> pl.StructType:
    fields = tuple(map(_tiling_field, dataclasses.fields(cls)))
    if not fields:
        raise InvalidArgument(f"the tiling class {cls.__name__} needs at least one field")
    # Python keeps the last of two fields with one name, so only the source shows the mistake.
    names = _declared_names(cls)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidArgument(
            f"the tiling class {cls.__name__} has the duplicate field '{repeated[0]}'"
        )
    try:
        return pl.StructType(pl.StructSpec(cls.__name__, fields))
    except Violation as violation:
        raise violation.category(str(violation)) from None
