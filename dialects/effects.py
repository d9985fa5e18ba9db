"""Memory effects: what an op reads, writes and allocates, in the terms of xDSL's `MemoryEffect`.

Stock passes such as `cse`, `licm` and `dce` act on them, and so do this project's. The value of
an effect is the operand through which it happens. Tiles, and tensors, may alias each other.

Register arithmetic is `Pure` although it obeys CTRL, which cannot change while a vector function
runs. The `pl.call` declares that read.
"""

from collections.abc import Iterable, Iterator, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

from xdsl.ir import Operation, SSAValue
from xdsl.traits import (
    ConditionallySpeculatable,
    EffectInstance,
    MemoryEffect,
    MemoryEffectKind,
    Resource,
    get_effects,
)

Effects: TypeAlias = Iterable[EffectInstance]


@dataclass(frozen=True)
class State(Resource):
    """A part of the machine's state. No two of them overlap."""

    label: str

    def name(self) -> str:
        return self.label

    def read(self, value: SSAValue | None = None) -> EffectInstance:
        return EffectInstance(MemoryEffectKind.READ, value, self)

    def write(self, value: SSAValue | None = None) -> EffectInstance:
        return EffectInstance(MemoryEffectKind.WRITE, value, self)

    def allocate(self, value: SSAValue | None = None) -> EffectInstance:
        return EffectInstance(MemoryEffectKind.ALLOC, value, self)

    def update(self, value: SSAValue | None = None) -> list[EffectInstance]:
        return [self.read(value), self.write(value)]

    def allocate_in_place(self, value: SSAValue) -> list[EffectInstance]:
        """An allocation that gives the same storage each time it runs, and resets it.

        That is also a write, since a loop may still hold the reference from an earlier trip.
        """
        return [self.allocate(value), *([self.write(value)] if value.first_use else [])]


ON_CHIP_MEMORY = State("on-chip memory")
GLOBAL_MEMORY = State("global memory")
SSBUF = State("SSBUF")
TILE_DESCRIPTORS = State("valid shapes and the cursors of groups")
TENSOR_DESCRIPTORS = State("the strides of transfers")
VARIABLES = State("cells, structs and histogram accumulators")
SPECIAL_REGISTERS = State("special registers")
SYNCHRONIZATION = State("flags, mutexes, events and barriers")
CONTROL = State("what runs next")
OUTPUT = State("printed output")
INSTRUMENTATION = State("the state of instrumentation")
REPORTS = State("faults and warnings")

MAY_FAULT = REPORTS.allocate()
"""The effect of an op that may fault, warn or hang.

No pass erases, merges or hoists an op that allocates something other than its result. A write would
do that too, but would also keep `cse` from merging the reads on either side of the op.
"""


class DeclaredEffects(MemoryEffect, ConditionallySpeculatable):
    """The trait of an op whose `effects` method gives its effects. With none, it may be hoisted."""

    @classmethod
    def get_effects(cls, op: Any) -> Set[EffectInstance] | None:
        effects = op.effects()
        return None if effects is None else frozenset(effects)

    @classmethod
    def is_speculatable(cls, op: Operation) -> bool:
        return not op.regions and cls.get_effects(op) == frozenset()


_ANY_EFFECT = [
    effect
    for state in list(globals().values())
    if isinstance(state, State)
    for effect in state.update()
] + [MAY_FAULT]


def effects_of(op: Operation) -> Effects:
    """The effects of any op. One that declares none is taken to read and write everything."""
    effects = get_effects(op)
    return _ANY_EFFECT if effects is None else effects


def nested_effects(op: Operation) -> Iterator[EffectInstance]:
    """The effects of the ops in the regions of `op`."""
    for region in op.regions:
        for block in region.blocks:
            for inner in block.ops:
                yield from effects_of(inner)


def _accessed(op: Operation, kind: MemoryEffectKind, state: State) -> list[Any]:
    matching = (e for e in effects_of(op) if e.kind is kind and e.resource == state)
    return list(dict.fromkeys(effect.value for effect in matching))


def values_read(op: Operation, state: State) -> list[Any]:
    """The operands through which `op` reads `state`. None stands for any part of it."""
    return _accessed(op, MemoryEffectKind.READ, state)


def values_written(op: Operation, state: State) -> list[Any]:
    """The operands through which `op` writes `state`. None stands for any part of it."""
    return _accessed(op, MemoryEffectKind.WRITE, state)


def touched_state(op: Operation) -> set[Resource]:
    """All that `op` reads, writes or allocates."""
    return {effect.resource for effect in effects_of(op)}
