"""Vector functions as the rows that `lowering.timing.vector_unit` schedules."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import chain, count
from typing import Any, NamedTuple

from xdsl.dialects import arith, scf
from xdsl.ir import Block, Operation, SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering.abi.timing import DISCARD, NOWHERE, SLOT_BITS, Effect
from pypto_mlir.passes.analysis.flow import ValueFlow
from pypto_mlir.passes.analysis.pressure import LOOPS, Live, Liveness, register_of
from pypto_mlir.passes.debug.profile import BANKED_OPS, Site
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.register_costs import Instruction, Unit, instructions

SLOTS = {
    name: 1 << (SLOT_BITS * index)
    for index, name in enumerate(("alu", "special", "cross_lane", "memory", "store", "slow_load"))
}
_LOADS, _STORES = 1 << Effect.LOAD, 1 << Effect.STORE
_FENCES = {
    vf.MemBarMode.VST_VLD: (Effect.STORE, _LOADS),
    vf.MemBarMode.VST_VST: (Effect.STORE, _STORES),
    vf.MemBarMode.VV_ALL: (Effect.STORE, _LOADS | _STORES),
    vf.MemBarMode.VLD_VST: (Effect.LOAD, _STORES),
}
"""The accesses that each barrier waits for, and those that it holds. Others concern scalars."""
_MINIMA = (arith.MinSIOp, arith.MinUIOp)
_OTHER_SLOW_SCALARS = (arith.MaxSIOp, arith.MaxUIOp, pl.FloorDivOp, pl.ModOp)


class Row(NamedTuple):
    """The fields of a `MicroOp`."""

    effect: Effect
    sources: tuple[int, ...] = ()
    results: tuple[int, ...] = ()
    held: int = 0
    hold: int = 0
    brief: int = 0
    brief_cycles: int = 0
    latency: int = 0
    adds_hold: bool = False
    is_banked: bool = False
    ignores_conflicts: bool = False


def excess(live: Live, figures: Figures) -> int:
    """How many registers and masks have to be spilled."""
    limits = figures["vf.registers"], figures["vf.masks"]
    return sum(max(count - most, 0) for count, most in zip(live, limits, strict=True))


class Microcode:
    """The stretches of one function, each under its site.

    A value that passes into or out of a region goes through a channel register, by its position.
    `cured` has what to leave out: the function's spills, an access's bank conflicts, or the wait
    for a mask's count.
    """

    def __init__(
        self,
        function: pl.VectorFunctionOp,
        liveness: Liveness,
        figures: Figures,
        cured: Collection[Operation] = (),
    ) -> None:
        self._function, self._liveness, self._figures = function, liveness, figures
        self._cured, self._flow = cured, ValueFlow(ops := ops_in(function.body))
        for op in ops:
            if not op.regions and not isinstance(op, vf.RegisterOp):
                self._flow.connect(op.operands, op.results)
        self._fresh = count(DISCARD + 1)
        self._registers = defaultdict[object, int](self._fresh.__next__)
        self.count_delays = dict[Operation, int]()
        self.stretches = dict[Site, list[Row]]()
        self._add_block(function.body.block)

    @property
    def register_count(self) -> int:
        return next(self._fresh)

    def _register(self, value: SSAValue) -> int:
        return self._registers[owner] if (owner := register_of(value)) else NOWHERE

    def _copies(self, values: Sequence[SSAValue], *, are_sent: bool) -> list[Row]:
        pairs = [
            (self._register(value), self._registers[position])
            for position, value in enumerate(values)
            if isinstance(value.type, vf.RegType | vf.MaskType)
        ]
        ends = (pair if are_sent else pair[::-1] for pair in pairs)
        return [Row(Effect.COPY, (source,), (target,)) for source, target in ends]

    def _add_block(self, block: Block) -> None:
        parent: Any = block.parent_op()
        is_trip = isinstance(parent, LOOPS) and block.parent is parent.regions[-1]
        received = block.args[1:] if isinstance(parent, scf.ForOp) else block.args
        rows = self.stretches[block] = self._copies(received, are_sent=False)
        if (is_trip or parent is self._function) and self._function not in self._cured:
            spills = excess(self._liveness.peak(parent), self._figures)
            rows += [Row(Effect.DELAY, latency=spills * self._figures["vf.spill"])] * (spills > 0)
        for op in block.ops:
            if isinstance(op, LOOPS):
                rows += self._copies(op.operands[3 * isinstance(op, scf.ForOp) :], are_sent=True)
                rows.append(Row(Effect.ALIGN, latency=self._figures["vf.loop"]))
            if op.regions:
                for inner in chain.from_iterable(region.blocks for region in op.regions):
                    self._add_block(inner)
                rows = self.stretches[op] = self._copies(op.results, are_sent=False)
            else:
                rows += self._rows_of(op)
        rows += [Row(Effect.ALIGN)] * is_trip

    def _rows_of(self, op: Operation) -> list[Row]:
        if isinstance(op, scf.YieldOp | scf.ConditionOp):
            return self._copies(op.operands[isinstance(op, scf.ConditionOp) :], are_sent=True)
        if isinstance(op, vf.MemBarOp) and (fence := _FENCES.get(op.mode.data)):
            gap = self._figures["vf.after_stores" if fence[0] is Effect.STORE else "vf.after_loads"]
            return [Row(Effect.FENCE, brief=fence[0], held=fence[1], latency=gap)]
        if not isinstance(op, vf.RegisterOp) or op not in self._liveness.instructions:
            return []
        rows, steps = self._count_delay(op), instructions(op, self._figures)
        sources = tuple(filter(None, map(self._register, op.operands)))
        results = tuple(map(self._register, op.results))
        for instruction in steps:
            row = self._row(instruction)._replace(sources=sources, results=results)
            is_banked = isinstance(op, BANKED_OPS)
            rows.append(row._replace(is_banked=is_banked, ignores_conflicts=op in self._cured))
            sources = results
        return rows

    def _count_delay(self, op: Operation) -> list[Row]:
        """The wait for a mask's count, if slow scalar code works that out on each trip."""
        loop = next((outer for outer in ancestors(op) if isinstance(outer, LOOPS)), None)
        if loop is None or not isinstance(op, vf.UpdateMaskOp) or op in self._cured:
            return []
        makers = (value.owner for value in self._flow.sources([op.count]))
        repeated = [maker for maker in makers if loop.is_ancestor(maker)]
        for classes, name in ((_MINIMA, "min"), (_OTHER_SLOW_SCALARS, "others")):
            if any(isinstance(maker, classes) for maker in repeated):
                self.count_delays[op] = self._figures[f"vf.count_by_{name}"]
                return [Row(Effect.DELAY, latency=self.count_delays[op])]
        return []

    def _row(self, instruction: Instruction) -> Row:
        unit, hold, latency, adds_hold = instruction
        row = Row(Effect.COMPUTE, hold=hold, latency=latency, adds_hold=adds_hold)
        match unit:
            case Unit.PLAIN:
                return row._replace(held=SLOTS["alu"])
            case Unit.LOAD:
                slots = SLOTS["memory"] + SLOTS["slow_load"] * (hold > 1)
                return row._replace(effect=Effect.LOAD, held=slots)
            case Unit.STORE:
                return row._replace(effect=Effect.STORE, held=SLOTS["memory"] + SLOTS["store"])
        name = unit.name.lower()
        on_alu = self._figures[f"vf.{name}_on_alu"]
        return row._replace(held=SLOTS[name], brief=SLOTS["alu"], brief_cycles=on_alu)


def interleaved(trip: list[Row], ways: int, register_count: int) -> list[Row]:
    """Several trips of a loop, op by op, each with registers of its own for what it defines."""
    own = {register for row in trip for register in row.results}

    def renamed(registers: tuple[int, ...], way: int) -> tuple[int, ...]:
        return tuple(k + way * register_count if k in own else k for k in registers)

    return [
        row._replace(sources=renamed(row.sources, way), results=renamed(row.results, way))
        for row in trip
        for way in range(ways)
    ]
