"""The changes to a kernel that the model can try out: of its rows, and of its vector functions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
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
from pypto_mlir.runtime.profiling.results import Line
from pypto_mlir.runtime.profiling.steps import run_lengths
from pypto_mlir.runtime.profiling.tables import Array
from pypto_mlir.runtime.profiling.vector_calls import call_cycles

_WAYS, _CHAIN_SPEEDUP = (4, 2), 1.15
"""How many trips to interleave, and the gain to its function from which a chain counts as long."""
_PARALLEL_OPS = 3
"""The ops for each link of its longest chain from which a trip counts as interleaved."""
_WASTE = 1.02
"""The ratio of touched to wanted bytes from which rows count as misaligned."""


@dataclass(eq=False)
class Remedy:
    kind: str
    line: Line
    message: str
    edit: Callable[[Array], None] = lambda steps: None
    """Changes the table of steps."""
    cures: Any = None
    ways: dict[Any, int] = field(default_factory=dict)
    """What changes in a vector function; see `call_cycles`."""
    message_if_ordered: str = ""
    """What to say instead if the kernel's own mutexes prove to order all that needs it."""


def row_remedies(events: Events, steps: Array, figures: Figures) -> Iterator[Remedy]:
    """`steps` has the results of a simulation."""
    short = figures["gm.short_run_bytes"]
    for op, forms in events.forms_by_site.items():
        if not isinstance(op, pl.TransferOp):
            continue
        sizes, runs = events.headers["bytes"][forms], events.runs[forms]
        if not (wanted := int(sizes @ runs)):
            continue
        lengths, waste = run_lengths(events, op), steps["line_bytes"][forms].sum() / wanted
        is_short = (lengths < short) & (sizes > 0)
        if 2 * (sizes * is_short) @ runs >= wanted:
            message = (
                f"{op.name} moves short rows, of {np.average(lengths, weights=sizes * runs):,.0f} "
                f"bytes; make them at least {short:g} bytes long, in tiles of several KiB"
            )
        elif waste >= _WASTE:
            message = (
                f"{op.name} moves misaligned rows, which touch {waste - 1:.0%} more bytes than "
                "they hold; make their starts and lengths multiples of 128 bytes, by padding the "
                "tensor or by moving the tile's edges"
            )
        else:
            continue
        full = figures["gm.least"] * figures["gm.pipe_rate"]
        merged = np.where(is_short & (sizes < full), sizes / (full or 1), 1)
        edit = partial(_straighten, forms=forms, sizes=sizes, merged=merged)
        yield Remedy("rows", events.program.line_of(op), message, edit)


def _straighten(steps: Array, forms: Array, sizes: Array, merged: Array) -> None:
    """`merged` is the share of a larger transfer that a small one would become."""
    steps["ideal_bytes"][forms], steps["weight"][forms] = sizes, 1
    steps["cycles"][forms] *= merged
    steps["issue"][forms] *= merged


def vector_remedies(events: Events, steps: Array, figures: Figures) -> Iterator[Remedy]:
    """Those that make some call of a vector function quicker."""
    program, calls = events.program, dict[Any, list[pl.CallOp]]()
    for op in events.forms_by_site:
        if isinstance(op, pl.CallOp):
            calls.setdefault(program.callee(op), []).append(op)
    for function, own in calls.items():
        forms = np.concatenate([events.forms_by_site[call] for call in own])
        before = steps["cycles"][forms] @ events.runs[forms]
        for remedy in _candidates(events, function, figures):
            cycles = [call_cycles(events, op, figures, [remedy.cures], remedy.ways) for op in own]
            after = np.concatenate(cycles) @ events.runs[forms]
            if before > after * (_CHAIN_SPEEDUP if remedy.ways else 1):
                yield remedy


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


def _candidates(events: Events, function: Any, figures: Figures) -> Iterator[Remedy]:
    program, pressure = events.program, pressure_of(events.program, function, figures)
    liveness, limits = program.liveness[function], (figures["vf.registers"], figures["vf.masks"])
    if pressure.spills:
        counts = zip(pressure[2:4], limits, ("registers", "masks"), strict=True)
        live = " and ".join(f"{n} {kind} of {most}" for n, most, kind in counts if n > most)
        message = (
            f"'{pressure.function}' needs {live} at once, so it spills to Vec memory; compute "
            "values nearer to their use, or split the loop"
        )
        yield Remedy("spills", pressure.line, message, cures=function)
    for op in ops_in(function.body):
        if isinstance(op, BANKED_OPS):
            name, is_indexed = program.line_of(op), isinstance(op, vf.IndexedOp)
            message = (
                f"{op.name} has bank conflicts, since its indices are multiples of 512 bytes "
                "apart; pad the rows that they step through by 32 bytes"
                if is_indexed
                else "this block-mode access has bank conflicts, since its blocks fall into few "
                "banks; pad the tile so that the block stride is odd"
            )
            yield Remedy("banks", name, message, cures=op)
        elif isinstance(op, scf.ForOp) and _is_chain(op, liveness):
            facts = list(zip(liveness.invariant[op], liveness.peak(op), limits, strict=True))
            fitting = (n for n in _WAYS if all(a + n * (b - a) <= most for a, b, most in facts))
            if ways := next(fitting, None):
                message = (
                    "this loop's ops form a long dependent chain, which leaves the vector unit "
                    f"waiting; interleave {ways} independent trips op by op, each with its own "
                    "registers and accumulators"
                )
                yield Remedy("chain", program.line_of(op), message, ways={op: ways})
