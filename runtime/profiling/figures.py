"""Every constant of the timing model, with where it comes from. Times are in cycles.

None was measured by this project.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from numbers import Real
from typing import Any, NamedTuple

from pypto_mlir.chip import CHIP_NAMES
from pypto_mlir.errors import suggestion


class Provenance(Enum):
    SHEET = "Stated by the vendor, in PyPTO's platform files, asc-devkit or cann-samples"
    SIM = "Someone's fit to the vendor's cycle simulator, in VfSimulator, pto-isa or pypto"
    TABLE = "From the cost table of GE's automatic tiling"
    DEVICE = "Worked out from measurements that asc-devkit, cann-samples or pypto-gym publish"
    FIT = "Chosen so that the model meets the calibration cases"
    GUESS = "No source is known"


class Figure(NamedTuple):
    value: float
    provenance: Provenance
    least: float = 0
    most: float = 1e6
    is_whole: bool = False


SHEET, SIM, TABLE, DEVICE, FIT, GUESS = Provenance


def _rate(value: float, provenance: Provenance) -> Figure:
    return Figure(value, provenance, 1e-3)


def _whole(value: int, provenance: Provenance, least: int = 0, most: int = 1000) -> Figure:
    return Figure(value, provenance, least, most, is_whole=True)


def _register_ops(*rows: tuple[str, int, Provenance, int, Provenance]) -> dict[str, Figure]:
    figures = dict[str, Figure]()
    for name, hold, of_hold, latency, of_latency in rows:
        figures[f"vf.{name}.hold"] = _whole(hold, of_hold)
        figures[f"vf.{name}.latency"] = _whole(latency, of_latency)
    return figures


GROUPS: dict[str, dict[str, Figure]] = {
    "The chip, with rates in bytes a cycle": {
        "megahertz": _rate(1650, SHEET),
        "launch_us": Figure(1.7, SHEET),
        "cube_cores": _whole(32, SHEET, 1),
        "vector_cores": _whole(64, SHEET, 2),
        "hbm_rate": _rate(980, DEVICE),
        "l2_rate": _rate(3200, DEVICE),
        "l2_bytes": _whole(128 << 20, SHEET, 1, 1 << 50),
    },
    "Syncs and the scalar unit": {
        "flag": Figure(10, DEVICE),
        "mutex": Figure(10, DEVICE),
        "block_event": Figure(100, GUESS),
        "launch_barrier": Figure(1000, GUESS),
        "issue": Figure(12, DEVICE),
        "scalar.on_chip": Figure(10, DEVICE),
        "scalar.gm": Figure(10, GUESS),
        "scalar.gm_new_line": Figure(570, GUESS),
    },
    "Transfers of global memory": {
        "gm.pipe_rate": _rate(85, DEVICE),
        "gm.least": Figure(40, DEVICE),
        "gm.load_latency": Figure(570, DEVICE),
        "gm.store_latency": Figure(280, DEVICE),
        "gm.short_run_bytes": Figure(256, DEVICE),
        "gm.short_run_weight": Figure(1.2, DEVICE),
        "gm.write_back_weight": Figure(1.25, FIT),
        "gm.atomic_load_share": Figure(1, GUESS),
    },
    "Products by operand bits: the steps of k in a cycle, and what k is rounded up to": {
        "product.start": Figure(2, DEVICE),
        "product.latency": Figure(90, DEVICE),
        **{f"product.b{n}.rate": _rate(k, SHEET) for n, k in ((32, 1), (16, 16), (8, 32), (4, 64))},
        **{
            f"product.b{n}.k0": _whole(k, SHEET, 1)
            for n, k in ((32, 8), (16, 16), (8, 32), (4, 64))
        },
    },
    "Transfers on the chip": {
        "from_mat.start": Figure(13, DEVICE),
        "from_mat.rate": _rate(256, SHEET),
        "from_mat.row_rate": _rate(32, SHEET),
        "from_acc.start": Figure(100, GUESS),
        "from_acc.elements": _rate(64, SHEET),
        "from_acc.rate": _rate(128, SHEET),
        "from_acc.transposing": Figure(4, SHEET),
        "vec_to_mat.start": Figure(100, GUESS),
        "vec_to_mat.rate": _rate(128, SHEET),
    },
    "Tile ops: to start, for each row, and for each register": {
        "tile.start": Figure(30, DEVICE),
        "tile.row": Figure(4, SIM),
        "tile.unary": Figure(1, SIM),
        "tile.binary": Figure(2, DEVICE),
        "tile.special_f32": Figure(2, SIM),
        "tile.special_f16": Figure(4, SIM),
        "tile.rsqrt_f32": Figure(4, SIM),
        "tile.rsqrt_f16": Figure(8, SIM),
        "tile.select": Figure(2, SIM),
        "tile.compare": Figure(2, GUESS),
        "tile.cast_to_narrow": Figure(12, SIM),
        "tile.cast_from_narrow": Figure(4, SIM),
        "tile.reduction": Figure(1, GUESS),
        "tile.reduction_start": Figure(30, GUESS),
        "tile.arg_reduction": Figure(3, GUESS),
        "tile.irregular": Figure(8, GUESS),
        "tile.broadcast_factor": Figure(1, GUESS),
        "tile.fused_factor": Figure(1, GUESS),
    },
    "Vector functions": {
        "vf.call": Figure(30, FIT),
        "vf.loop": _whole(5, SIM),
        "vf.queue": _whole(48, FIT, 1),
        "vf.issue_width": _whole(5, SIM, 1),
        "vf.slots.alu": _whole(2, SHEET, 1, 100),
        "vf.slots.special": _whole(2, SHEET, 1, 100),
        "vf.slots.cross_lane": _whole(1, SHEET, 1, 100),
        "vf.slots.memory": _whole(2, SHEET, 1, 100),
        "vf.slots.store": _whole(1, SHEET, 1, 100),
        "vf.slots.slow_load": _whole(1, SHEET, 1, 100),
        "vf.special_on_alu": _whole(2, FIT),
        "vf.cross_lane_on_alu": _whole(1, SHEET),
        "vf.integer_hold": _whole(2, SHEET),
        "vf.b64_chain": _whole(4, GUESS),
        "vf.integer_div_chain": _whole(30, GUESS),
        "vf.log_muls": _whole(1, GUESS),
        "vf.count_by_min": _whole(20, DEVICE),
        "vf.count_by_others": _whole(20, GUESS),
        "vf.after_stores": _whole(16, SIM),
        "vf.after_loads": _whole(25, SIM),
        "vf.registers": _whole(32, SHEET, 1),
        "vf.masks": _whole(7, SIM, 1),
        "vf.spill": _whole(40, GUESS),
    },
    "Register ops: how long each holds its slots, and when its result is ready": _register_ops(
        ("add", 1, SHEET, 3, SIM),
        ("abs_sub", 1, SHEET, 3, GUESS),
        ("mul", 1, SHEET, 4, SIM),
        ("prelu", 1, SHEET, 4, GUESS),
        ("multiply_add", 1, SHEET, 5, TABLE),
        ("integer", 2, SHEET, 3, TABLE),
        ("simple", 1, SHEET, 2, SIM),
        ("arange", 1, SHEET, 2, GUESS),
        ("compare", 1, SHEET, 4, SIM),
        ("float_cast", 1, SHEET, 4, SIM),
        ("cast", 2, SHEET, 4, SIM),
        ("exp_f32", 4, SHEET, 13, SIM),
        ("exp_sub", 4, SHEET, 13, GUESS),
        ("div_f32", 4, SHEET, 14, SIM),
        ("ln_f32", 4, SHEET, 15, TABLE),
        ("exp_f16", 8, SHEET, 18, SIM),
        ("div_f16", 8, SHEET, 19, SIM),
        ("ln_f16", 8, SHEET, 20, TABLE),
        ("reduce", 1, SHEET, 13, SIM),
        ("float_sum", 1, SHEET, 19, SIM),
        ("integer_sum", 1, SHEET, 13, TABLE),
        ("block_reduce", 1, SHEET, 10, SIM),
        ("pair_sum", 1, SHEET, 10, GUESS),
        ("lane_broadcast", 1, SHEET, 8, SIM),
        ("shuffle", 1, SHEET, 8, GUESS),
        ("permute", 4, SHEET, 15, GUESS),
        ("squeeze", 5, SHEET, 15, TABLE),
        ("histograms", 8, SHEET, 15, GUESS),
        ("load", 1, SHEET, 6, SIM),
        ("wide_load", 2, SHEET, 6, SIM),
        ("store", 1, SHEET, 9, SIM),
        ("wide_store", 2, SHEET, 8, SIM),  # Its hold adds to this latency.
        ("indexed", 8, GUESS, 30, GUESS),
    ),
}
FIGURES = {name: figure for group in GROUPS.values() for name, figure in group.items()}

_DIFFERENCES = ({}, {"cube_cores": 28, "vector_cores": 56}, {"hbm_rate": 1930})
CHIPS: dict[str, dict[str, int]] = dict(zip(CHIP_NAMES, _DIFFERENCES, strict=True))
"""How each chip differs from `FIGURES`."""


@dataclass(frozen=True, eq=False)
class Figures:
    """The constants of one profile."""

    chip: str
    values: Mapping[str, Any]
    guesses: frozenset[str]

    @staticmethod
    def of(chip: str, changes: Mapping[str, float]) -> "Figures":
        if not isinstance(chip, str) or chip not in CHIPS:
            raise ValueError(f"there is no chip {chip!r}; choose one of {', '.join(CHIPS)}")
        if not isinstance(changes, Mapping):
            raise TypeError(f"figures must map names to numbers, but is a {type(changes).__name__}")
        values = {name: figure.value for name, figure in FIGURES.items()} | CHIPS[chip]
        values |= {name: _checked(name, value) for name, value in changes.items()}
        guesses = {name for name, figure in FIGURES.items() if figure.provenance is GUESS}
        label = f"{chip} with changed figures" if changes else chip
        return Figures(label, values, frozenset(guesses - changes.keys()))

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def without_guesses(self) -> "Figures":
        """With 0 for each guess, so that what is left of a cost rests on none."""
        return Figures(self.chip, {**self.values, **dict.fromkeys(self.guesses, 0)}, frozenset())

    def microseconds(self, cycles: float) -> float:
        """The time of a launch whose cores take so long."""
        return self["launch_us"] + cycles / self["megahertz"]


def _checked(name: Any, value: Any) -> float:
    if (figure := FIGURES.get(name)) is None:
        raise ValueError(f"there is no figure {name!r}{suggestion(str(name), FIGURES)}")
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    number: Any = value if is_number else math.nan
    if not figure.least <= number <= figure.most or (figure.is_whole and number % 1):
        kind = "a whole number" if figure.is_whole else "a number"
        raise ValueError(
            f"the figure '{name}' must be {kind} from {figure.least:g} to {figure.most:g}, "
            f"not {value!r}"
        )
    return int(number) if figure.is_whole else float(number)
