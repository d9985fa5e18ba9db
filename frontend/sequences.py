"""Indexing a tuple or list, by a constant, a slice or a run-time value."""

from collections.abc import Sequence
from typing import Any, NoReturn

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidType, OutOfRange
from pypto_mlir.frontend import portability, scalars, static_types, tables
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import (
    Scalar,
    describe,
    from_host,
    is_constant,
    on_host,
    to_host,
)
from pypto_mlir.releases import forms


def element(items: tuple[Any, ...], index: Any) -> Any:
    if isinstance(index, Scalar):
        return _pick(items, index)
    if isinstance(index, slice):
        bounds = (index.start, index.stop, index.step)
        if not is_constant(bounds):
            _bad_index(index)
        return tuple(items[i] for i in on_host(lambda *b: range(len(items))[slice(*b)], *bounds))
    if not isinstance(position := to_host(index), int):
        _bad_index(index)
    if not -len(items) <= position < len(items):
        raise OutOfRange(f"index {position} is out of range for {describe(items)}")
    # Only a host object, such as a namedtuple, can still hold lists.
    return items[position] if type(items) is tuple else from_host(items[position])


def _bad_index(index: Any) -> NoReturn:
    raise InvalidType(
        f"a sequence takes an integer or a constant slice as its index, not {describe(index)}"
    )


def _pick(items: tuple[Any, ...], index: Scalar) -> Any:
    if not items:
        raise OutOfRange("an empty sequence cannot be indexed")
    try:
        found = tables.find(items)
        static_type = found.table.static_type if found else static_types.common_type(items)
    except static_types.Conflict as conflict:
        raise conflict.explain("the elements under a run-time index") from None
    if found.table.mixes_dtypes if found else static_types.mixes_dtypes(items):
        portability.check(forms.MIXED_TUPLE)
    builder = emitter()
    position = scalars.index(
        scalars.binary("+", index, 0) if index.dtype is DataType.BOOL else index, "an index"
    )
    builder.op(pl.CheckIndexOp, position, builder.constant(len(items)))
    return found.read(position) if found else _select(items, static_type, position)


def _select(items: Sequence[Any], static_type: static_types.StaticType, position: SSAValue) -> Any:
    builder = emitter()
    chosen = static_types.split(items[0], static_type)
    for number, item in enumerate(items[1:], 1):
        here = builder.compare("eq", position, builder.constant(number))
        chosen = [
            builder.select(here, *pair)
            for pair in zip(static_types.split(item, static_type), chosen, strict=True)
        ]
    return static_types.join(static_type, iter(chosen))
