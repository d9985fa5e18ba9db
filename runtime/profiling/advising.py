"""Advice: the remedies that gain time when the launch is simulated with them."""

from collections.abc import Collection
from functools import cache

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.runtime.profiling.remedy import Remedy, joined
from pypto_mlir.runtime.profiling.results import Advice
from pypto_mlir.runtime.profiling.row_remedies import row_remedies
from pypto_mlir.runtime.profiling.sharing import Sharing
from pypto_mlir.runtime.profiling.simulation import Run, Simulation
from pypto_mlir.runtime.profiling.sync_remedies import sync_remedies
from pypto_mlir.runtime.profiling.tables import Array
from pypto_mlir.runtime.profiling.vector_calls import call_cycles
from pypto_mlir.runtime.profiling.vector_remedies import vector_remedies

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
        self._sample = simulation.sample(_SAMPLE_NODES)
        self._whole, self._runs = simulation, dict[frozenset[Remedy], Run]()
        # Not through `self`: a cycle would keep the nodes alive until the collector comes.
        self._call_cycles = cache(
            lambda op, changes: call_cycles(
                simulation.events, op, simulation.figures, *joined(changes)
            )
        )
        self._scale = run.cycles / (self._run(frozenset()).cycles or 1)
        self._sharing = Sharing(simulation, steps)
        self.spreading = self._sharing.remedy(run)

    def _run(self, remedies: frozenset[Remedy]) -> Run:
        if remedies not in self._runs:
            self._runs[remedies] = self._simulate(remedies)
        return self._runs[remedies]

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
            cycles = min(cycles, self._sharing.cycles(run, self._scale))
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
