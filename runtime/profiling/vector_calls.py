"""The time of each distinct call of a vector function."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Operation

from pypto_mlir.lowering.abi import timing
from pypto_mlir.lowering.abi.timing import DISCARD, NOWHERE, RESULTS, SOURCES, Effect
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.microcode import SLOTS, Microcode, Row, interleaved
from pypto_mlir.runtime.profiling.tables import Array, Context, dtype_of, ranks, table

_MOST_CONFLICTS = 128
"""The lanes of a gather."""


def call_cycles(
    events: Events,
    call: Operation,
    figures: Figures,
    cured: Collection[Operation] = (),
    ways: Mapping[Any, int] | None = None,
) -> Array:
    """The cycles of each form of a call.

    `cured` is as for `Microcode`, and `ways` says how many trips of some loops to interleave.
    """
    program = events.program
    function = program.callee(call)
    code = Microcode(function, program.liveness[function], figures, cured)
    stretches = {program.numbers[site]: rows for site, rows in code.stretches.items()}
    (paths, lengths), registers = events.tails(call), code.register_count
    ways = {loop: count for loop, count in (ways or {}).items() if loop in code.stretches}
    empty = len(program.sites)
    for joined, (loop, count) in enumerate(ways.items(), empty + 1):
        trip = code.stretches[loop.body.block]
        stretches[joined] = interleaved(trip, count, registers)
        # The next run of the loop starts afresh, and not from what this one has carried.
        carried = {k for row in stretches[joined] for k in row.results if k >= registers}
        stretches[program.numbers[loop]] += [Row(Effect.COPY, (), (k,)) for k in sorted(carried)]
        period = 1 + sum(row.is_banked for row in trip)
        _join_trips(paths, program.numbers[loop.body.block], period, count, joined, empty)
    bounds, rows = table(timing.Stretch, empty + 1 + len(ways)), list[Row]()
    for number, stretch in stretches.items():
        bounds[number] = len(rows), len(rows) + len(stretch)
        rows += stretch
    calls = table(timing.Call, len(lengths))
    calls["end"] = np.cumsum(lengths)
    calls["first"] = calls["end"] - lengths
    _schedule(calls, paths, bounds, rows, registers * max(ways.values(), default=1), figures)
    return calls["cycles"] + figures["vf.call"]


def _join_trips(paths: Array, site: int, period: int, ways: int, joined: int, empty: int) -> None:
    """Makes each `ways` consecutive trips one of `joined`. A trip takes `period` words."""
    trips = np.flatnonzero(paths == site)
    loops = np.cumsum(np.diff(trips, prepend=-period - 1) != period)
    firsts = trips[ranks(loops) % ways == ways - 1] - (ways - 1) * period
    places = firsts[:, None] + np.arange(ways * period)
    conflicts = paths[places].reshape(-1, ways, period)[:, :, 1:].transpose(0, 2, 1)
    paths[places] = empty
    paths[firsts] = joined
    paths[places[:, 1 : 1 + ways * (period - 1)].ravel()] = conflicts.ravel()


def _schedule(
    calls: Array, paths: Array, stretches: Array, rows: list[Row], registers: int, figures: Figures
) -> None:
    def padded(row: Row) -> tuple[Any, ...]:
        sources = (*row.sources, *[NOWHERE] * SOURCES)[:SOURCES]
        return row.effect, sources, (*row.results, *[DISCARD] * RESULTS)[:RESULTS], *row[3:]

    microcode, queue = np.array(list(map(padded, rows)), dtype_of(timing.MicroOp)), "vf.queue"
    # No op starts later than this after the latest start before it.
    waits = microcode[microcode["effect"] != Effect.DELAY]
    longest = sum(int(waits[name].max(initial=0)) for name in ("hold", "brief_cycles", "latency"))
    horizon = (figures[queue] + 2) * (longest + 2 * _MOST_CONFLICTS * microcode["is_banked"].any())
    ring = 1 << int(horizon).bit_length()
    unit = Context(
        timing.VectorUnit,
        microcode=microcode,
        stretches=stretches,
        calls=calls,
        cycles=table(timing.Cycle, ring),
        words=paths,
        ready=np.zeros(registers, np.int64),
        queue=np.zeros(figures[queue], np.int64),
        call_count=len(calls),
        cycle_mask=ring - 1,
        queue_size=figures[queue],
        issue_width=figures["vf.issue_width"],
        slots=sum(figures[f"vf.slots.{name}"] * one for name, one in SLOTS.items()),
        origin=1,
    )
    while unit["next_call"] < len(calls):
        unit.call(timing.SCHEDULE)
