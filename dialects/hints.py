"""Hints: facts that an optimisation pass proves and that the lowering turns into faster code.

A hint is a discardable attribute. Without it an op means the same, so any pass may lose one.
Nothing verifies that a hint is true, so `pl-drop-hints` removes those that come with the input.
"""

from dataclasses import dataclass

from xdsl.dialects.builtin import DenseArrayBase, UnitAttr, i64
from xdsl.ir import Operation, OpResult, SSAValue

PREFIX = "hint."


@dataclass(frozen=True)
class Hint:
    """An attribute that holds `length` integers, or for None any number of them."""

    name: str
    length: int | None = 0

    def set(self, op: Operation, *values: int) -> None:
        attribute = DenseArrayBase.from_list(i64, values) if values else UnitAttr()
        op.attributes[PREFIX + self.name] = attribute

    def is_on(self, op: Operation) -> bool:
        return PREFIX + self.name in op.attributes

    def get(self, op: Operation) -> tuple[int, ...]:
        """The integers of the hint on `op`. There are none if it is absent or malformed."""
        attribute = op.attributes.get(PREFIX + self.name)
        if not isinstance(attribute, DenseArrayBase) or attribute.elt_type != i64:
            return ()
        values = tuple(map(int, attribute.get_values()))
        return values if self.length in (None, len(values)) else ()


class ValueHint(Hint):
    """A hint about values. It numbers an op's results, and then the arguments of its blocks."""

    @staticmethod
    def _defined_by(op: Operation) -> list[SSAValue]:
        blocks = (block for region in op.regions for block in region.blocks)
        return [*op.results, *(argument for block in blocks for argument in block.args)]

    def set_for(self, op: Operation, values: set[SSAValue]) -> None:
        """Marks those of `values` that `op` defines."""
        if numbers := [k for k, value in enumerate(self._defined_by(op)) if value in values]:
            self.set(op, *numbers)

    def holds_for(self, value: SSAValue) -> bool:
        op = value.op if isinstance(value, OpResult) else value.owner.parent_op()
        return op is not None and self._defined_by(op).index(value) in self.get(op)


AFFINE_SLOTS = Hint("affine_slots", 2)
"""On an op that picks a slot of a group: the first slot's address, and the step to the next."""
ANY_NAN = Hint("any_nan")
"""On float arithmetic: nothing can observe the bits of a NaN that it gives."""
CONSTANT_DESCRIPTOR = ValueHint("constant_descriptor", None)
"""For a tile or a tensor: its valid shape or its strides are always the initial ones."""
COUNTER_RANGE = Hint("counter_range", 2)
"""On an `scf.for`: the lowest and the highest value of its counter, which cannot overflow."""
CTRL = Hint("ctrl", 2)
"""On a function: a mask of the bits of CTRL that are known throughout it, and their values."""
DEFERS_ATOMIC_ADDS = Hint("defers_atomic_adds")
"""On a kernel that defers cube work: only its own transfers can tell when an atomic store lands."""
DEFERS_CUBE_WORK = Hint("defers_cube_work", None)
"""On a kernel: its cube core may defer copies and products. It writes only these parameters."""
DRAFT = Hint("draft")
"""On a store of an executor: a later pass reads its tile and writes it again."""
INVARIANT_DIVISOR = Hint("invariant_divisor")
"""On a `vf.div`: the divisor is the same on every trip of the loop around it."""
NARROWED = Hint("narrowed")
"""On a `vf.div`: each use of the quotient turns anything below `2**-60` into a zero of its sign."""
NONNEG = Hint("nonneg")
"""On a float maximum: no lane of its sources has the sign bit set."""
ONLY_ADDED_TO = ValueHint("only_added_to", None)
"""For a tensor of a SIMT function: threads only add integers to it, and use no result."""
PREFETCHES = Hint("prefetches")
"""On a load of an executor: of those from its tile, it is the one beside the most arithmetic."""
READS_TAIL = Hint("reads_tail")
"""On a load of an executor: a row of the tile's valid region may end inside the loaded bytes."""
TILE = Hint("tile", 1)
"""On an access of an executor: the position of the parameter that it goes through."""
UNREAD = Hint("unread")
"""On an op of a `pl.fused`: within its declared shape, only that loop reads the tile it writes."""
