"""The arguments and the result of a SIMT function, and their agreement with its annotations.

An annotation converts nothing. It says only which kind of value comes, and whether it is a float.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import Attribute

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import Violation
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import CompileError, InvalidType, Position
from pypto_mlir.frontend import annotations, scalars
from pypto_mlir.frontend.declarations import RESULT, Declarations
from pypto_mlir.frontend.source import Source
from pypto_mlir.frontend.values import Number, Scalar, Tensor, Tile, describe


class _Kind(NamedTuple):
    noun: str
    is_float: bool | None = None
    """None if either family will do."""

    def admits(self, other: "_Kind") -> bool:
        return self.noun == other.noun and self.is_float in (None, other.is_float)

    def __str__(self) -> str:
        if self.is_float is None:
            return self.noun
        family = "a float" if self.is_float else "an integer"
        return f"{family} {self.noun.removeprefix('a ')}"


_NOTHING, _SCALAR = _Kind("nothing"), "a scalar"
_NOUNS: dict[type, str] = {
    **dict.fromkeys((DataType, Scalar, int, bool, float), _SCALAR),
    **dict.fromkeys((annotations.Tile, pl.TileSpec), Tile.NOUN),
    annotations.Tensor: Tensor.NOUN,
    annotations.Ptr: "a pointer",
}


def _kind_of(value: Any) -> _Kind:
    if isinstance(value, Number):
        return _Kind(_SCALAR, scalars.is_float(value))
    return _NOTHING if value is None else _Kind(value.NOUN, value.dtype.is_float())


def _declared_kind(annotation: Any) -> _Kind | None:
    """What an annotation asks for, or None if it is not one of the language's."""
    if annotation is None:
        return _NOTHING
    if any(annotation is cls for cls in (int, bool, float)):
        return _Kind(_SCALAR, annotation is float)
    noun = _NOUNS.get(annotation if isinstance(annotation, type) else type(annotation))
    dtype = getattr(annotation, "dtype", annotation)
    return _Kind(noun, dtype.is_float() if isinstance(dtype, DataType) else None) if noun else None


def _check_annotation(declared: Declarations, name: str, value: Any, subject: str) -> None:
    if name not in declared:
        return
    try:
        expected = _declared_kind(declared[name])
    except CompileError:
        raise
    except NameError:  # It may name a key, or something that only a type checker imports.
        return
    except Exception as error:
        raise InvalidType(
            f"the annotation of {subject} raised {type(error).__name__}: {error}"
        ) from None
    if expected and not expected.admits(found := _kind_of(value)):
        raise InvalidType(
            f"{subject} is annotated as {expected}, but is {found}; an annotation converts "
            "nothing, so correct it or leave it out"
        )


def check_type(source: Source, name: str, type_: Attribute, position: Position) -> None:
    """Refuses a parameter's type by the rule of `simt.func`."""
    try:
        simt.FuncOp.declare(source.name, [type_], max_threads=IntAttr(1)).verify_()
    except Violation as violation:
        message = f"parameter '{name}' of '{source.name}': {violation}"
        raise violation.category(message, position) from None


def check_arguments(source: Source, declared: Declarations, values: Mapping[str, Any]) -> None:
    for name, value in values.items():
        subject = f"parameter '{name}' of '{source.name}'"
        if not isinstance(value, Number | Tensor | Tile):
            raise InvalidType(
                f"{subject} cannot be {describe(value)}; a SIMT function takes scalars, tensors "
                "and Vec tiles, each as an argument of its own"
            )
        _check_annotation(declared, name, value, subject)


def check_result(source: Source, declared: Declarations, value: Number | None) -> None:
    _check_annotation(declared, RESULT, value, f"the result of '{source.name}'")
