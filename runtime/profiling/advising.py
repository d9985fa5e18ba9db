"""Advice: the remedies that gain time when the launch is simulated with them."""

import math
from collections.abc import Collection
from functools import cache

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.placement import core_of
from pypto_mlir.lowering.abi.timing import Action
from pypto_mlir.runtime.profiling.remedies import Remedy, joined, row_remedies, vector_remedies
from pypto_mlir.runtime.profiling.results import Advice
from pypto_mlir.runtime.profiling.simulation import Run, Simulation
from pypto_mlir.runtime.profiling.sync_remedies import sync_remedies
from pypto_mlir.runtime.profiling.tables import Array
from pypto_mlir.runtime.profiling.vector_calls import call_cycles

LEAST_GAIN = 0.05
"""The share of a launch's time that its advice must save."""
_LEAST_PART = 0.02
"""What leaving one remedy out must lose of that time, unless it gains enough alone."""
_SAMPLE_NODES = 1 << 18


def advice_for(simulation: Simulation, steps: Array, run: Run) -> tuple[Advice, ...]:
    """`run` is the simulation's first, on `steps`. Its nodes lose their times."""
    events, figures = simulation.events, simulation.figures
    trials = _Trials(simulation, steps, run)
    candidates = [
        *sync_remedies(events, steps),
        *row_remedies(events, run.steps, figures),
        *vector_remedies(events, steps, figures),
    ]
    kept = _worthwhile(trials, candidates)
    if any(trials.gain([trials.spreading], given) >= LEAST_GAIN for given in ([], kept)):
        kept.append(trials.spreading)
    joint = trials.gain(kept)
    advice = [
        Advice(each.kind, each.line, trials.message(each), max(trials.gain([each]), 0), joint)
        for each in kept
    ]
    merged = {(each.line, each.message): each for each in sorted(advice, key=lambda a: a.gain)}
    return tuple(sorted(merged.values(), key=lambda each: (-each.gain, each.line)))


def _worthwhile(trials: "_Trials", candidates: list[Remedy]) -> list[Remedy]:
    """One remedy often gains nothing until another is applied too, so this starts from all."""
    kept, best = candidates, trials.time(candidates)
    for remedy in reversed(candidates):
        others = [other for other in kept if other is not remedy]
        if trials.time(others) <= best * (1 + _LEAST_PART) and trials.gain([remedy]) < LEAST_GAIN:
            kept, best = others, min(best, trials.time(others))
    return kept if trials.gain(kept) >= LEAST_GAIN else []


class _Trials:
    """The launch with any set of remedies. A large one is scaled up from a sample."""

    def __init__(self, simulation: Simulation, steps: Array, run: Run) -> None:
        self._events, self._figures, self._steps = simulation.events, simulation.figures, steps
        self._sample, self._places = simulation.sample(_SAMPLE_NODES), simulation.places
        self._whole, self._run = simulation, cache(self._simulate)
        self._call_cycles = cache(
            lambda op, remedies: call_cycles(self._events, op, self._figures, *joined(remedies))
        )
        self._scale = run.cycles / (self._run(frozenset()).cycles or 1)
        self._pieces = self._count_pieces()
        self.spreading = self._spreading(run)

    def _simulate(self, remedies: frozenset[Remedy]) -> Run:
        events, steps = self._events, self._steps.copy()
        for remedy in remedies:
            remedy.edit(steps)
        for op, forms in events.forms_by_site.items():
            if isinstance(op, pl.CallOp):
                is_inside = events.program.callee(op).is_ancestor
                own = (each for each in remedies if any(map(is_inside, (*each.cures, *each.ways))))
                if changes := frozenset(own):
                    steps["cycles"][forms] = self._call_cycles(op, changes)
        return self._sample.run(steps)._replace(edges=np.zeros(0), meetings=np.zeros(0))

    def time(self, remedies: Collection[Remedy]) -> float:
        run = self._run(frozenset(remedies) - {self.spreading})
        cycles = run.cycles * self._scale
        if self.spreading in remedies:
            cycles = min(cycles, self._spread(run))
        return self._figures.microseconds(cycles)

    def gain(self, remedies: Collection[Remedy], given: Collection[Remedy] = ()) -> float:
        """The share of the time that some remedies save, on top of those `given`."""
        before = self.time(given)
        return 1 - self.time([*given, *remedies]) / before if before else 0

    def message(self, remedy: Remedy) -> str:
        if not remedy.message_if_ordered:
            return remedy.message
        remedy.edit(steps := self._steps.copy())
        return remedy.message if self._whole.relies_on_guards(steps) else remedy.message_if_ordered

    def _count_pieces(self) -> int:
        """The pieces of work that blocks could share: the results, or else the loads."""
        events, counts = self._events, {Action.STORE: [0], Action.LOAD: [0]}
        members = events.program.members
        for op, forms in events.forms_by_site.items():
            for action, found in counts.items():
                if runs := int(events.runs[forms] @ (self._steps["action"][forms] == action)):
                    found.append(runs // sum(kind is core_of(op) for kind in members))
        stores, loads = map(max, counts.values())
        return stores if stores > events.blocks else max(loads, events.blocks)

    def _spread(self, run: Run) -> float:
        """The cycles if those pieces were dealt evenly to all of the chip's cores."""
        figures, times = self._figures, run.block_times * self._scale
        ramp = min(figures["gm.load_latency"] + figures["gm.store_latency"], times.max())
        work = np.maximum(times - ramp, 0).sum()
        each_core = work / self._pieces * math.ceil(self._pieces / self._places)
        return float(ramp + max(each_core, run.memory_busy * self._scale))

    def _spreading(self, run: Run) -> Remedy:
        program, times, places = self._events.program, run.block_times, self._places
        unit = (
            "groups of cores"
            if len(program.members) > 1
            else f"{program.members[0].name.lower()} cores"
        )
        busy = int((times > times.max() / 100).sum())
        if len(times) > places:
            message = f"{len(times)} blocks take turns on {places} {unit}; launch {places}"
        elif len(times) < places:
            message = (
                f"the launch uses {len(times)} of the chip's {places} {unit}, and the rest are "
                f"idle; spread the work over {min(places, self._pieces)} blocks"
            )
        else:
            idle = f", and {places - busy} are idle" if busy < places else ""
            ratio = times.max() / (times.mean() or 1)
            message = (
                f"the {unit} have uneven work: the busiest takes {ratio:.1f} times the "
                f"mean{idle}; deal the tiles to the blocks in turn, or cut smaller ones"
            )
        return Remedy("cores", program.line_of(program.kernel), message)
