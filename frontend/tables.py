"""Long sequences of constants under a run-time index or `in`, which become constant data."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial, reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from xdsl.dialects import arith
from xdsl.dialects.builtin import BytesAttr, DenseArrayBase, SymbolRefAttr, i32
from xdsl.ir import SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import SCALAR_TYPES, DataType
from pypto_mlir.dialects.limits import MAX_TABLE_ENTRIES
from pypto_mlir.dialects.locations import location_of
from pypto_mlir.errors import NotSupported
from pypto_mlir.frontend import integers, scalars, static_types
from pypto_mlir.frontend.emission import Marker, emitter
from pypto_mlir.frontend.static_types import StaticType
from pypto_mlir.frontend.values import Dynamic, NamedValues, Scalar, to_host

LONGEST_CHAIN = 16
"""The most values that are compared or selected one by one, without a table."""
_ROWS = {tuple, NamedValues}


class Column(NamedTuple):
    """Numbers of one dtype that follow each other in a `pl.table`."""

    symbol: SymbolRefAttr
    dtype: DataType
    start: int = 0

    def read(self, position: SSAValue, offset: int = 0) -> Scalar:
        stored = DataType.FP32 if self.dtype.is_float() else self.dtype
        entry = emitter().value(
            pl.LookupOp,
            position,
            table=self.symbol,
            start=self.start + offset,
            to=SCALAR_TYPES[stored],
        )
        return Scalar(scalars.materialize(Scalar(entry, stored), self.dtype), self.dtype)


class _Entry(Scalar):
    """A number from a table. It is read only if it is used, since rows may be long."""

    def __init__(self, dtype: DataType, read: Callable[[], Scalar], marker: Marker) -> None:
        vars(self).update(dtype=dtype, _source=(read, marker))

    @cached_property
    def ssa(self) -> SSAValue:  # pyright: ignore[reportIncompatibleVariableOverride]
        read, marker = vars(self)["_source"]
        with emitter().at(InsertPoint.before(marker)):
            return read().ssa


@dataclass
class _TableCache:
    """The tables that an iteration has made, so that a second read costs no more than an op.

    A sequence is known by its `id`, and is kept so that no other gets that.
    """

    tables: dict[int, "Table"] = field(default_factory=dict)
    rows: dict[int, "_Row"] = field(default_factory=dict)
    searches: dict[Any, tuple[Any, list[tuple[Column, int]]]] = field(default_factory=dict)
    symbols: set[str] = field(default_factory=set)
    entries: int = 0


def _cache() -> _TableCache:
    return emitter().iteration.shared(_TableCache)


def _check_size(entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise NotSupported(
            f"the constants that a kernel looks up at run time are limited to {MAX_TABLE_ENTRIES}; "
            "pass these in a tensor"
        )


def _numbers(values: Sequence[Any], dtype: DataType) -> list[int | float]:
    values = scalars.as_compiled(values) if dtype.is_float() else values
    return [scalars.fold_conversion(to_host(value), dtype).value for value in values]


def _define(numbers: Sequence[int | float], dtype: DataType) -> SymbolRefAttr:
    """Defines a `pl.table`, named by a hash of its contents so that equal ones are shared.

    That holds across kernels too.
    """
    letter = "f4" if dtype.is_float() else f"{'i' if dtype.is_signed() else 'u'}{dtype.size}"
    data = np.array(numbers, f"<{letter}").tobytes()
    type_: Any = i32 if dtype.is_float() else SCALAR_TYPES[dtype]
    name = f"table.{type_}.{hashlib.sha256(data).hexdigest()[:24]}"
    if name not in (cache := _cache()).symbols:
        cache.symbols.add(name)
        cache.entries += len(numbers)
        _check_size(cache.entries)
        op = pl.TableOp.make(sym_name=name, entries=DenseArrayBase(type_, BytesAttr(data)))
        op.location = location_of(emitter().position)
        Rewriter.insert_op(op, InsertPoint.at_start(emitter().iteration.module.body.block))
    return SymbolRefAttr(name)


def _converted(value: Any, static_type: StaticType) -> Any:
    """Converts a constant as `static_types.split` and `join` would, but keeps it a constant."""
    if isinstance(static_type, static_types.TupleType):
        return NamedValues.of(static_type.names, map(_converted, value, static_type.items))
    if isinstance(static_type, static_types.HandleType):
        return scalars.convert(value, static_type.fields[0])
    return value


def _varying(
    items: Sequence[Any], static_type: StaticType
) -> Iterator[tuple[Sequence[Any], DataType]]:
    """The columns of the items: for each run-time part, its value in each item, and its dtype."""
    if isinstance(static_type, static_types.TupleType):
        for column, inner in zip(zip(*items, strict=True), static_type.items, strict=True):
            yield from _varying(column, inner)
    elif isinstance(static_type, static_types.HandleType):
        yield items, static_type.fields[0]


class Table:
    """A lookup table of constants of one static type, which may be tuples."""

    def __init__(self, items: Sequence[Any], static_type: StaticType) -> None:
        self.items, self.static_type = items, static_type
        self._fields: dict[int, Table] = {}

    def field(self, number: int) -> "Table":
        """The table of one element of each tuple."""
        assert isinstance(self.static_type, static_types.TupleType)
        if number not in self._fields:
            items = [item[number] for item in self.items]
            self._fields[number] = Table(items, self.static_type.items[number])
        return self._fields[number]

    @cached_property
    def mixes_dtypes(self) -> bool:
        return static_types.mixes_dtypes(self.items)

    @cached_property
    def flattened(self) -> "Table":
        """The table of the elements of all tuples, row by row. Raises `static_types.Conflict`."""
        assert isinstance(self.static_type, static_types.TupleType)
        fields, static_type = self.static_type.items, static_types.unify_all(self.static_type.items)
        # An element takes the type of its column first, which may round or wrap it.
        items = [
            value if own == static_type else _converted(value, own)
            for item in self.items
            for value, own in zip(item, fields, strict=True)
        ]
        return Table(items, static_type)

    @cached_property
    def _columns(self) -> list[Column]:
        """A column for each run-time part of an item. Those of one dtype share a `pl.table`."""
        numbers, starts = defaultdict[DataType, list[int | float]](list), []
        for values, dtype in _varying(self.items, self.static_type):
            starts.append((dtype, len(numbers[dtype])))
            numbers[dtype] += _numbers(values, dtype)
        symbols = {dtype: _define(values, dtype) for dtype, values in numbers.items()}
        return [Column(symbols[dtype], dtype, start) for dtype, start in starts]

    def read(self, position: SSAValue) -> Any:
        """The item at a position that has been checked."""
        marker, numbers, rows = emitter().mark(), count(), _cache().rows

        def read_column(number: int) -> Scalar:
            return self._columns[number].read(position)

        def build(static_type: StaticType, path: tuple[int, ...]) -> Any:
            if isinstance(static_type, static_types.ConstantType):
                return static_type.value
            if isinstance(static_type, static_types.HandleType):
                return _Entry(static_type.fields[0], partial(read_column, next(numbers)), marker)
            parts = (
                build(inner, (*path, number)) for number, inner in enumerate(static_type.items)
            )
            items = NamedValues.of(static_type.names, parts)
            rows[id(items)] = _Row(items, self, path, position)
            return items

        return build(self.static_type, ())


class _Row(NamedTuple):
    """A tuple that was read from a table, as the whole of an item or as a field at some depth."""

    items: tuple[Any, ...]
    table: Table
    path: tuple[int, ...]
    position: SSAValue


class TableSlice(NamedTuple):
    """The part of a table that holds a sequence: all of it, or one row of a flattened table."""

    table: Table
    row: _Row | None = None

    def read(self, position: SSAValue) -> Any:
        if self.row:
            builder = emitter()
            length = builder.constant(len(self.row.items))
            start = builder.arith(arith.MuliOp, self.row.position, length)
            position = builder.arith(arith.AddiOp, start, position)
        return self.table.read(position)


def _count_constants(items: Sequence[Any]) -> int | None:
    """Counts the constants in nested sequences, or gives None if one holds a run-time value."""
    total, rows = 0, [items]
    while rows:
        types = set(map(type, row := rows.pop()))
        if any(issubclass(type_, Dynamic) for type_ in types):
            return None
        inner = [item for item in row if type(item) in _ROWS] if types & _ROWS else []
        _check_size(total := total + (len(row) or 1) - len(inner))
        rows += inner
    return total


def find(items: tuple[Any, ...]) -> TableSlice | None:
    """The table slice for a long constant sequence or a table's row, and None for any other.

    Raises `static_types.Conflict`.
    """
    cache = _cache()
    if row := cache.rows.get(id(items)):
        return TableSlice(reduce(Table.field, row.path, row.table).flattened, row)
    if id(items) not in cache.tables:
        if (_count_constants(items) or 0) <= LONGEST_CHAIN:
            return None
        cache.tables[id(items)] = Table(items, static_types.common_type(items))
    return TableSlice(cache.tables[id(items)])


def _sorted_columns(members: Any, item: Scalar) -> list[tuple[Column, int]]:
    """The members and their count, for each dtype in which some are compared with the item."""
    groups = defaultdict[DataType, list[Any]](list)
    for member in members:
        groups[scalars.dtype_of(member)].append(member)
    columns: list[tuple[Column, int]] = []
    for values in groups.values():
        dtype = scalars.operand_dtype(item, values[0])
        if numbers := sorted({n for n in _numbers(values, dtype) if not math.isnan(n)}):
            columns.append((Column(_define(numbers, dtype), dtype), len(numbers)))
    return columns


def _search(column: Column, length: int, item: Scalar) -> Any:
    """A binary search without branches, for the last entry that is not above the item."""
    builder = emitter()
    position = builder.constant(0)
    while half := length // 2:
        is_above = scalars.compare("ge", item, column.read(position, half))
        ahead = builder.arith(arith.AddiOp, position, builder.constant(half))
        position = builder.select(scalars.materialize(is_above, DataType.BOOL), ahead, position)
        length -= half
    return scalars.compare("eq", item, column.read(position))


def matches(members: Any, item: Any) -> list[Any]:
    """Conditions of which one holds if and only if `item` equals a member of the collection."""
    searches, key = _cache().searches, (id(members), getattr(item, "dtype", None))
    is_long = isinstance(item, Scalar) and len(members) > LONGEST_CHAIN
    if not (is_long and (key in searches or _count_constants(members))):
        return [integers.compare("eq", item, member) for member in members]
    if key not in searches:
        searches[key] = members, _sorted_columns(members, item)
    return [_search(column, length, item) for column, length in searches[key][1]]
