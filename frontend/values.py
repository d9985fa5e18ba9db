"""The values that a name can hold while a kernel is compiled.

Compile-time values are plain Python objects, with every list as a tuple. The classes here are
the rest. Topic modules give them attributes, subscripts and operators through the generic
functions at the end.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields
from enum import Enum
from functools import singledispatch
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import CompileError, InvalidType, InvalidVal, NameNotFound, suggestion
from pypto_mlir.frontend.recording import recorder

_PLAIN_NUMBERS = {bool, int, float}


class Dynamic:
    """A value that exists only at run time. It cannot be handed to ordinary Python."""

    NOUN: ClassVar[str]


@dataclass(frozen=True)
class Handle(Dynamic):
    """One SSA value, and in further fields whatever else is known of it at compile time."""

    ssa: SSAValue


@dataclass(frozen=True)
class Record(Dynamic):
    """A value whose fields are values of the language, and merge one by one where paths meet."""

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, field.name) for field in fields(self))


class OlderType(NamedTuple):
    """What the older release makes of an integer to which the newest gives another dtype."""

    dtype: DataType
    is_element: bool = False
    """Whether it comes from a tensor or a tile, so that arithmetic on it has at least 32 bits."""
    may_wrap: bool = False
    """Whether paths meet here, of which one may bring a value that `dtype` cannot hold."""


@dataclass(frozen=True)
class Scalar(Handle):
    NOUN = "a run-time scalar"

    dtype: DataType
    older: OlderType | None = None


@dataclass(frozen=True)
class Constant:
    """A compile-time number with a dtype. Literals have none, and fold as in Python."""

    NOUN: ClassVar = "a constant"

    value: int | float
    dtype: DataType


class Tensor(Handle):
    NOUN = "a tensor"

    @property
    def type(self) -> pl.TensorType:
        return cast(pl.TensorType, self.ssa.type)

    @property
    def dtype(self) -> DataType:
        return self.type.dtype


class GlobalPointer(Handle):
    NOUN = "a pl.Ptr"

    @property
    def dtype(self) -> DataType:
        return cast(pl.PtrType, self.ssa.type).dtype


class Tile(Handle):
    NOUN = "a tile"

    @property
    def spec(self) -> pl.TileSpec:
        return pl.tile_type_of(self.ssa).data

    @property
    def dtype(self) -> DataType:
        return self.spec.dtype

    @property
    def columns(self) -> int:
        return self.spec.shape[1]


class ConvTile(Handle):
    """A tile of more than two axes. It is no `Tile`, so an operation must ask for it."""

    NOUN = "a tile of a convolution"

    @property
    def spec(self) -> pl.TileSpec:
        return pl.tile_type_of(self.ssa).data


def tile_of(ssa: SSAValue) -> Tile | ConvTile:
    return ConvTile(ssa) if pl.tile_type_of(ssa).data.is_conv else Tile(ssa)


class TileGroup(Handle):
    NOUN = "a tile group"


@dataclass(frozen=True)
class Pointer(Handle):
    NOUN = "a tile pointer"

    columns: int
    """The declared columns of its tile, for offsets written `[row, column]`."""

    @property
    def dtype(self) -> DataType:
        return vf.dtype_of(self.ssa)


@dataclass(frozen=True)
class Struct(Handle):
    NOUN = "a struct"

    read_only: bool = False

    @property
    def spec(self) -> pl.StructSpec:
        return cast(pl.StructType, self.ssa.type).data


class RegisterValue(Handle):
    """A value in a register. A name for one is a storage cell, which other names may share."""


class Register(RegisterValue):
    NOUN = "a data register"

    @property
    def dtype(self) -> DataType:
        return vf.dtype_of(self.ssa)


@dataclass(frozen=True)
class Mask(RegisterValue):
    NOUN = "a mask"

    nominal: DataType = DataType.UINT32
    """The dtype that the mask was made for, which some ops take as a default."""

    @property
    def spacing(self) -> int:
        """The bytes per lane that the mask is meant for; 0 if unknown."""
        return vf.spacing_of(self.ssa.type) or 0


class NamedValues(tuple[Any, ...]):
    """The result of `pl.make_tuple`."""

    names: tuple[str, ...]

    @staticmethod
    def of(names: tuple[str, ...] | None, items: Any) -> tuple[Any, ...]:
        """A named tuple, or with no names a plain one."""
        if names is None:
            return tuple(items)
        result = NamedValues(items)
        result.names = names
        return result


Number = int | float | Constant | Scalar


@dataclass(frozen=True)
class Range(Dynamic):
    NOUN = "a pl.range"

    bounds: tuple[Number, Number, Number]


@dataclass(frozen=True)
class Section:
    core: Core


def _is_flat(items: Sequence[Any]) -> bool:
    """Whether all items are plain numbers, which is far quicker to test than each item."""
    return set(map(type, items)) <= _PLAIN_NUMBERS


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return _is_flat(value) or all(map(is_constant, value))
    return not isinstance(value, Dynamic)


def from_host(value: Any) -> Any:
    """A Python object as a kernel sees it."""
    if type(value) in (list, tuple):
        return recorder().frozen(value, _tuple_from_host)
    return value.item() if isinstance(value, np.number | np.bool_) else value


def _tuple_from_host(items: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(items if _is_flat(items) else map(from_host, items))


def to_host(value: Any) -> Any:
    """A compile-time value as ordinary Python takes it."""
    if type(value) is tuple:
        return value if _is_flat(value) else tuple(map(to_host, value))
    return value.value if isinstance(value, Constant) else value


def on_host(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Lets Python compute a compile-time value."""
    keywords = {name: to_host(value) for name, value in keywords.items()}
    return host_value(lambda: recorder().call(function, to_host(arguments), keywords))


def host_value(compute: Callable[[], Any]) -> Any:
    """The compile-time value that `compute` gives. Unlike with `on_host`, it records its reads."""
    try:
        return from_host(compute())
    except CompileError:
        raise
    except Exception as error:
        raise InvalidVal(
            f"this constant expression raised {type(error).__name__}: {error}"
        ) from None


def describe(value: Any) -> str:
    if isinstance(value, Scalar | Constant | Register):
        return f"{value.NOUN} of {value.dtype!r}"
    if isinstance(value, Handle):
        return f"{value.NOUN} ({value.ssa.type})"
    if isinstance(value, Dynamic):
        return value.NOUN
    if isinstance(value, tuple):
        return f"a sequence of {len(value)}"
    if isinstance(value, range):
        return "the builtin range"
    if isinstance(value, Enum) and not isinstance(value, DataType):
        prefix = "pl." if type(value).__module__.startswith("pypto_mlir") else ""
        return f"{prefix}{type(value).__name__}.{value.name}"
    if value is None or isinstance(value, bool | float | DataType):
        return repr(value)
    if isinstance(value, int):
        return str(value) if value.bit_length() <= 128 else "an integer of over 128 bits"
    return "a pl.TileType" if isinstance(value, pl.TileSpec) else f"a {type(value).__name__}"


def refusal_of(value: Any) -> str | None:
    """Why a kernel cannot use an object of ours, if it says so: a format that takes its name."""
    refusal = getattr(value, "refusal", None)
    return refusal if isinstance(refusal, str) else None


def no_attribute(value: Any, name: str, known: Any = ()) -> NameNotFound:
    return NameNotFound(f"{describe(value)} has no attribute '{name}'{suggestion(name, known)}")


@singledispatch
def get_attribute(value: Any, name: str) -> Any:
    raise no_attribute(value, name)


@singledispatch
def set_attribute(value: Any, name: str, item: Any) -> None:
    raise InvalidType(f"cannot assign to the attribute '{name}' of {describe(value)}")


@singledispatch
def get_item(value: Any, index: Any) -> Any:
    raise InvalidType(f"{describe(value)} cannot be indexed")


@singledispatch
def set_item(value: Any, index: Any, item: Any) -> None:
    raise InvalidType(f"cannot assign to an element of {describe(value)}")


@singledispatch
def add_offset(value: Any, offset: Any) -> Any:
    """Compiles `value + offset`, where `value` is no number."""
    raise InvalidType(f"arithmetic works on scalars, not on {describe(value)}")


@singledispatch
def is_same(value: Any, other: Any) -> Any:
    """Compiles `value is other`."""
    if isinstance(value, Dynamic) and (other is not None or isinstance(value, Tensor)):
        raise InvalidType(f"`is` compares constants, or a pl.Ptr with None, not {describe(value)}")
    return value is other or (type(value) is type(other) is int and value == other)


@singledispatch
def as_list(value: Any) -> Any:
    """The items of a value that can stand for a list, or else the value itself."""
    return value
