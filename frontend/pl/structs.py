"""Structs, struct arrays, and the fields of those and of tiling data."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, cast

from xdsl.dialects.builtin import IntAttr
from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import SCALAR_TYPES
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    NameNotFound,
    suggestion,
)
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import (
    Handle,
    Number,
    Scalar,
    Struct,
    as_list,
    describe,
    get_attribute,
    get_item,
    set_attribute,
    set_item,
    to_host,
)

__all__ = ["ssbuf_load", "ssbuf_store", "struct", "struct_array"]

_CPP_KEYWORDS = """
    alignas alignof asm auto bool case catch char const constexpr decltype default delete do
    double enum explicit export extern false float friend goto inline int long mutable namespace
    new noexcept nullptr operator private protected public register short signed sizeof static
    struct switch template this throw true typedef typeid typename union unsigned using virtual
    void volatile
"""


class StructArray(Handle):
    NOUN = "a struct array"


@dataclass(frozen=True)
class ArrayField(Handle):
    NOUN = "an array field"

    field: pl.Field
    read_only: bool


def _field_for(name: str, value: Any) -> pl.Field:
    items = value if isinstance(value, tuple) else (value,)
    if not items or not all(isinstance(item, Number) for item in items):
        found = describe(next((item for item in items if not isinstance(item, Number)), value))
        raise InvalidType(
            f"field '{name}' must be a scalar or a non-empty, flat list of scalars, but got {found}"
        )
    dtypes = [scalars.dtype_of(item) for item in items]
    if len({(dtype.is_int(), dtype.is_float()) for dtype in dtypes}) > 1:
        raise InvalidType(
            f"the items of field '{name}' must have one type, but are mixed: "
            f"{', '.join(dict.fromkeys(map(repr, dtypes)))}"
        )
    return pl.Field(
        name, reduce(scalars.promote, dtypes), len(items) if isinstance(value, tuple) else None
    )


def _declare(names: tuple[Any, ...], fields: dict[str, Any]) -> pl.StructType:
    if len(names) > 1 or not all(isinstance(name, str) for name in names):
        raise InvalidArgument(
            'a struct takes its name as a string, then fields by keyword: ("Name", field=0)'
        )
    spec = pl.StructSpec(names[0] if names else "", tuple(map(_field_for, fields, fields.values())))
    for name in {spec.name, *fields} & set(_CPP_KEYWORDS.split()):
        emitter().warn(f"'{name}' is a C++ keyword, which newer releases refuse here")
    type_ = pl.StructType(spec)
    if spec.name and (known := emitter().iteration.structs.setdefault(spec.name, type_)) != type_:
        raise InvalidType(
            f"struct '{spec.name}' has conflicting layouts, {known} and {type_}; rename one"
        )
    return type_


def _initialize(record: Struct, fields: dict[str, Any]) -> None:
    for name, value in fields.items():
        items = value if isinstance(value, tuple) else (value,)
        if any(repr(to_host(item)) not in ("0", "0.0", "False") for item in items):
            set_attribute(record, name, value)


@pl_operation()
def struct(*name: str, **fields: Any) -> Struct:
    """`struct("Name", field=init, ...)`: a mutable record, private to the core.

    A field is a scalar or a list of scalars, and keeps the type of its initial value. Assigning or
    passing a struct shares it.
    """
    fields = {field: as_list(value) for field, value in fields.items()}
    record = Struct(emitter().value(pl.MakeStructOp, to=_declare(name, fields)))
    _initialize(record, fields)
    return record


@pl_operation()
def struct_array(length: int, /, *name: str, **fields: Any) -> StructArray:
    """`struct_array(n, "Name", field=init, ...)`: `n` equal records. Indexing gives a reference."""
    if type(length := to_host(length)) is not int:
        raise InvalidType(
            f"the length of a struct array must be a constant integer, but got {describe(length)}"
        )
    fields = {field: as_list(value) for field, value in fields.items()}
    builder, type_ = emitter(), pl.StructArrayType(IntAttr(length), _declare(name, fields))
    array = StructArray(builder.value(pl.MakeStructOp, to=type_))
    body = builder.insert(
        pl.ForOp.over([builder.constant(bound) for bound in (0, length, 1)])
    ).body.block
    with builder.at(body):
        _initialize(
            Struct(builder.value(pl.StructAtOp, array.ssa, body.args[0], to=type_.element)), fields
        )
    return array


@pl_operation()
def ssbuf_store(struct_var: Struct, offset: Number) -> None:
    """Copies a struct to a byte offset of the buffer that a block's three cores share."""
    emitter().op(pl.SsbufStoreOp, struct_var.ssa, scalars.index(offset, "the offset"))


@pl_operation()
def ssbuf_load(struct_var: Struct, offset: Number) -> None:
    """Overwrites a struct's fields from a byte offset of the block's shared buffer."""
    if struct_var.read_only:
        raise InvalidOperation("tiling data is read-only; load into a pl.struct")
    emitter().op(pl.SsbufLoadOp, struct_var.ssa, scalars.index(offset, "the offset"))


@get_item.register
def _record(array: StructArray, index: Any) -> Struct:
    position = scalars.index(index, "a struct array's index")
    element = cast(pl.StructArrayType, array.ssa.type).element
    return Struct(emitter().value(pl.StructAtOp, array.ssa, position, to=element))


def _find(record: Struct, name: str) -> pl.Field:
    fields = record.spec.by_name
    if name not in fields:
        hint = suggestion(name, fields) or f"; it has {', '.join(fields)}"
        raise NameNotFound(f"struct '{record.spec.name}' has no field '{name}'{hint}")
    return fields[name]


def _read(record: SSAValue, field: pl.Field, index: SSAValue | None = None) -> Scalar:
    type_ = SCALAR_TYPES[field.dtype]
    return Scalar(
        emitter().value(pl.GetFieldOp, record, index, field=field.name, to=type_), field.dtype
    )


def _write(
    owner: Struct | ArrayField, field: pl.Field, value: Any, index: SSAValue | None = None
) -> None:
    if owner.read_only:
        raise InvalidOperation(f"tiling data is read-only; copy '{field.name}' to a variable")
    emitter().op(
        pl.SetFieldOp, owner.ssa, scalars.materialize(value, field.dtype), index, field=field.name
    )


@get_attribute.register
def _get_field(record: Struct, name: str) -> Scalar | ArrayField:
    field = _find(record, name)
    return (
        ArrayField(record.ssa, field, record.read_only)
        if field.length
        else _read(record.ssa, field)
    )


@set_attribute.register
def _set_field(record: Struct, name: str, value: Any) -> None:
    field = _find(record, name)
    if not field.length:
        _write(record, field, value)
        return
    value = as_list(value)
    if not isinstance(value, tuple) or len(value) != field.length:
        raise InvalidShape(
            f"field '{name}' takes a list of {field.length} elements, but got {describe(value)}"
        )
    for index, item in enumerate(value):
        _write(record, field, item, emitter().constant(index))


@get_item.register
def _get_element(array: ArrayField, index: Any) -> Scalar:
    return _read(array.ssa, array.field, scalars.index(index, "an array field's index"))


@as_list.register
def _elements(array: ArrayField) -> tuple[Scalar, ...]:
    return tuple(_get_element(array, index) for index in range(array.field.length or 0))


@set_item.register
def _set_element(array: ArrayField, index: Any, value: Any) -> None:
    _write(array, array.field, value, scalars.index(index, "an array field's index"))
