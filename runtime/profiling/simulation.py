"""Running the timeline of a launch; see `lowering.timing`."""

import copy
from typing import NamedTuple, Self

import numpy as np

from pypto_mlir.chip import Cores
from pypto_mlir.lowering.abi import timing
from pypto_mlir.lowering.abi.launch import blocks_within
from pypto_mlir.lowering.abi.timing import LINE_BITS, SCALAR, Action
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.meetings import pair_events
from pypto_mlir.runtime.profiling.steps import spans_blocks
from pypto_mlir.runtime.profiling.tables import Array, Context, ranges, table

_WINDOWS = 8
"""A sample takes this many stretches of each core, so that it sees every phase of a kernel."""


class Run(NamedTuple):
    """What a simulation has found, besides the times in its nodes."""

    cycles: float
    block_times: Array
    """From each block's start to its end, but for its waits for other blocks."""
    barrier_cycles: float
    """What those waits take even of the block that arrives last."""
    steps: Array
    cores: Array
    edges: Array
    meetings: Array
    memory_busy: float


class Simulation:
    """The nodes of a launch. The first run looks up L2, and later ones keep its hits."""

    def __init__(self, events: Events, steps: Array, figures: Figures, is_warm: bool) -> None:
        self.events, self.figures, self._is_warm = events, figures, is_warm
        self.firsts, self._has_run = events.firsts, False
        self.nodes = table(timing.Node, len(events.form))
        self.nodes["step"], self.nodes["subject"] = events.form, events.subject
        chosen, meeting, self._meetings = pair_events(events, steps)
        self.nodes["subject"][chosen] = meeting
        self._arrives = steps["action"] == Action.ARRIVE
        self._awaits_blocks = np.zeros(len(steps), bool)
        for op, forms in events.forms_by_site.items():
            self._awaits_blocks[forms] = spans_blocks(op) & (steps["action"][forms] == Action.AWAIT)
        self._count_nodes()
        chip = Cores(figures["cube_cores"], figures["vector_cores"])
        self.places = blocks_within(chip, events.program.members)
        """The blocks that the chip runs at once."""
        self.must_overfill = events.blocks > self.places and self._awaits_blocks.any()

    def _count_nodes(self) -> None:
        forms = self.nodes["step"]
        self._runs = np.bincount(forms, minlength=len(self._arrives))
        arrivals = self.nodes["subject"][self._arrives[forms]]
        self._barriers = np.flatnonzero(self._awaits_blocks[forms])
        self._meetings["missing"] = np.bincount(arrivals, minlength=len(self._meetings))

    def sample(self, most: int) -> Self:
        """A simulation of about `most` nodes, in the same proportion from each core."""
        if len(self.nodes) <= most:
            return self
        lengths = np.diff(self.firsts) - 1
        starts = self.firsts[:-1, None] + lengths[:, None] * np.arange(_WINDOWS) // _WINDOWS
        kept = np.maximum(lengths * most // len(self.nodes) // _WINDOWS, 1)
        windows = ranges(starts.ravel(), (starts + kept[:, None]).ravel())
        chosen = np.union1d(windows, self.firsts[1:] - 1)
        sample = copy.copy(self)
        sample.nodes, sample.firsts = self.nodes[chosen], chosen.searchsorted(self.firsts)
        sample._meetings = self._meetings.copy()
        sample._count_nodes()
        return sample

    def _linked(self, steps: Array) -> Context:
        """A chip with the graph of the nodes, and its own copy of `steps` for the results."""
        events, figures, steps = self.events, self.figures, steps.copy()
        members, meetings = len(events.program.members), self._meetings.copy()
        at_once = events.blocks if self.must_overfill else min(self.places, events.blocks)
        meetings["missing"][at_once : events.blocks] = 1
        cores = table(timing.CoreClock, events.core_count)
        cores["first"], cores["end"] = self.firsts[:-1], self.firsts[1:]
        cores["is_awake"], cores["scalar_line"] = 1, -1
        waits = ("drains", "fences", "acquires", "awaits_phase", "guards")
        most_edges = 2 + sum(np.bitwise_count(steps[name]).astype(np.int64) for name in waits)
        edges = np.zeros(int(most_edges @ self._runs), np.int32)
        lines = (events.memory_bytes >> LINE_BITS) + 1
        chip = Context(
            timing.Chip,
            steps=steps,
            nodes=self.nodes,
            edges=edges,
            meetings=meetings,
            cores=cores,
            words=events.words,
            stamps=0 if self._has_run else np.zeros(lines, np.int64),
            line_count=lines,
            core_count=len(cores),
            cores_per_block=members,
            l2_bytes=figures["l2_bytes"],
            is_warm=self._is_warm,
            hbm_rate=figures["hbm_rate"],
            l2_rate=figures["l2_rate"],
            pipe_rate=figures["gm.pipe_rate"],
            write_back_weight=figures["gm.write_back_weight"],
            next_block=at_once,
            awake_cores=len(cores),
        )
        chip.call(timing.LINK)
        return chip

    def relies_on_guards(self, steps: Array) -> bool:
        """Whether the guards of some steps order anything that their mutexes do not."""
        return bool(self._linked(steps)["steps"]["unordered"].any())

    def run(self, steps: Array, *, finds_path: bool = False) -> Run:
        chip, program = self._linked(steps), self.events.program
        while not chip["is_finished"]:
            chip.call(timing.SIMULATE)
        self._has_run, members = True, len(program.members)
        if (chip["cores"]["heads"][:, SCALAR] >= 0).any():
            raise program.refusal("has pipes that wait for each other for ever on the timeline")
        if finds_path:
            chip.call(timing.WALK)
        starts = self.nodes["start"][self.firsts[:-1:members]]
        ends = self.nodes["done"][self.firsts[1:] - 1].reshape(-1, members).max(axis=1)
        results = (chip[name] for name in ("steps", "cores", "edges", "meetings", "memory_busy"))
        waits, owners = self._barriers, self.firsts.searchsorted(self._barriers, "right") - 1
        idle = np.maximum(self.nodes["start"][waits] - self.nodes["done"][waits - 1], 0)
        waited = np.bincount(owners, idle, self.events.core_count).reshape(-1, members).max(axis=1)
        working = np.maximum(ends - starts - waited, 0)
        return Run(float(ends.max()), working, float(waited.min()), *results)
