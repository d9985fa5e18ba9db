"""What slows a vector function: spills, bank conflicts, slow counts and dependent chains."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.dialects import scf

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.passes.analysis.pressure import Liveness, register_of
from pypto_mlir.passes.debug.profile import BANKED_OPS
from pypto_mlir.runtime.profiling.counting import pressure_of
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.microcode import Microcode
from pypto_mlir.runtime.profiling.remedy import Remedy, joined
from pypto_mlir.runtime.profiling.results import Line
from pypto_mlir.runtime.profiling.tables import Array
from pypto_mlir.runtime.profiling.vector_calls import call_cycles

_WAYS, _CHAIN_SPEEDUP = (4, 2), 1.15
"""How many trips to interleave, and the gain to its function from which a chain counts as long."""
_PARALLEL_OPS = 3
"""The ops for each link of its longest chain from which a trip counts as interleaved."""
_MOST_LINES = 8
"""Of one function, for each kind of remedy. Each takes a schedule of all its calls to try."""


def vector_remedies(events: Events, steps: Array, figures: Figures) -> Iterator[Remedy]:
    calls = defaultdict[Any, list[pl.CallOp]](list)
    for op in events.forms_by_site:
        if isinstance(op, pl.CallOp):
            calls[events.program.callee(op)].append(op)
    for function, own in calls.items():
        forms = np.concatenate([events.forms_by_site[call] for call in own])
        before = steps["cycles"][forms] @ events.runs[forms]
        for remedies, speedup in (
            (_spills(events, function, figures), 1),
            (_conflicts(events, function), 1),
            (_slow_counts(events, function, figures), 1),
            (_chains(events, function, figures), _CHAIN_SPEEDUP),
        ):
            if remedies:
                cycles = [call_cycles(events, op, figures, *joined(remedies)) for op in own]
                if before > speedup * (np.concatenate(cycles) @ events.runs[forms]):
                    yield from remedies


def _hottest_lines(events: Events, runs: dict[Any, Any]) -> dict[Line, list[Any]]:
    """The ops of the lines that have run most. Unrolling and inlining give a line many."""
    ops, totals = defaultdict[Line, list[Any]](list), Counter[Line]()
    for op, count in runs.items():
        ops[line := events.program.line_of(op)].append(op)
        totals[line] += count
    return {line: ops[line] for line, _ in (+totals).most_common(_MOST_LINES)}


def _spills(events: Events, function: Any, figures: Figures) -> list[Remedy]:
    pressure = pressure_of(events.program, function, figures)
    counts = {"registers": pressure.registers, "masks": pressure.masks}
    live = " and ".join(
        f"{count} {kind} of {most}"
        for kind, count in counts.items()
        if count > (most := figures[f"vf.{kind}"])
    )
    message = (
        f"'{pressure.function}' needs {live} at once, so it spills to Vec memory; compute values "
        "nearer to their use, or split the loop"
    )
    return [Remedy("spills", pressure.line, message, cures=[function])] if live else []


def _conflicts(events: Events, function: Any) -> list[Remedy]:
    program, remedies = events.program, list[Remedy]()
    banked = (op for op in ops_in(function.body) if isinstance(op, BANKED_OPS))
    runs = {op: events.tallies[program.numbers[op.parent]].sum() for op in banked if op.parent}
    for line, ops in _hottest_lines(events, runs).items():
        message = (
            f"{ops[0].name} has bank conflicts, since many of its elements are multiples of 512 "
            "bytes apart; pad the rows that it steps through by 32 bytes"
            if isinstance(ops[0], vf.IndexedOp)
            else "this block-mode access has bank conflicts, since its blocks fall into few "
            "banks; pad the tile so that the block stride is odd"
        )
        remedies.append(Remedy("banks", line, message, cures=ops))
    return remedies


def _slow_counts(events: Events, function: Any, figures: Figures) -> list[Remedy]:
    program = events.program
    delayed = Microcode(function, program.liveness[function], figures).count_delays
    runs = {op: events.tallies[program.numbers[op.parent]].sum() for op in delayed if op.parent}
    message = (
        "this mask waits on every trip for a count that goes through pl.min, pl.max or a "
        "division; work that out before the loop, and pass what remains, since update_mask takes "
        "a count beyond the lanes"
    )
    lines = _hottest_lines(events, runs)
    return [Remedy("count", line, message, cures=ops) for line, ops in lines.items()]


def _is_chain(loop: scf.ForOp, liveness: Liveness) -> bool:
    """Whether a trip is straight-line code, with few ops beside its longest dependent chain."""
    depths = dict[Any, int]()
    for op in loop.body.block.ops:
        if op.regions or isinstance(op, vf.MemBarOp):
            return False
        if op in liveness.instructions:
            makers = (register.owner for register in filter(None, map(register_of, op.operands)))
            depths[op] = 1 + max((depths.get(maker, 0) for maker in makers), default=0)
    return len(depths) < _PARALLEL_OPS * max(depths.values(), default=0)


def _chains(events: Events, function: Any, figures: Figures) -> list[Remedy]:
    program, remedies, ways = events.program, list[Remedy](), dict[Any, int]()
    liveness, limits = program.liveness[function], (figures["vf.registers"], figures["vf.masks"])
    for op in ops_in(function.body):
        if isinstance(op, scf.ForOp) and _is_chain(op, liveness):
            facts = list(zip(liveness.invariant[op], liveness.peak(op), limits, strict=True))
            fitting = (n for n in _WAYS if all(a + n * (b - a) <= most for a, b, most in facts))
            if count := next(fitting, None):
                ways[op] = count
    bodies = {op: op.body.block for op in ways}
    runs = {op: events.tallies[program.numbers[b]].sum() * len(b.ops) for op, b in bodies.items()}
    for line, loops in _hottest_lines(events, runs).items():
        message = (
            "this loop's ops form a long dependent chain, which leaves the vector unit waiting; "
            f"interleave {ways[loops[0]]} trips op by op, each with its own registers and "
            "accumulators, of this loop if they are independent and else of one around it"
        )
        remedies.append(Remedy("chain", line, message, ways={op: ways[op] for op in loops}))
    return remedies
