"""Where syncs keep pipes from overlapping: rings that are too short, and barriers.

The model tries each out by dropping the syncs in question. In their place every buffer gets a
mutex of its own, so that the kernel would still be right.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.placement import Core, core_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.abi.timing import PIPES, Action
from pypto_mlir.passes.analysis.flow import (
    origins,
    reachable,
    written_list_entries,
    written_parameters,
)
from pypto_mlir.runtime.profiling.buffers import Declaration, spec_of
from pypto_mlir.runtime.profiling.events import Events, touches_memory
from pypto_mlir.runtime.profiling.naming import op_name
from pypto_mlir.runtime.profiling.remedy import Remedy
from pypto_mlir.runtime.profiling.tables import Array

_STORING_PIPES = sum(1 << PIPES.index(pipe) for pipe in (pl.PipeType.MTE3, pl.PipeType.FIX))
_LOADING_PIPE = 1 << PIPES.index(pl.PipeType.MTE2)
_BETWEEN_CORES = (pl.CrossCoreOp, check.StageEventOp)
_UNGUARDED_STATE = (*_BETWEEN_CORES, pl.SpecialRegisterOp, pl.SsbufOp, pl.DcciOp)
"""The ops for whose sake a barrier may stand although no tile needs it."""


def _union(masks: Iterable[int]) -> int:
    return int(reduce(or_, masks, 0))


def _listed_ids(declaration: Declaration) -> list[int]:
    """A mask of the mutex ids of each slot."""
    listed = getattr(declaration, "mutex_ids", None) or [()] * len(declaration.addresses)
    return [sum(1 << id_.data for id_ in slot) for slot in listed]


def sync_remedies(events: Events, steps: Array) -> Iterator[Remedy]:
    for kind in dict.fromkeys(events.program.members):
        section = _Section(events, steps, kind)
        yield from section.barriers()
        yield from filter(None, map(section.ring, section.declarations))


class _Section:
    """The sites of one kind of core that have run."""

    def __init__(self, events: Events, steps: Array, kind: Core) -> None:
        self.events, self.program, self.steps = events, events.program, steps
        self.ops = [op for op in ops_in(self.program.kernel) if core_of(op) is kind]
        self.declarations = [op for op in self.program.buffers.declarations if core_of(op) is kind]
        self.slots = [
            slot
            for op in self.declarations
            for slot in zip(self.program.buffers.slots(op), _listed_ids(op), strict=True)
        ]
        """The buffer and the mutex ids of each slot of each tile."""
        self.sites = {op: f for op, f in events.forms_by_site.items() if core_of(op) is kind}
        self.is_own = np.zeros(len(steps), bool)
        for forms in self.sites.values():
            self.is_own[forms] = True
        self.touched = (steps["reads"] | steps["writes"]) * self.is_own
        self.cores = events.blocks * self.program.members.count(kind)
        self.roles = defaultdict[int, set[object]](set)
        """For each buffer, as which operand of which ops it serves, and with which tensors."""
        self.rotating = 0
        """The buffers that take turns with another at one operand of one op."""
        for op in filter(lambda op: isinstance(op, pl.PipedOp), self.sites):
            for index, (tile, addresses) in enumerate(events.addresses(op)):
                bits = np.unique(self.program.buffers.bits(tile.type.space, addresses)).tolist()
                self.rotating |= _union(bits) * (len(bits) > 1)
                role = op_name(self.program, op), index, getattr(op, "tensor", None), tile.type
                for bit in bits:
                    self.roles[bit].add(role)

    def _guard(self, steps: Array) -> None:
        phased = _union(np.unique(steps["awaits_phase"]))
        steps["guards"] = (steps["guards"] | self.touched) & ~phased

    # Barriers

    def _shares_memory_unseen(self, op: Any) -> bool:
        """Whether an op may meet another in global memory, where only transfers are followed."""
        if not isinstance(op, pl.GetValOp) or not touches_memory(op):
            is_scalar = touches_memory(op) and op.runs_on is pl.PipeType.S
            return is_scalar or isinstance(op, simt.LaunchOp)
        kernel = self.program.kernel
        written = {kernel.body.block.args[k] for k in written_parameters(kernel)}
        sources = origins(kernel, [op.container], through_views=True)
        return bool(written_list_entries(kernel) or sources & written)

    def barriers(self) -> Iterator[Remedy]:
        sites = list(self.sites)
        barriers = {index: op for index, op in enumerate(sites) if isinstance(op, pl.BarrierOp)}
        if not barriers or any(map(self._shares_memory_unseen, sites)):
            return
        is_provable = not any(isinstance(op, _UNGUARDED_STATE) for op in self.ops)
        for index, op in barriers.items():
            if any(
                isinstance(near, _BETWEEN_CORES) for near in sites[max(index - 1, 0) : index + 2]
            ):
                continue
            name, is_full = op_name(self.program, op), op.pipe.data is pl.PipeType.ALL
            holds = "holds up every pipe" if is_full else "makes each op wait for the last"
            needless = (
                f"the barrier {name} is needless, since mutexes order all that needs it, and it "
                f"{holds}; take it out"
            )
            yield Remedy(
                "barrier",
                self.program.line_of(op),
                f"the barrier {name} {holds}, although only ops on the same data need an order; "
                "take it out once mutex_ids or flags give them that, as checked mode will tell",
                partial(self._drop_barrier, op),
                message_if_ordered=needless if is_provable else "",
            )

    def _drop_barrier(self, barrier: pl.BarrierOp, steps: Array) -> None:
        steps["drains"][self.sites[barrier]] = 0
        stores = steps["action"] == Action.STORE
        steps["fences"] |= (_STORING_PIPES | _LOADING_PIPE * stores) * self.is_own
        self._guard(steps)

    # Rings

    def ring(self, declaration: Declaration) -> Remedy | None:
        steps, slots = self.steps, self.program.buffers.slots(declaration)
        own = _union(bit for bit in slots if bit in self.roles)
        # Tiles that serve alike take turns, as the slots of one ring. The first stands for it.
        bits = own | _union(
            bit for bit, roles in self.roles.items() if roles == self.roles.get(own)
        )
        if not own & bits & -bits:
            return None
        fills = (self.touched & ~steps["reads"] & bits) != 0
        reads = (self.touched & steps["reads"] & bits) != 0
        filling, reading = (set(steps["pipe"][each].tolist()) for each in (fills, reads))
        if self.events.runs[fills].sum() <= self.cores or not reading - filling:
            return None
        in_force = _union(np.unique(steps["acquires"][fills]))
        ids = [carried & in_force for bit, carried in self.slots if bit & bits]
        waits = (
            [] if any(ids) else self._explicit_waits(filling, self._downstream(reading) - filling)
        )
        drop = partial(self._drop_locks, bits=bits, waits=waits)
        spec, hint = spec_of(declaration), declaration.result.name_hint
        name = f"'{hint}'" if hint else f"this {spec.target_memory.name} tile"
        remedy = partial(Remedy, "ring", self.program.line_of(declaration, outermost=True))
        if bits.bit_count() > 1:
            if not (shared := reduce(and_, ids)) and not self._have_fixed_ids(waits, bits):
                return None
            lock = f"mutex {shared.bit_length() - 1}" if shared else "one mutex or flag"
            name += " and the tiles that it takes turns with" * (bits != own)
            return remedy(
                f"the {bits.bit_count()} slots of {name} share {lock}, so one cannot be filled "
                "while another is in use; give each slot an id of its own",
                partial(drop, ids=shared),
            )
        if bits & self.rotating:
            return None  # It takes turns with another tile.
        fault = "uses only one of its slots" if len(slots) > 1 else "has one slot"
        fault = f"{name} {fault}, so filling it cannot overlap with using it"
        cure = "take them in turn with next()" if len(slots) > 1 else "give it two slots"
        usage = self.program.buffers.usage[space := spec.target_memory.name]
        fits = len(slots) > 1 or usage.used + spec.footprint <= usage.capacity
        if fits or spec.target_memory is not pl.MemorySpace.Acc:
            smaller = "" if fits else f", and smaller tiles so that {space} holds them"
            message = f"{fault}; {cure}, each with a mutex id of its own{smaller}"
            return remedy(message, partial(drop, ids=_union(ids), doubles=bits))
        # A smaller result would load its operands more often.
        return remedy(
            f"{fault}; Acc has no room for two, so order its products and its transfer by phase= "
            "alone, with no mutex or flag",
            partial(drop, ids=_union(ids), phases=bits),
        )

    def _downstream(self, pipes: set[int]) -> set[int]:
        """Some pipes, and all that their results reach."""

        def consumers(pipe: int) -> list[int]:
            written = _union(np.unique(steps["writes"][steps["pipe"] == pipe]))
            return np.unique(steps["pipe"][steps["reads"] & written != 0]).tolist()

        steps = self.steps[["pipe", "reads", "writes"]][self.is_own]
        return reachable(pipes, consumers)

    def _explicit_waits(self, filling: set[int], reading: set[int]) -> list[Any]:
        """The flags and the locks by which the pipes that fill a ring may wait for later ones."""
        locks = [op for op in self.sites if isinstance(op, pl.MutexLockOp)]
        readers = (op for op in locks if PIPES.index(op.pipe.data) in reading)
        ids = _union(_union(self.steps["acquires"][self.sites[op]]) for op in readers)
        return [
            op
            for op, forms in self.sites.items()
            if self.steps["pipe"][forms[0]] in filling
            if (op in locks and _union(self.steps["acquires"][forms]) & ids)
            or (isinstance(op, pl.SyncDstOp) and PIPES.index(op.set_pipe.data) in reading)
        ]

    def _have_fixed_ids(self, waits: list[Any], bits: int) -> bool:
        """Whether a ring turns under waits that take the same id each time."""
        counts = [len(np.unique(self.steps["acquires"][self.sites[op]])) for op in waits]
        return bool(bits & self.rotating) and set(counts) == {1}

    def _drop_locks(
        self, steps: Array, bits: int, waits: list[Any], ids: int, doubles: int = 0, phases: int = 0
    ) -> None:
        """Takes a ring's ids off its ops, unless another of their tiles carries the same."""
        others = _union(bit for bit, carried in self.slots if carried & ids and not bit & bits)
        # An op on several such tiles keeps the id, but that orders it only against its like.
        is_free = (self.touched & bits != 0) & (self.touched & others == 0)
        for name in ("acquires", "releases"):
            steps[name] &= np.where(is_free, ~ids, -1)
        for op in waits:
            steps["acquires"][self.sites[op]] = 0
        steps["doubles"] |= doubles * self.is_own
        for name in ("awaits_phase", "ends_phase"):
            steps[name] |= self.touched & phases
        self._guard(steps)
