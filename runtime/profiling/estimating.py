"""The estimate of a launch: what its simulation says of pipes, lines and waits."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.placement import core_of
from pypto_mlir.lowering.abi.timing import CAUSE_BITS, CAUSE_MASK, PIPES, Action, Cause, Mark
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.microcode import Microcode
from pypto_mlir.runtime.profiling.naming import cores_of, is_work, wait_name
from pypto_mlir.runtime.profiling.program import name_of
from pypto_mlir.runtime.profiling.register_costs import instructions
from pypto_mlir.runtime.profiling.results import Busy, Cost, Estimate, Line, Stall
from pypto_mlir.runtime.profiling.simulation import Run, Simulation
from pypto_mlir.runtime.profiling.steps import steps_of
from pypto_mlir.runtime.profiling.tables import Array

BANDWIDTH, LATENCY, OVERHEAD = "GM bandwidth", "GM latency", "the launch's overhead"
_SATURATED = 0.85
"""The share of the time from which a busy memory system is the bound, whatever the path says."""
_SHORT_US = 10
_PARTS = tuple(f"critical_{part}" for part in ("pipe", "memory", "latency", "issue", "wait"))


def estimate_of(simulation: Simulation, run: Run) -> Estimate:
    """`run` is the simulation's latest, and has found the critical path."""
    events, figures, cycles = simulation.events, simulation.figures, run.cycles
    busy, causes = _busy(events, run), _causes(events, run.steps)
    bound = next(iter(causes), OVERHEAD)
    if "GM" in busy and busy["GM"].share >= _SATURATED:
        bound = BANDWIDTH
    if cycles / figures["megahertz"] < figures["launch_us"]:
        bound = OVERHEAD
    return Estimate(
        figures.chip,
        figures["megahertz"],
        figures.microseconds(cycles),
        figures["launch_us"],
        cycles,
        busy,
        bound,
        causes,
        tuple(sorted(_costs(events, run.steps, figures), key=lambda cost: -cost.critical)),
        tuple(sorted(_stalls(simulation, run), key=lambda stall: -stall.cycles)),
        min(_guessed_cycles(events, run.steps, figures) / (cycles or 1), 1),
        tuple(dict.fromkeys(_untimed(events))),
        (*_notes(simulation, run), *events.program.notes),
    )


def _busy(events: Events, run: Run) -> dict[str, Busy]:
    kinds, cycles = np.array([core.kind for core in cores_of(events)]), dict[str, float]()
    for kind in dict.fromkeys(kinds.tolist()):
        most = run.cores["busy"][kinds == kind].max(axis=0).tolist()
        cycles |= {f"{kind} {pipe.name}": time for pipe, time in zip(PIPES, most, strict=True)}
    cycles["GM"] = run.memory_busy
    return {name: Busy(time, time / run.cycles) for name, time in cycles.items() if time}


def _causes(events: Events, steps: Array) -> dict[str, float]:
    is_global, cycles = steps["action"] >= Action.LOAD, defaultdict[str, float](float)
    for op, forms in events.forms_by_site.items():
        for pipe in np.unique(steps["pipe"][forms]).tolist():
            own = forms[steps["pipe"][forms] == pipe]
            on_chip = steps["critical_pipe"][own] + steps["critical_latency"][own] * ~is_global[own]
            core = core_of(op) if len(events.program.members) > 1 else None
            kind = f" of the {core.name.lower()} cores" if core else ""
            cycles[f"pipe {PIPES[pipe].name}{kind}"] += on_chip.sum()
    cycles[BANDWIDTH] = steps["critical_memory"].sum()
    cycles[LATENCY] = steps["critical_latency"][is_global].sum()
    cycles["issuing ops"] = steps["critical_issue"].sum()
    cycles["syncs"] = steps["critical_wait"].sum()
    ordered = sorted(cycles.items(), key=lambda item: -item[1])
    return {cause: float(time) for cause, time in ordered if time > 0}


def _costs(events: Events, steps: Array, figures: Figures) -> Iterator[Cost]:
    program, critical = events.program, sum(steps[part] for part in _PARTS)
    sums = defaultdict[tuple[Line, str, Line | None], Any](int)
    for op, forms in events.forms_by_site.items():
        line, times = program.line_of(op), np.array([steps["busy"], critical])[:, forms]
        for pipe in np.unique(steps["pipe"][forms]).tolist():
            sums[line, PIPES[pipe].name, None] += times[:, steps["pipe"][forms] == pipe].sum(axis=1)
        if isinstance(op, pl.CallOp):
            for inner, share in _shares(events, op, figures).items():
                sums[inner, pl.PipeType.V.name, line] += share * times.sum(axis=1)
    for (line, pipe, within), times in sums.items():
        if times.any():
            yield Cost(line, pipe, float(times[0]), float(times[1]), within)


def _shares(events: Events, call: pl.CallOp, figures: Figures) -> dict[Line, float]:
    """How a call's time is shared among its lines. They overlap, so it goes by their slots."""
    program, (paths, lengths) = events.program, events.tails(call)
    weights = np.repeat(events.runs[events.forms_by_site[call]], lengths)
    stretches, holds = np.bincount(paths[paths >= 0], weights[paths >= 0]), Counter[Line]()
    function = program.callee(call)
    delays = Microcode(function, program.liveness[function], figures).count_delays
    for number in np.flatnonzero(stretches).tolist():
        for op in program.instructions_of(program.sites[number]):
            hold = sum(instruction.hold for instruction in instructions(op, figures))
            holds[program.line_of(op)] += (hold + delays.get(op, 0)) * stretches[number]
    return {line: hold / holds.total() for line, hold in (+holds).items()}


def _waits_on_path(simulation: Simulation, run: Run) -> tuple[Array, Array, Array]:
    """The critical nodes that a sync has held, the node that each awaited, and for how long."""
    nodes, steps = simulation.nodes, run.steps
    waiters = np.flatnonzero(nodes["marks"] & Mark.CRITICAL)
    edges = nodes["cause"][waiters]
    is_held = (edges >= 0) & (edges & CAUSE_MASK >= Cause.PHASE)
    is_held &= ~np.isin(steps["action"], (Action.END, Action.ARRIVE))[nodes["step"][waiters]]
    in_time = np.argsort(nodes["start"][waiters[is_held]], kind="stable")
    waiters, edges = waiters[is_held][in_time], edges[is_held][in_time]
    sources = edges >> CAUSE_BITS
    awaited = np.where(edges & CAUSE_MASK == Cause.PHASE, sources, nodes["finisher"][sources])
    # A barrier between cores is an arrival and then a wait, so name what the arrival waited for.
    drains = (steps["drains"][nodes["step"][awaited]] != 0) & (nodes["cause"][awaited] >= 0)
    awaited = np.where(drains, nodes["finisher"][nodes["cause"][awaited] >> CAUSE_BITS], awaited)
    first_edges = nodes["end_of_edges"][waiters - 1]
    has_edges = nodes["end_of_edges"][waiters] > first_edges
    before = run.edges[np.where(has_edges, first_edges, 0)] >> CAUSE_BITS
    starts = nodes["start"][waiters]
    idle = starts - np.where(has_edges, nodes["free"][before], 0)
    return waiters, awaited, np.minimum(idle, np.diff(starts, prepend=0))


def _stalls(simulation: Simulation, run: Run) -> Iterator[Stall]:
    events, steps, headers = simulation.events, run.steps, simulation.events.headers
    waiters, awaited, idle = _waits_on_path(simulation, run)
    # Forms that differ only in their extents wait alike, and there may be very many.
    event_ids = headers["detail"] * np.isin(steps["action"], (Action.ARRIVE, Action.AWAIT))
    facts = np.c_[headers["site"], event_ids, steps["pipe"], steps["acquires"], steps["releases"]]
    _, examples, kinds = np.unique(facts, return_index=True, return_inverse=True, axis=0)
    waiting, ending = (examples[kinds.ravel()][events.form[each]] for each in (waiters, awaited))
    pairs, group = np.unique(waiting * len(steps) + ending, return_inverse=True)
    totals = np.array([np.bincount(group, weights, len(pairs)) for weights in (None, idle)]).T
    sums = defaultdict[tuple[Line, str, str, Line, str], Any](int)

    def place(form: int) -> tuple[Line, str]:
        return events.program.line_of(events.site_of(form)), PIPES[steps["pipe"][form]].name

    for pair, total in zip(pairs.tolist(), totals, strict=True):
        form, other = divmod(pair, len(steps))
        mutexes = int(steps["acquires"][form] & steps["releases"][other] or steps["acquires"][form])
        sums[*place(form), wait_name(events, form, mutexes), *place(other)] += total
    for key, (times, cycles) in sums.items():
        yield Stall(*key, int(times), float(cycles))


def _guessed_cycles(events: Events, steps: Array, figures: Figures) -> float:
    """The part of the critical path that would be gone if each guessed figure were 0."""
    known = steps_of(events, figures.without_guesses())

    def share(value: Array, known_value: Array) -> Array:
        return np.clip((value - known_value) / np.where(value > 0, value, 1), 0, 1)

    is_scalar = np.isin(steps["action"], (Action.SCALAR_READ, Action.SCALAR_WRITE))
    own, known_own = (each["cycles"] + each["latency"] * is_scalar for each in (steps, known))
    guessed = steps["critical_pipe"] * share(own, known_own)
    guessed += steps["critical_wait"] * share(steps["delay"], known["delay"])
    guessed += steps["critical_memory"] * share(1 + steps["load_share"], 1 + known["load_share"])
    return float(guessed.sum())


def _untimed(events: Events) -> Iterator[str]:
    if events.program.kernel.aicpu:
        yield "the scalar code of the AI CPU"
    for op in filter(is_work, events.forms_by_site):
        if isinstance(op, simt.LaunchOp):
            yield f"the SIMT function '{name_of(op.function)}'"


def _notes(simulation: Simulation, run: Run) -> Iterator[str]:
    blocks, places = simulation.events.blocks, simulation.places
    if simulation.must_overfill:
        yield (
            f"The {blocks} blocks wait for each other, but this chip runs only {places} at once, "
            "so the launch would hang on it. It is timed as if there were room."
        )
    elif blocks > places:
        yield (
            f"This chip runs {places} of the {blocks} blocks at once. That the others start as "
            "cores come free is a guess."
        )
    if simulation.figures.microseconds(run.cycles) < _SHORT_US and not any(
        _untimed(simulation.events)
    ):
        yield (
            f"Below about {_SHORT_US} us the estimate tends to be low, since scalar code and "
            "fetching instructions count as free."
        )
