"""The arguments of delayed stages, which wait in shift registers until their task's turn comes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import InsertPoint

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.builder import Builder, suggest_name
from pypto_mlir.dialects.effects import VARIABLES, values_read, values_written
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.names import name_of
from pypto_mlir.passes.checks.pipelines.nests import Nest, NoSchedule, arguments_of

_Storage = pl.StructType | pl.StructArrayType | pl.ArrayType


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
    """The values that change by task, and the longest delay of each."""
    copied: set[SSAValue]
    """The structs among them whose fields do."""
    shared: set[SSAValue]
    """The arrays that code of different delays uses in place, by their origins."""


def classify_arguments(nest: Nest, flow: ValueFlow) -> Arguments:
    users, writers = (defaultdict[SSAValue, set[int]](set) for _ in range(2))
    for op in ops_in(nest.root):
        for value, writes in _accesses(op):
            for origin in flow.origins(value):
                users[origin].add(nest.delay_of(op))
                writers[origin].update([nest.delay_of(op)] if writes else [])
    arguments = Arguments({}, set(), set())
    for stage in nest.stages:
        for value in arguments_of(stage) if stage.delay.data else ():
            origins = flow.origins(value) if isinstance(value.type, _Storage) else set[SSAValue]()
            writing = {delay for origin in origins for delay in writers[origin]}
            if writing and len(writing.union(*(users[origin] for origin in origins))) > 1:
                # A struct's fields travel with their task, but nothing is known to travel back.
                if isinstance(value.type, pl.StructType) and writing == {0}:
                    arguments.copied.add(value)
                elif isinstance(value.type, pl.StructType) or any(map(nest.defines, origins)):
                    raise NoSchedule
                else:
                    arguments.shared.update(origins)
            if value in arguments.copied or nest.defines(value):
                arguments.queued[value] = stage.delay.data
    return arguments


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
    if isinstance(op, pl.GetFieldOp | pl.SetFieldOp):
        return op.index, op.spec.offsets[op.field.data], op.spec.by_name[op.field.data].dtype.size
    return None, 0, pl.struct_bytes(reference.type)
