"""The static types of values, for the places where several values must travel one way.

That is where paths meet, under a run-time index, and into a vector function. A kind says which
part of a value is fixed at compile time, and which SSA values hold the rest.
"""

import dataclasses
import struct
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import islice
from typing import Any

from xdsl.ir import Attribute, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import (
    Constant,
    Handle,
    Mask,
    NamedValues,
    Scalar,
    describe,
    to_host,
)


class Conflict(Exception):
    """Two kinds have no common one. The arguments describe them."""

    def explain(self, subject: str) -> InvalidType:
        first, second = self.args
        return InvalidType(f"{subject} must have one type, but may be {first} or {second}")


@dataclass(frozen=True)
class Fixed:
    value: Any = field(compare=False)
    identity: Hashable


@dataclass(frozen=True)
class Held:
    """A `Handle` of some class, less its SSA value."""

    cls: type[Handle]
    type: Attribute
    fields: tuple[Any, ...] = ()


@dataclass(frozen=True)
class Composite:
    items: tuple["Kind", ...]
    names: tuple[str, ...] | None


Kind = Fixed | Held | Composite


def _scalar_kind(dtype: DataType) -> Held:
    return Held(Scalar, SCALAR_TYPES[dtype], (dtype,))


def kind_of(value: Any) -> Kind:
    if isinstance(value, Handle):
        extra = tuple(getattr(value, f.name) for f in dataclasses.fields(value)[1:])
        return Held(Scalar if isinstance(value, Scalar) else type(value), value.ssa.type, extra)
    if type(value) in (tuple, NamedValues):
        return Composite(tuple(map(kind_of, value)), getattr(value, "names", None))
    if isinstance(value, float | Constant):
        # Equality would merge 0.0 with -0.0, and split NaN. Its text has no sign.
        number = to_host(value)
        return Fixed(value, (repr(value), number != number and struct.pack("d", number)))
    try:
        return Fixed(value, (type(value), value, hash(value)))
    except TypeError:
        return Fixed(value, id(value))


def at_run_time(kind: Kind) -> Kind:
    """The kind with its constant numbers turned into run-time scalars."""
    if isinstance(kind, Composite):
        return Composite(tuple(map(at_run_time, kind.items)), kind.names)
    if isinstance(kind, Fixed) and isinstance(kind.value, int | float | Constant):
        return _scalar_kind(scalars.dtype_of(kind.value))
    return kind


def _describe(kind: Kind) -> str:
    if isinstance(kind, Held):
        return f"{kind.cls.NOUN} ({kind.type})"
    if isinstance(kind, Composite):
        return f"a tuple of {', '.join(kind.names) if kind.names else len(kind.items)}"
    return describe(kind.value)


def unify(first: Kind, second: Kind) -> Kind:
    """The kind that holds both. Raises `Conflict`."""
    if first == second:
        return first
    if isinstance(first, Composite) and isinstance(second, Composite):
        if (len(first.items), first.names) == (len(second.items), second.names):
            return Composite(tuple(map(unify, first.items, second.items)), first.names)
    else:
        a, b = at_run_time(first), at_run_time(second)
        if isinstance(a, Held) and isinstance(b, Held) and a.cls is b.cls:
            if a.cls is Scalar:
                return _scalar_kind(scalars.promote(a.fields[0], b.fields[0]))
            if a.cls is Mask:
                type_ = a.type if a.type == b.type else vf.MaskType(vf.Granularity.ANY)
                return Held(Mask, type_, a.fields if a.fields == b.fields else (DataType.UINT32,))
    raise Conflict(_describe(first), _describe(second))


def unify_all(found: Iterable[Kind]) -> Kind:
    """The kind that holds them all. Raises `Conflict`."""
    return reduce(unify, dict.fromkeys(found))


def common_kind(values: Sequence[Any]) -> Kind:
    """The kind that holds all the values, found without a kind for each number of a long list."""
    first, types = values[0], set(map(type, values))
    if types <= {tuple, NamedValues}:
        shapes = {(len(value), getattr(value, "names", None)): value for value in values}
        if len(shapes) > 1:
            raise Conflict(*(_describe(kind_of(value)) for value in islice(shapes.values(), 2)))
        columns = zip(*values, strict=True)
        return Composite(tuple(map(common_kind, columns)), getattr(first, "names", None))
    if not types <= {bool, int, float, Constant}:
        return unify_all(map(kind_of, values))
    kind = kind_of(first)
    if all(value is first or kind_of(value) == kind for value in values):
        return kind
    return _scalar_kind(reduce(scalars.promote, dict.fromkeys(map(scalars.dtype_of, values))))


def part_types(kind: Kind) -> list[Attribute]:
    if isinstance(kind, Composite):
        return [type_ for item in kind.items for type_ in part_types(item)]
    return [kind.type] if isinstance(kind, Held) else []


def split(value: Any, kind: Kind) -> list[SSAValue]:
    """The SSA values of `value`, converted to `kind`."""
    if isinstance(kind, Composite):
        return [part for pair in zip(value, kind.items, strict=True) for part in split(*pair)]
    if isinstance(kind, Fixed):
        return []
    if kind.cls is Scalar:
        return [scalars.materialize(value, kind.fields[0])]
    if value.ssa.type != kind.type:
        return [emitter().value(vf.MaskCastOp, value.ssa, to=kind.type)]
    return [value.ssa]


def join(kind: Kind, parts: Iterator[SSAValue]) -> Any:
    """The inverse of `split`."""
    if isinstance(kind, Composite):
        return NamedValues.of(kind.names, [join(item, parts) for item in kind.items])
    return kind.value if isinstance(kind, Fixed) else kind.cls(next(parts), *kind.fields)
