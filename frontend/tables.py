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
from pypto_mlir.frontend import kinds, scalars
from pypto_mlir.frontend.emission import Marker, emitter
from pypto_mlir.frontend.kinds import Kind
from pypto_mlir.frontend.values import Dynamic, NamedValues, Scalar, to_host

LONGEST_CHAIN = 16
"""Up to this many values are compared or selected one by one."""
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
class _Known:
    """What an attempt has made of its sequences, so that a second read costs no more than an op.

    A sequence is known by its `id`, and is kept so that no other gets that.
    """

    tables: dict[int, "Table"] = field(default_factory=dict)
    rows: dict[int, "_Row"] = field(default_factory=dict)
    searches: dict[Any, tuple[Any, list[tuple[Column, int]]]] = field(default_factory=dict)
    symbols: set[str] = field(default_factory=set)
    entries: int = 0


def _known() -> _Known:
    return emitter().attempt.shared(_Known)


def _check_size(entries: int) -> None:
    if entries > MAX_TABLE_ENTRIES:
        raise NotSupported(
            f"the constants that a kernel looks up at run time are limited to {MAX_TABLE_ENTRIES}; "
            "pass these in a tensor"
        )


def _numbers(values: Sequence[Any], dtype: DataType) -> list[int | float]:
    return [scalars.fold_conversion(to_host(value), dtype).value for value in values]


def _define(numbers: Sequence[int | float], dtype: DataType) -> SymbolRefAttr:
    """A table is named after its contents, so that equal ones are one, across kernels too."""
    letter = "f4" if dtype.is_float() else f"{'i' if dtype.is_signed() else 'u'}{dtype.size}"
    data = np.array(numbers, f"<{letter}").tobytes()
    type_: Any = i32 if dtype.is_float() else SCALAR_TYPES[dtype]
    name = f"table.{type_}.{hashlib.sha256(data).hexdigest()[:24]}"
    if name not in (known := _known()).symbols:
        known.symbols.add(name)
        known.entries += len(numbers)
        _check_size(known.entries)
        op = pl.TableOp.make(sym_name=name, entries=DenseArrayBase(type_, BytesAttr(data)))
        op.location = location_of(emitter().position)
        Rewriter.insert_op(op, InsertPoint.at_start(emitter().attempt.module.body.block))
    return SymbolRefAttr(name)


def _converted(value: Any, kind: Kind) -> Any:
    """As `kinds.split` and `kinds.join` would leave a constant, but still a constant."""
    if isinstance(kind, kinds.Composite):
        return NamedValues.of(kind.names, map(_converted, value, kind.items))
    return scalars.convert(value, kind.fields[0]) if isinstance(kind, kinds.Held) else value


def _varying(items: Sequence[Any], kind: Kind) -> Iterator[tuple[Sequence[Any], DataType]]:
    """For each of the parts that `kinds.split` gives: its value in each item, and its dtype."""
    if isinstance(kind, kinds.Composite):
        for column, inner in zip(zip(*items, strict=True), kind.items, strict=True):
            yield from _varying(column, inner)
    elif isinstance(kind, kinds.Held):
        yield items, kind.fields[0]


class Table:
    """Constants of one kind, which may be tuples, to choose from at run time."""

    def __init__(self, items: Sequence[Any], kind: Kind) -> None:
        self.items, self.kind = items, kind
        self._fields: dict[int, Table] = {}

    def field(self, number: int) -> "Table":
        """The table of one element of each tuple."""
        assert isinstance(self.kind, kinds.Composite)
        if number not in self._fields:
            items = [item[number] for item in self.items]
            self._fields[number] = Table(items, self.kind.items[number])
        return self._fields[number]

    @cached_property
    def flattened(self) -> "Table":
        """The table of all elements of all tuples, row by row. Raises `kinds.Conflict`."""
        assert isinstance(self.kind, kinds.Composite)
        fields, kind = self.kind.items, kinds.unify_all(self.kind.items)
        # An element takes the type of its column first, which may round or wrap it.
        items = [
            value if own == kind else _converted(value, own)
            for item in self.items
            for value, own in zip(item, fields, strict=True)
        ]
        return Table(items, kind)

    @cached_property
    def _columns(self) -> list[Column]:
        """Those of one dtype share a `pl.table`."""
        numbers, places = defaultdict[DataType, list[int | float]](list), []
        for values, dtype in _varying(self.items, self.kind):
            places.append((dtype, len(numbers[dtype])))
            numbers[dtype] += _numbers(values, dtype)
        symbols = {dtype: _define(values, dtype) for dtype, values in numbers.items()}
        return [Column(symbols[dtype], dtype, start) for dtype, start in places]

    def read(self, position: SSAValue) -> Any:
        """The item at a position that has been checked."""
        marker, numbers, rows = emitter().mark(), count(), _known().rows

        def read_column(number: int) -> Scalar:
            return self._columns[number].read(position)

        def build(kind: Kind, path: tuple[int, ...]) -> Any:
            if isinstance(kind, kinds.Fixed):
                return kind.value
            if isinstance(kind, kinds.Held):
                return _Entry(kind.fields[0], partial(read_column, next(numbers)), marker)
            parts = (build(inner, (*path, number)) for number, inner in enumerate(kind.items))
            items = NamedValues.of(kind.names, parts)
            rows[id(items)] = _Row(items, self, path, position)
            return items

        return build(self.kind, ())


class _Row(NamedTuple):
    """A tuple that was read from a table, as the whole of an item or as a field at some depth."""

    items: tuple[Any, ...]
    table: Table
    path: tuple[int, ...]
    position: SSAValue


class Window(NamedTuple):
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
    """None if some value is known only at run time."""
    total, rows = 0, [items]
    while rows:
        types = set(map(type, row := rows.pop()))
        if any(issubclass(type_, Dynamic) for type_ in types):
            return None
        inner = [item for item in row if type(item) in _ROWS] if types & _ROWS else []
        _check_size(total := total + (len(row) or 1) - len(inner))
        rows += inner
    return total


def find(items: tuple[Any, ...]) -> Window | None:
    """None unless the sequence is long and constant, or a table's row. Raises `kinds.Conflict`."""
    known = _known()
    if row := known.rows.get(id(items)):
        return Window(reduce(Table.field, row.path, row.table).flattened, row)
    if id(items) not in known.tables:
        if (_count_constants(items) or 0) <= LONGEST_CHAIN:
            return None
        known.tables[id(items)] = Table(items, kinds.common_kind(items))
    return Window(known.tables[id(items)])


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
    searches, key = _known().searches, (id(members), getattr(item, "dtype", None))
    is_long = isinstance(item, Scalar) and len(members) > LONGEST_CHAIN
    if not (is_long and (key in searches or _count_constants(members))):
        return [scalars.compare("eq", item, member) for member in members]
    if key not in searches:
        searches[key] = members, _sorted_columns(members, item)
    return [_search(column, length, item) for column, length in searches[key][1]]
