"""The static types of values, for the places where several values must share one representation.

That is where paths meet, under a run-time index, and into a vector function. A static type says
which part of a value is fixed at compile time, and which SSA values hold the rest.
"""

import dataclasses
import math
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial, reduce
from itertools import islice
from typing import Any

from xdsl.ir import Attribute, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.errors import InvalidType
from pypto_mlir.frontend import compact, integers, scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import (
    Constant,
    Handle,
    Mask,
    NamedValues,
    Number,
    OlderType,
    Record,
    Scalar,
    describe,
    to_host,
)


class Conflict(Exception):
    """A failed unification of two static types. The arguments describe them."""

    def explain(self, subject: str) -> InvalidType:
        first, second = self.args
        return InvalidType(f"{subject} must have one type, but may be {first} or {second}")


@dataclass(frozen=True)
class ConstantType:
    """The singleton type of one compile-time value."""

    value: Any = field(compare=False)
    identity: Hashable


@dataclass(frozen=True)
class HandleType:
    """The type of a `Handle`: its class and its fields, less its SSA value."""

    cls: type[Handle]
    type: Attribute
    fields: tuple[Any, ...] = ()


@dataclass(frozen=True)
class TupleType:
    """The type of a plain or named tuple, or of a `Record`."""

    items: tuple["StaticType", ...]
    names: tuple[str, ...] | None
    record: type[Record] | None = None


StaticType = ConstantType | HandleType | TupleType


def scalar_type(dtype: DataType, older: OlderType | None = None) -> HandleType:
    return HandleType(Scalar, SCALAR_TYPES[dtype], (dtype, older))


def type_of(value: Any) -> StaticType:
    if isinstance(value, Handle):
        extra = tuple(getattr(value, f.name) for f in dataclasses.fields(value)[1:])
        cls = Scalar if isinstance(value, Scalar) else type(value)
        return HandleType(cls, value.ssa.type, extra)
    if type(value) in (tuple, NamedValues):
        return TupleType(tuple(map(type_of, value)), getattr(value, "names", None))
    if isinstance(value, Record):
        return TupleType(tuple(map(type_of, value)), None, type(value))
    if isinstance(value, float | Constant):
        # Equality would merge 0.0 with -0.0, and split NaN. Its text has no sign.
        number = to_host(value)
        nan_bits = struct.pack("d", number) if math.isnan(number) else None
        return ConstantType(value, (repr(value), nan_bits))
    try:
        return ConstantType(value, (type(value), value, hash(value)))
    except TypeError:
        return ConstantType(value, id(value))


def at_run_time(static_type: StaticType) -> StaticType:
    """Widens a static type, so that its constant numbers become run-time scalars."""
    match static_type:
        case TupleType(items, names, record):
            return TupleType(tuple(map(at_run_time, items)), names, record)
        case ConstantType(value) if isinstance(value, int | float | Constant):
            return scalar_type(scalars.dtype_of(value))
        case _:
            return static_type


def _describe(static_type: StaticType) -> str:
    if isinstance(static_type, HandleType):
        return f"{static_type.cls.NOUN} ({static_type.type})"
    if isinstance(static_type, TupleType):
        if static_type.record:
            return static_type.record.NOUN
        names = static_type.names
        return f"a tuple of {', '.join(names) if names else len(static_type.items)}"
    return describe(static_type.value)


def unify(
    first: StaticType,
    second: StaticType,
    meet: Callable[[Any, Any], integers.ScalarType] = integers.meet,
) -> StaticType:
    """The least static type that holds both. `meet` is that for scalars. Raises `Conflict`."""
    if first == second:
        return first
    if isinstance(first, TupleType) and isinstance(second, TupleType):
        if len({(len(found.items), found.names, found.record) for found in (first, second)}) == 1:
            items = map(partial(unify, meet=meet), first.items, second.items)
            return TupleType(tuple(items), first.names, first.record)
    else:
        a, b = at_run_time(first), at_run_time(second)
        if isinstance(a, HandleType) and isinstance(b, HandleType) and a.cls is b.cls:
            if a.cls is Scalar:
                return scalar_type(*meet(a.fields, b.fields))
            if a.cls is Mask:
                type_ = a.type if a.type == b.type else vf.MaskType(vf.Granularity.ANY)
                fields = a.fields if a.fields == b.fields else (DataType.UINT32,)
                return HandleType(Mask, type_, fields)
            compact.reconcile(a.type, b.type)
    raise Conflict(_describe(first), _describe(second))


def _promoted(first: integers.ScalarType, second: integers.ScalarType) -> integers.ScalarType:
    return scalars.promote(first[0], second[0]), None


def unify_all(found: Iterable[StaticType]) -> StaticType:
    """The static type of the items under a run-time index. Raises `Conflict`."""
    return reduce(partial(unify, meet=_promoted), dict.fromkeys(found))


def common_type(values: Sequence[Any]) -> StaticType:
    """The static type that holds all the values, without making one per number of a long list."""
    first, types = values[0], set(map(type, values))
    if types <= {tuple, NamedValues}:
        shapes = {(len(value), getattr(value, "names", None)): value for value in values}
        if len(shapes) > 1:
            raise Conflict(*(_describe(type_of(value)) for value in islice(shapes.values(), 2)))
        columns = zip(*values, strict=True)
        return TupleType(tuple(map(common_type, columns)), getattr(first, "names", None))
    if not types <= {bool, int, float, Constant}:
        return unify_all(map(type_of, values))
    static_type = type_of(first)
    if all(value is first or type_of(value) == static_type for value in values):
        return static_type
    return scalar_type(reduce(scalars.promote, dict.fromkeys(map(scalars.dtype_of, values))))


def mixes_dtypes(values: Sequence[Any]) -> bool:
    """Whether values that have a common type have scalars of different dtypes in one place."""
    if isinstance(values[0], tuple):
        return any(map(mixes_dtypes, zip(*values, strict=True)))
    return isinstance(values[0], Number) and len(set(map(scalars.dtype_of, values))) > 1


def part_types(static_type: StaticType) -> list[Attribute]:
    if isinstance(static_type, TupleType):
        return [type_ for item in static_type.items for type_ in part_types(item)]
    return [static_type.type] if isinstance(static_type, HandleType) else []


def split(value: Any, static_type: StaticType) -> list[SSAValue]:
    """Flattens a value to its SSA values, converted to `static_type`."""
    if isinstance(static_type, TupleType):
        return [
            part for pair in zip(value, static_type.items, strict=True) for part in split(*pair)
        ]
    if isinstance(static_type, ConstantType):
        return []
    if static_type.cls is Scalar:
        return [scalars.materialize(value, static_type.fields[0])]
    if value.ssa.type != static_type.type:
        return [emitter().value(vf.MaskCastOp, value.ssa, to=static_type.type)]
    return [value.ssa]


def join(static_type: StaticType, parts: Iterator[SSAValue]) -> Any:
    """Rebuilds a value of a static type from its SSA values: the inverse of `split`."""
    if isinstance(static_type, TupleType):
        items, record = [join(item, parts) for item in static_type.items], static_type.record
        return record(*items) if record else NamedValues.of(static_type.names, items)
    if isinstance(static_type, ConstantType):
        return static_type.value
    make = integers.scalar if static_type.cls is Scalar else static_type.cls
    return make(next(parts), *static_type.fields)
