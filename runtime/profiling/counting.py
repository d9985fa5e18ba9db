"""The exact counts of a launch."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from xdsl.ir import Block

from pypto_mlir.dialects import pl, simt
from pypto_mlir.lowering.abi.profile import BEGINS
from pypto_mlir.lowering.abi.timing import PIPES
from pypto_mlir.passes.analysis.pressure import Live
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.microcode import excess
from pypto_mlir.runtime.profiling.naming import cores_of, is_work, op_name, path_name
from pypto_mlir.runtime.profiling.program import Program, name_of
from pypto_mlir.runtime.profiling.results import Balance, Core, Count, Counts, Pressure
from pypto_mlir.runtime.profiling.tables import Array

_BALANCED = ("bytes", "multiply_adds", "register_ops", "threads", "runs")


def counts_of(events: Events, steps: Array, figures: Figures) -> Counts:
    program, cores = events.program, cores_of(events)
    rows = (*_of_events(events, steps, cores), *_of_tallies(events))
    called = dict.fromkeys(
        program.callee(op) for op in events.forms_by_site if isinstance(op, pl.CallOp)
    )
    pressure = dict.fromkeys(pressure_of(program, function, figures) for function in called)
    balance = tuple(_balance(rows, cores))
    return Counts(rows, tuple(cores), balance, program.buffers.usage, tuple(pressure))


def _of_events(events: Events, steps: Array, cores: list[Core]) -> Iterator[Count]:
    program, headers = events.program, events.headers
    work = {op: forms for op, forms in events.forms_by_site.items() if is_work(op)}
    facts = {op: (program.line_of(op), op_name(program, op), path_name(op)) for op in work}
    volume = headers["rows"] * headers["columns"] * headers["detail"]
    is_whole = headers["part"] == BEGINS
    for core, first, end in zip(cores, events.firsts, events.firsts[1:], strict=False):
        all_runs = np.bincount(events.form[first:end], minlength=len(headers)) * is_whole
        for op, forms in work.items():
            if count := int((runs := all_runs[forms]).sum()):
                pipe = PIPES[steps["pipe"][forms[is_whole[forms]][0]]].name
                row = Count(core, pipe, *facts[op], count)
                if isinstance(op, pl.ProductOp):
                    yield row._replace(products=count, multiply_adds=int(runs @ volume[forms]))
                else:
                    yield row._replace(bytes=int(runs @ headers["bytes"][forms]) * bool(row.path))


def _of_tallies(events: Events) -> Iterator[Count]:
    program = events.program
    for number in np.flatnonzero(events.tallies.any(axis=1)).tolist():
        site, tallies = program.sites[number], events.tallies[number].tolist()
        if isinstance(site, simt.AccessOp):
            ops = [(site, site.name, path_name(site), {"bytes": site.container_type.dtype.size})]
        elif isinstance(site, Block) and isinstance(function := site.parent_op(), simt.FuncOp):
            ops = [(function, name_of(function), "", {"threads": 1})]
        else:
            ops = [(op, op.name, "", {"register_ops": 1}) for op in program.instructions_of(site)]
        for op, name, path, each_run in ops:
            line = program.line_of(op)
            for core, runs in enumerate(tallies):
                if runs:
                    amounts = {quantity: runs * each for quantity, each in each_run.items()}
                    yield Count(Core("vector", core), "V", line, name, path, runs, **amounts)


def _balance(rows: tuple[Count, ...], cores: list[Core]) -> Iterator[Balance]:
    for quantity in _BALANCED:
        sums = Counter[Core]()
        for row in rows:
            sums[row.core] += getattr(row, quantity)
        for kind in dict.fromkeys(core.kind for core in cores):
            if any(shares := [sums[core] for core in cores if core.kind == kind]):
                yield Balance(kind, quantity, min(shares), sum(shares) / len(shares), max(shares))


def pressure_of(program: Program, function: Any, figures: Figures) -> Pressure:
    points = [point for scope in program.liveness[function].points.values() for point in scope]
    points = points or [(Live(0, 0), function)]
    live, op = max(points, key=lambda point: (excess(point[0], figures), point[0]))
    registers, masks = map(max, zip(*(live for live, _ in points), strict=True))
    spills = excess(live, figures) > 0
    return Pressure(name_of(function), program.line_of(op), registers, masks, spills)
