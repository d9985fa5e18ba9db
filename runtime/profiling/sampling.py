"""A timeline that is small enough to look at: the first ops of a few cores."""

import sys
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.lowering.abi.timing import (
    CAUSE_BITS,
    CAUSE_MASK,
    PIPES,
    SCALAR,
    Action,
    Cause,
    Mark,
)
from pypto_mlir.runtime.profiling.naming import cores_of, is_work, op_name, path_name, wait_name
from pypto_mlir.runtime.profiling.results import Arrow, Line, Span, Timeline
from pypto_mlir.runtime.profiling.simulation import Run, Simulation

MOST_CORES = 6
_MOST_HOPS = 8
"""Through syncs that only pass another on, in search of the op that they wait for."""


def timeline_of(simulation: Simulation, run: Run, most_spans: int) -> Timeline:
    """`run` is the simulation's latest, and has found the critical path."""
    return _Sampler(simulation, run).timeline(most_spans)


class _Sampler:
    def __init__(self, simulation: Simulation, run: Run) -> None:
        self.events, self.nodes, self.run = simulation.events, simulation.nodes, run
        self.works = np.zeros(len(run.steps), bool)
        for op, forms in self.events.forms_by_site.items():
            self.works[forms] = is_work(op)

    def _chosen_cores(self) -> list[int]:
        """Those of the block that ends last, of the shortest, and of the first and the last."""
        events, members = self.events, len(self.events.program.members)
        is_critical = self.nodes["marks"][events.firsts[1:] - 1] & Mark.CRITICAL != 0
        ends = np.where(is_critical, self.nodes["done"][events.firsts[1:] - 1], -1)
        blocks = [int(ends.argmax()) // members, int(self.run.block_times.argmin())]
        blocks += [0, events.blocks - 1]
        is_few = events.core_count <= MOST_CORES
        kept = list(dict.fromkeys(range(events.blocks) if is_few else blocks))
        kept = sorted(kept[: MOST_CORES // members])
        return [block * members + member for block in kept for member in range(members)]

    def timeline(self, most_spans: int) -> Timeline:
        events, nodes, chosen = self.events, self.nodes, self._chosen_cores()
        cores = cores_of(events)
        own = [np.arange(events.firsts[core], events.firsts[core + 1]) for core in chosen]
        ops = np.concatenate([each[self.works[events.form[each]]] for each in own])
        total, sentences = len(ops), list[str]()
        if len(chosen) < len(cores):
            sentences.append(
                f"It shows {len(chosen)} of the {len(cores)} cores, with the one that ends last."
            )
        if total > most_spans:
            ops = np.sort(ops[np.argsort(nodes["start"][ops], kind="stable")[:most_spans]])
            until = nodes["start"][ops].max() / self.run.cycles
            sentences.append(
                f"It shows the first {len(ops):,} of {'their' if sentences else 'the'} {total:,} "
                f"ops, which start in the first {until:.1%} of the time."
            )
        describe = cache(self._describe)
        spans = [
            Span(cores[core], *describe(form), start, free, done, bool(marks & Mark.CRITICAL))
            for core, (form, start, free, done, marks) in zip(
                events.core[ops].tolist(),
                nodes[ops][["step", "start", "free", "done", "marks"]].tolist(),
                strict=True,
            )
        ]
        arrows = self._arrows({node: index for index, node in enumerate(ops.tolist())})
        shown = tuple(cores[core] for core in chosen)
        return Timeline(shown, tuple(spans), tuple(arrows), " ".join(sentences))

    def _describe(self, form: int) -> tuple[str, str, Line, str]:
        program, op, header = (
            self.events.program,
            self.events.site_of(form),
            self.events.headers[form],
        )
        detail = f"{header['rows']} x {header['columns']}" if header["rows"] else ""
        if isinstance(op, pl.ProductOp):
            detail += f" x {header['detail']}"
        elif header["bytes"] and (path := path_name(op)):
            detail = f"{header['bytes']:,} bytes, {path}"
        pipe = PIPES[self.run.steps["pipe"][form]].name
        return pipe, op_name(program, op), program.line_of(op), detail

    def _arrows(self, index_of: dict[int, int]) -> Iterator[Arrow]:
        """For each op, those from its own locks and from the waits just before it."""
        events, nodes, steps, seen = self.events, self.nodes, self.run.steps, set[Any]()
        for node, target in index_of.items():
            for waiter in self._waiters(node):
                form = int(nodes["step"][waiter])
                for edge in self._sync_edges(waiter):
                    source = self._op_behind(edge)
                    if source in index_of and (key := (source, node)) not in seen:
                        seen.add(key)
                        ids = steps["acquires"][form] & steps["releases"][nodes["step"][source]]
                        is_binding = nodes["cause"][waiter] == edge and (
                            nodes["start"][node] - nodes["start"][waiter]
                            <= nodes["issue"][node] * (steps["pipe"][form] == SCALAR)
                        )
                        line = events.program.line_of(events.site_of(form))
                        name = sys.intern(wait_name(events, form, int(ids)))
                        yield Arrow(index_of[source], target, name, line, bool(is_binding))

    def _edges(self, node: int) -> list[int]:
        ends = self.nodes["end_of_edges"]
        return self.run.edges[ends[node - 1] if node else 0 : ends[node]].tolist()

    def _waiters(self, node: int) -> Iterator[int]:
        """An op, the syncs just before it on its pipe, and those on S if it is the first since."""
        yield node
        forms, (on_pipe, on_scalar) = self.nodes["step"], self._edges(node)[:2]
        is_first = not self.works[forms[max(on_scalar >> CAUSE_BITS, node - 64) : node]].any()
        for edge in (on_pipe, on_scalar) if is_first else (on_pipe,):
            for _ in range(_MOST_HOPS):
                if self.works[forms[earlier := edge >> CAUSE_BITS]] or not self._edges(earlier):
                    break
                yield earlier
                edge = self._edges(earlier)[0]

    def _sync_edges(self, node: int) -> list[int]:
        edges = self._edges(node)[2:]
        if self.run.steps["action"][self.nodes["step"][node]] == Action.AWAIT:
            latest = int(self.run.meetings["latest"][self.nodes["subject"][node]])
            edges += [latest << CAUSE_BITS | Cause.MEETING] * (latest >= 0)
        is_barrier = edges and edges[0] & CAUSE_MASK == Cause.BARRIER
        return [edge for edge in edges if not is_barrier or edge == self.nodes["cause"][node]]

    def _op_behind(self, edge: int) -> int:
        node = edge >> CAUSE_BITS
        for _ in range(_MOST_HOPS):
            if self.works[self.nodes["step"][node]]:
                break
            finisher, cause = int(self.nodes["finisher"][node]), int(self.nodes["cause"][node])
            node = finisher if finisher != node or cause < 0 else cause >> CAUSE_BITS
        return node
