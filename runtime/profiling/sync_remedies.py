"""Where syncs keep pipes from overlapping: rings that are too short, and barriers.

The model tries each out by dropping the syncs in question. In their place every buffer gets a
mutex of its own, so that the kernel would still be right.
"""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial, reduce
from operator import and_, or_
from typing import Any

import numpy as np

from pypto_mlir.dialects import check, pl, simt
from pypto_mlir.dialects.placement import Core, core_of
from pypto_mlir.lowering.abi.timing import PIPES
from pypto_mlir.runtime.profiling.buffers import Declaration, spec_of
from pypto_mlir.runtime.profiling.events import Events, touches_memory
from pypto_mlir.runtime.profiling.naming import op_name
from pypto_mlir.runtime.profiling.remedies import Remedy
from pypto_mlir.runtime.profiling.tables import Array

_STORING_PIPES = sum(1 << PIPES.index(pipe) for pipe in (pl.PipeType.MTE3, pl.PipeType.FIX))
_BETWEEN_CORES = (pl.CrossCoreOp, check.StageEventOp)


def _union(masks: Array) -> int:
    return int(np.bitwise_or.reduce(masks))


def sync_remedies(events: Events, steps: Array) -> Iterator[Remedy]:
    for kind in dict.fromkeys(events.program.members):
        section = _Section(events, steps, kind)
        yield from section.barriers()
        for declaration in events.program.buffers.declarations:
            if core_of(declaration) is kind and (remedy := section.ring(declaration)):
                yield remedy


class _Section:
    """The sites of one kind of core that have run."""

    def __init__(self, events: Events, steps: Array, kind: Core) -> None:
        self.events, self.program, self.steps = events, events.program, steps
        self.sites = {op: f for op, f in events.forms_by_site.items() if core_of(op) is kind}
        self.is_own = np.zeros(len(steps), bool)
        for forms in self.sites.values():
            self.is_own[forms] = True
        self.cores = events.blocks * self.program.members.count(kind)
        self.streams = self._streams()

    def _streams(self) -> list[int]:
        """For each operand of an op, and each tensor, the buffers that its data goes through."""
        buffers = defaultdict[object, int](int)
        for op in filter(lambda op: isinstance(op, pl.PipedOp), self.sites):
            for index, (tile, addresses) in enumerate(self.events.addresses(op)):
                bits = _union(self.program.buffers.bits(tile.type.space, addresses))
                buffers[self.program.line_of(op), op.name, index, op.location] |= bits
                if isinstance(op, pl.TransferOp):
                    buffers[op.tensor, op.name, tile.type] |= bits
        return list(buffers.values())

    def _guard(self, steps: Array) -> None:
        phased = _union(steps["awaits_phase"])
        steps["guards"] |= (steps["reads"] | steps["writes"]) * self.is_own & ~phased
        steps["fences"] |= _STORING_PIPES * self.is_own

    def _drop(self, steps: Array, sites: list[Any], ids: int = 0, doubles: int = 0) -> None:
        for op in sites:
            for name in ("drains", "acquires", "releases"):
                steps[name][self.sites[op]] = 0
        kept = np.where(self.is_own & (steps["first_lock"] == 0), ~ids, -1)
        steps["acquires"] &= kept
        steps["releases"] &= kept
        steps["doubles"] |= doubles * self.is_own
        self._guard(steps)

    def _has_unseen_orders(self) -> bool:
        """Whether syncs may order accesses to global memory that no guard would stand in for."""
        return any(
            isinstance(op, simt.LaunchOp) or (touches_memory(op) and op.runs_on is pl.PipeType.S)
            for op in self.sites
            if not isinstance(op, pl.GetValOp)
        )

    def barriers(self) -> Iterator[Remedy]:
        sites = list(self.sites)
        for index, op in enumerate(sites if not self._has_unseen_orders() else ()):
            neighbours = sites[max(index - 1, 0) : index + 2]
            if isinstance(op, pl.BarrierOp) and not any(
                isinstance(other, _BETWEEN_CORES) for other in neighbours
            ):
                name, is_full = op_name(self.program, op), op.pipe.data is pl.PipeType.ALL
                holds = "holds up every pipe" if is_full else "makes each op wait for the last"
                yield Remedy(
                    "barrier",
                    self.program.line_of(op),
                    f"the barrier {name} {holds}, although only ops on the same bytes need an "
                    "order; give them that by mutex_ids or flags, and take it out",
                    partial(self._drop, sites=[op]),
                    message_if_ordered=f"the barrier {name} is needless, since mutexes order all "
                    f"that needs it, and it {holds}; take it out",
                )

    def ring(self, declaration: Declaration) -> Remedy | None:
        own, runs = self.steps[self.is_own], self.events.runs[self.is_own]
        touched, slots = own["reads"] | own["writes"], self.program.buffers.slots(declaration)
        used = [slot for slot, bit in enumerate(slots) if (touched & bit).any()]
        bits = reduce(or_, (slots[slot] for slot in used), 0)
        refills = runs[(own["writes"] & ~own["reads"] & bits) != 0].sum()
        if refills <= self.cores or len(set(own["pipe"][(touched & bits) != 0].tolist())) < 2:
            return None
        listed = getattr(declaration, "mutex_ids", None)
        ids = [sum(1 << id_.data for id_ in listed.data[slot]) for slot in used] if listed else [0]
        ids = [mask & _union(own["acquires"][own["first_lock"] == 0]) for mask in ids]
        line = self.program.line_of(declaration, outermost=True)
        spec, hint = spec_of(declaration), declaration.result.name_hint
        name = f"'{hint}'" if hint else f"this {spec.target_memory.name} tile"
        if bits.bit_count() > 1:
            if not (shared := reduce(and_, ids)):
                return None
            message = (
                f"the {len(used)} slots of {name} share mutex {shared.bit_length() - 1}, so one "
                "cannot be filled while another is in use; give each slot an id of its own"
            )
            return Remedy("ring", line, message, partial(self._drop, sites=[], ids=shared))
        if any(stream & bits and stream != bits for stream in self.streams):
            return None  # It takes turns with another tile.
        flags = [op for op in self.sites if isinstance(op, pl.FlagOp | pl.MutexOp) and not any(ids)]
        if flags and (
            self._has_unseen_orders() or any(isinstance(op, _BETWEEN_CORES) for op in self.sites)
        ):
            return None
        usage = self.program.buffers.usage[space := spec.target_memory.name]
        fits = usage.used + spec.footprint <= usage.capacity
        cure = "take them in turn with next()" if len(slots) > 1 else "give it two slots"
        message = (
            f"{name} {'uses only one of its slots' if len(slots) > 1 else 'has one slot'}, so "
            f"filling it cannot overlap with using it; {cure}, each with a mutex id of its own"
            + ("" if fits or len(slots) > 1 else f", and smaller tiles so that {space} holds them")
        )
        edit = partial(self._drop, sites=flags, ids=reduce(or_, ids), doubles=bits)
        return Remedy("ring", line, message, edit)
