"""What makes transfers of global memory slow: short rows, misaligned ones, and small tiles."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.runtime.profiling.events import Events
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.remedy import Remedy
from pypto_mlir.runtime.profiling.steps import run_lengths
from pypto_mlir.runtime.profiling.tables import Array

_WASTE = 1.02
"""The ratio of touched to wanted bytes from which rows count as misaligned."""
_SMALL_BYTES, _GOOD_BYTES = 4096, 8192
"""Transfers of less than the first size are tried out as if merged into ones of the second."""


def row_remedies(events: Events, steps: Array, figures: Figures) -> Iterator[Remedy]:
    """`steps` has the results of a simulation."""
    short = figures["gm.short_run_bytes"]
    for op, forms in events.forms_by_site.items():
        sizes, runs = events.headers["bytes"][forms], events.runs[forms]
        if not isinstance(op, pl.TransferOp) or not (wanted := int(sizes @ runs)):
            continue
        length = round(np.average(run_lengths(events, op), weights=sizes * runs))
        size = np.average(sizes, weights=sizes * runs)
        waste, each_core = steps["line_bytes"][forms].sum() / wanted, runs.sum() / events.core_count
        is_small = size < _SMALL_BYTES and each_core >= 2
        larger = f"tiles of {_GOOD_BYTES >> 10} KiB or more"
        if length < short:
            message = (
                f"{op.name} moves short rows, of {length:,} bytes; make them at least "
                f"{short:g} bytes long{f', in {larger}' * bool(is_small)}"
            )
        elif is_small:
            message = (
                f"{op.name} moves only {size:,.0f} bytes at a time, and so mostly waits; take "
                f"several rows at once, or longer ones, in {larger}"
            )
        elif waste >= _WASTE:
            message = (
                f"{op.name} moves misaligned rows, which touch {waste - 1:.0%} more bytes than "
                "they hold; make their starts and lengths multiples of 128 bytes, by padding the "
                "tensor or by moving the tile's edges"
            )
        else:
            continue
        share = max(size / _GOOD_BYTES, 1 / each_core) if is_small else 1
        edit = partial(_straighten, forms=forms, sizes=sizes, share=share)
        yield Remedy("rows", events.program.line_of(op), message, edit)


def _straighten(steps: Array, forms: Array, sizes: Array, share: float) -> None:
    """`share` is how much of a larger transfer's fixed costs each of these would bear."""
    steps["ideal_bytes"][forms], steps["weight"][forms] = sizes, 1
    for name in ("cycles", "issue", "latency", "delay"):
        steps[name][forms] *= share
