"""Idle and uneven cores. No simulation can deal the work anew, so this gain is worked out."""

import math
from collections import Counter
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.placement import core_of
from pypto_mlir.lowering.abi.timing import Action
from pypto_mlir.runtime.profiling.remedy import Remedy
from pypto_mlir.runtime.profiling.simulation import Run, Simulation
from pypto_mlir.runtime.profiling.tables import Array

_UNEVEN = 1.2
"""The busiest block's time over the mean, up to which turns at the memory system explain it."""


class Sharing:
    """A launch's work as equal pieces: the tiles of its result or, with too few, its loads."""

    def __init__(self, simulation: Simulation, steps: Array) -> None:
        self._events, self._figures = simulation.events, simulation.figures
        self._blocks, self._places = self._events.blocks, simulation.places
        stores, loads = (self._most_tiles(steps, action) for action in (Action.STORE, Action.LOAD))
        self._must_cut = stores <= self._blocks
        self._pieces = max(loads, self._blocks) if self._must_cut else stores

    def _most_tiles(self, steps: Array, action: Action) -> int:
        """The transfers of one tensor, for one core of each block."""
        events, counts = self._events, Counter[Any]()
        for op, forms in events.forms_by_site.items():
            if isinstance(op, pl.TransferOp) and steps["action"][forms[0]] == action:
                counts[op.tensor, core_of(op)] += int(events.runs[forms].sum())
        members = events.program.members
        return max((n // members.count(core) for (_, core), n in counts.items()), default=0)

    def cycles(self, run: Run, scale: float) -> float:
        """With the pieces dealt evenly to all of the chip's cores. `run` is 1 / `scale` of them."""
        figures, times = self._figures, run.block_times * scale
        turns = math.ceil(self._pieces / self._places)
        is_even = times.max() <= _UNEVEN * times.mean() and self._blocks <= self._places
        if is_even and turns >= math.ceil(self._pieces / self._blocks):
            return math.inf
        ramp = min(figures["gm.load_latency"] + figures["gm.store_latency"], times.max())
        each_core = np.maximum(times - ramp, 0).sum() / self._pieces * turns
        return float(ramp + run.barrier_cycles * scale + max(each_core, run.memory_busy * scale))

    def remedy(self, run: Run) -> Remedy:
        program, times, places = self._events.program, run.block_times, self._places
        is_mixed = len(program.members) > 1
        unit = "groups of cores" if is_mixed else f"{program.members[0].name.lower()} cores"
        if self._blocks > places:
            fault, cure = f"{self._blocks} blocks take turns on {places} {unit}", f"launch {places}"
        elif self._blocks < places:
            fault = f"the launch uses {self._blocks} of the chip's {places} {unit}"
            fault += ", and the rest are idle"
            cure = f"spread the work over {min(places, self._pieces)} blocks"
        else:
            idle, ratio = int((times <= times.max() / 100).sum()), times.max() / (times.mean() or 1)
            fault = f"the {unit} have uneven work: the busiest takes {ratio:.1f} times the mean"
            fault += f", and {idle} are idle" * (idle > 0)
            cure = "deal the tiles to the blocks in turn, or cut smaller ones"
        if self._must_cut and self._blocks <= places:
            cure = (
                "the result has no more tiles than there are blocks, so cut smaller ones or split "
                "the reduction, and launch a block for each; the gain is the most that can give"
            )
        return Remedy("cores", program.line_of(program.kernel), f"{fault}; {cure}")
