"""The arguments of delayed stages, which wait in shift registers until their task's turn comes."""

from collections import defaultdict
from itertools import pairwise

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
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


def queued_arguments(nest: Nest, flow: ValueFlow) -> dict[SSAValue, tuple[int, bool]]:
    """The arguments that change by task, with their longest delay and whether to copy them."""
    readers, writers = (defaultdict[SSAValue, set[int]](set) for _ in range(2))
    for op in ops_in(nest.root):
        if not op.regions and any(
            isinstance(v.type, _Storage) for v in (*op.operands, *op.results)
        ):
            for delays, accessed in ((readers, values_read), (writers, values_written)):
                for value in filter(None, accessed(op, VARIABLES)):
                    for origin in flow.origins(value) if isinstance(value.type, _Storage) else ():
                        delays[origin].add(nest.delay_of(op))

    def must_copy(value: SSAValue) -> bool:
        origins = flow.origins(value) if isinstance(value.type, _Storage) else ()
        writing = {delay for origin in origins for delay in writers[origin]}
        if not writing or len(writing.union(*(readers[origin] for origin in origins))) == 1:
            return False
        # Only a struct's fields are known to travel with their task, and only towards a stage.
        if writing != {0} or not isinstance(value.type, pl.StructType):
            raise NoSchedule
        return True

    queued: dict[SSAValue, tuple[int, bool]] = {}
    for stage in nest.stages:
        for value in arguments_of(stage) if stage.delay.data else ():
            if (copies := must_copy(value)) or nest.defines(value):
                queued[value] = stage.delay.data, copies
    return queued
