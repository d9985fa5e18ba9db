"""The arguments of delayed stages, which wait in shift registers until their task's turn comes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.builder import Builder, suggest_name
from pypto_mlir.dialects.dtypes import SCALAR_TYPES
from pypto_mlir.dialects.effects import VARIABLES, values_read, values_written
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.names import name_of
from pypto_mlir.passes.checks.pipelines.nests import Nest, NoSchedule, arguments_of

_Storage = pl.StructType | pl.StructArrayType | pl.ArrayType
_FieldOp = pl.GetFieldOp | pl.SetFieldOp


class ShiftRegister:
    """The values that something had in the last few beats. Of a struct it may keep the fields."""

    def __init__(self, builder: Builder, value: SSAValue, length: int, *, copies: bool) -> None:
        self.copies = copies
        self.places = [
            builder.value(pl.MakeStructOp, to=value.type) if copies else builder.cell(value.type)
            for _ in range(length)
        ]
        for place in self.places:
            suggest_name(place, name_of(value))

    def read(self, builder: Builder, delay: int) -> SSAValue:
        place = self.places[delay - 1]
        return place if self.copies else builder.get(place)

    def shift(self, builder: Builder, newest: SSAValue | None = None) -> None:
        """Ends a beat. Without a `newest` value, the last one repeats."""
        write = pl.CopyStructOp if self.copies else pl.SetOp
        for later, earlier in pairwise(range(len(self.places), 0, -1)):
            builder.op(write, self.places[later - 1], self.read(builder, earlier))
        if newest is not None:
            builder.op(write, self.places[0], newest)


class Arguments(NamedTuple):
    """What the delayed stages of a nest take from outside."""

    queued: dict[SSAValue, int]
    """The references and scalars that change by task, and the longest delay of each."""
    copied: dict[SSAValue, int]
    """Likewise the structs of which each task has a copy."""
    owned: dict[int, list[tuple[SSAValue, str]]]
    """By delay, the fields of those that only one stage writes, and so keeps from task to task."""
    shared: set[SSAValue]
    """The arrays that code of different delays uses in place, by their origins."""


class _Use(NamedTuple):
    op: Operation
    writes: bool
    delay: int | None
    """None outside the nest."""

    def touches(self, field: str) -> bool:
        return not isinstance(self.op, _FieldOp) or self.op.field.data == field


def classify_arguments(section: Operation, nest: Nest, flow: ValueFlow) -> Arguments:
    by_origin = defaultdict[SSAValue, list[_Use]](list)
    for op in ops_in(section):
        for value, writes in _accesses(op):
            use = _Use(op, writes, nest.delay_of(op) if nest.root.is_ancestor(op) else None)
            for origin in flow.origins(value):
                by_origin[origin].append(use)
    delays = {value: stage.delay.data for stage in nest.stages for value in arguments_of(stage)}
    origins = {value: flow.origins(value) for value in delays if isinstance(value.type, _Storage)}
    delayed = {value: delay for value, delay in delays.items() if delay}
    arguments = Arguments({}, {}, defaultdict(list), set())
    for value, delay in delayed.items():
        uses = [use for origin in origins.get(value, ()) for use in by_origin[origin]]
        inner = [use for use in uses if use.delay is not None]
        writes = [use for use in inner if use.writes]
        is_contended = bool(writes) and len({use.delay for use in inner}) > 1
        if is_contended and isinstance(value.type, pl.StructType):
            arguments.copied[value] = delay
            if late := next((use.op for use in writes if use.delay), None):
                # What a stage writes to its copy would not show under another name.
                if any(origins[value] & origins[other] for other in origins.keys() - {value}):
                    raise NoSchedule(late)
                for field, owner in _owners(nest, value, uses):
                    arguments.owned[owner].append((value, field))
                    arguments.queued[value] = max(owner, arguments.queued.get(value, 0))
            continue
        if is_contended:
            if anew := next(filter(nest.defines, origins[value]), None):
                raise NoSchedule(anew.owner if isinstance(anew.owner, Operation) else None)
            arguments.shared.update(origins[value])
        if nest.defines(value):
            arguments.queued[value] = delay
    return arguments


def _owners(nest: Nest, struct: SSAValue[Any], uses: list[_Use]) -> Iterator[tuple[str, int]]:
    """The fields that a delayed stage keeps from task to task, each with that delay.

    A task's copy takes values on to its later stages, but none can go back to an earlier one.
    """
    for field in struct.type.data.fields:
        own = [use for use in uses if use.touches(field.name)]
        writers = {use.delay: use.op for use in own if use.writes and use.delay is not None}
        latest = max(writers, default=0)
        if latest and not _is_renewed(nest, struct, own):
            if len(writers) > 1 or any(use.delay in range(latest) for use in own):
                raise NoSchedule(writers[latest])
            yield field.name, latest


def _is_renewed(nest: Nest, struct: SSAValue, uses: list[_Use]) -> bool:
    """Whether each task sets a field afresh before its stages, and only they read it."""

    def renews(op: Operation) -> bool:
        is_whole = op is struct.owner or (
            isinstance(op, pl.SetFieldOp) and op.struct is struct and not op.index
        )
        first = nest.stages[0]
        return is_whole and op.parent is first.parent and op.is_before_in_block(first)

    return any(use.writes and renews(use.op) for use in uses) and all(
        use.writes or any(stage.is_ancestor(use.op) for stage in nest.stages) for use in uses
    )


def copy_field(builder: Builder, dst: SSAValue, src: SSAValue[Any], name: str) -> None:
    field, index = src.type.data.by_name[name], None
    if field.length:
        loop = builder.insert(pl.ForOp.over([builder.constant(k) for k in (0, field.length, 1)]))
        builder = Builder(InsertPoint.at_end(loop.body.block), builder.location)
        index = loop.body.block.args[0]
    value = builder.value(pl.GetFieldOp, src, index, field=name, to=SCALAR_TYPES[field.dtype])
    builder.op(pl.SetFieldOp, dst, value, index, field=name)


def _accesses(op: Operation) -> Iterator[tuple[SSAValue, bool]]:
    """The structs and arrays that an op reads or writes, and whether it writes each."""
    if not op.regions and any(isinstance(v.type, _Storage) for v in (*op.operands, *op.results)):
        for writes, accessed in enumerate((values_read, values_written)):
            for value in accessed(op, VARIABLES):
                if value is not None and isinstance(value.type, _Storage):
                    yield value, bool(writes)


def watch_variables(section: Operation, references: set[SSAValue]) -> None:
    """Marks each access to these arrays and to their structs."""
    for op in ops_in(section) if references else ():
        after = Builder(InsertPoint.after(op), op.location)
        for value, writes in _accesses(op):
            if value in references and value not in op.results:
                index, offset, size = _extent(op, value)
                facts = {"offset": offset, "size": size, "writes": writes, "label": op.name}
                after.op(check.VariableAccessOp, value, index, **facts)


def _extent(op: Operation, reference: SSAValue[Any]) -> tuple[SSAValue | None, int, int]:
    """The index, the offset and the size of what an op accesses."""
    if isinstance(op, pl.GetItemOp | pl.SetItemOp):
        return op.index, 0, pl.array_spec_of(reference).dtype.size
    if isinstance(op, _FieldOp):
        return op.index, op.spec.offsets[op.field.data], op.spec.by_name[op.field.data].dtype.size
    return None, 0, pl.struct_bytes(reference.type)
