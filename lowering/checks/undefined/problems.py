"""The findings of the undefined-data check, and the causes of poison that lead to them."""

from dataclasses import replace
from typing import Literal

from pypto_mlir.dialects import pl, vf
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks.undefined.origins import Cause, Grade, Sink
from pypto_mlir.passes.checks.quirks import packs

_TILE_FIX = "write those bytes first, or leave them out with pl.set_validshape or pl.fillpad"
_LANE_FIX = "write those bytes first, or mask the lanes off with vf.update_mask"
_SCALAR_FIX = "write the element before it is read"
_REACHES = "{0:global memory|a histogram|an index, a count or an address|a branch or a loop}"
"""The words for each `Sink`."""


def _error(message: str, fix: str, unit: Literal["byte", "lane"] = "byte") -> Problem:
    return Problem("undefined", message, fix, unit=unit)


def _warning(problem: Problem) -> Problem:
    return replace(problem, severity="warning")


# Never-written bytes


def _on_tile(verb: str, fix: str = _TILE_FIX) -> Problem:
    return _error(f"{{here.op}} {verb} never-written data, in {{span}} of {{here.tile}}", fix)


def _on_lanes(verb: str) -> Problem:
    message = f"{{here.op}} {verb} never-written data from {{other.tile}}, in {{span}}"
    return _error(message, _LANE_FIX, "lane")


def _spoiling(problem: Problem) -> Cause:
    """An op whose results are wrong if garbage goes into them."""
    unused = replace(
        problem, fix=f"nothing uses the result yet; before anything does, {problem.fix}"
    )
    return Cause(Grade.SEVERE, problem, problem, _warning(unused))


TILE_INDEXES, LANES_INDEX = _on_tile("indexes with"), _on_lanes("indexes with")
LANES_COUNTED = _on_lanes("reduces")
TILE_STORED = _warning(
    _on_tile("sends global memory", "write those bytes first, or store less with pl.set_validshape")
)
SCALAR_STORED = _warning(
    _error("{here.op} sends global memory never-written data from {other.tile}", _SCALAR_FIX)
)
SCALAR_USED = {
    sink: _error(f"{what} depends on never-written data from {{other.tile}}", _SCALAR_FIX)
    for sink, what in {
        Sink.BRANCH: "this branch or loop",
        Sink.INDEX: "an index or a count of {here.op}",
    }.items()
}
THREAD_USED = {
    Sink.MEMORY: _warning(
        _error("{0:thread} sends global memory never-written data from {other.tile}", _SCALAR_FIX)
    ),
    **{
        sink: _error(
            f"{what} of {{0:thread}} depends on never-written data from {{other.tile}}", _SCALAR_FIX
        )
        for sink, what in {Sink.BRANCH: "this branch or loop", Sink.INDEX: "an index"}.items()
    },
}

TILE_REDUCED, TILE_SORTED = _spoiling(_on_tile("reduces")), _spoiling(_on_tile("sorts"))
LANES_REDUCED, LANES_PICKED = _spoiling(LANES_COUNTED), _spoiling(LANES_INDEX)
TILE_ACCUMULATED = _spoiling(
    _on_tile(
        "adds its product to",
        "write those bytes first; pl.matmul starts a sum, and pl.matmul_acc continues one",
    )
)
_MULTIPLIED = _on_tile("multiplies")
TILE_MULTIPLIED = Cause(
    Grade.MILD,
    _warning(_MULTIPLIED),
    replace(_MULTIPLIED, message=f"{_MULTIPLIED.message}, and the result reaches {_REACHES}"),
    _warning(_MULTIPLIED),
)
_UPDATED = _error(
    "{here.op} in {1:thread} updates a never-written element of {here.tile}, which then reaches "
    + _REACHES,
    "a tile is not cleared; write its elements first, with a simt.syncthreads() after that",
)
ELEMENT_UPDATED = Cause(Grade.SEVERE, _UPDATED, _UPDATED)


def wrong_mask_width(op: vf.StoreAlignOp, spacing: int) -> Cause:
    """Bytes that a store has skipped, under a mask that was made for lanes of `spacing` bytes."""
    dist, needed, found = op.dist.data, 8 * op.mask_spacing, 8 * spacing
    skips = (
        f"writes only one lane in {found // needed}"
        if found > needed
        else f"writes only 1/{needed // found} as many lanes as the mask has active"
    )
    fix = f"make the mask with a dtype of {needed} bits, such as dtype=pl.DT_UINT{needed}"
    if (wider := f"{dist.family}_B{found}") in vf.StoreDist.__members__ and found > needed:
        fix += f", or store {found}-bit lanes with dist=pl.StoreDist.{wider}"
    problem = _error(
        f"{{here.op}} with {dist.name} stores {needed}-bit lanes, but the width of its mask is "
        f"b{found}, so it {skips}; never-written bytes that it skips in {{here.tile}} reach "
        f"{_REACHES}",
        fix,
    )
    has_quirk = packs(op) and (needed == 16 or found < needed)  # That has had its warning.
    return Cause(Grade.HOLE, None if has_quirk else _warning(problem), problem)


# Other data that is not what its author takes it for

STRAYED = Cause(
    Grade.REPORTED,
    None,
    _error(
        f"{{here.op}} reads past an end of {{here.tile}}, and that data reaches {_REACHES}",
        "correct the offset, or shorten a tail with pl.set_validshape",
    ),
)

RELOADED = Cause(
    Grade.REPORTED,
    None,
    _error(
        "{here.op} sends {here.tile} undefined data, which is read back and then reaches "
        + _REACHES,
        "define all that is stored, or read back only the part that is defined",
    ),
)

_STAGING = pl.InitOutputOp.STAGING_BYTES
_STAGED = _warning(
    _error(
        f"{{here.op}} overwrites Vec bytes 0 to {_STAGING - 1} with its value, and what a tile "
        f"holds there afterwards reaches {_REACHES}",
        f"place the tile at address {_STAGING:#x} or above, or fill it after pl.init_output",
    )
)
STAGED = Cause(Grade.OVERWRITTEN, _STAGED, _STAGED)
FILLER = Cause(Grade.REPORTED, None, None)
"""The value of `pl.init_output` where no data was. It is defined, but no loss to the next call."""

_MOVED = _error(
    "{here.op} into a name that holds no register of this dtype leaves its inactive lanes "
    f"undefined, and such a lane reaches {_REACHES}",
    "give the name a value first, for example with vf.full, or use vf.select",
    "lane",
)
MOVED = Cause(Grade.SEVERE, _MOVED, _MOVED)

OWN_SCALAR = _error(
    "vf.full is assigned to the name of its own scalar, so the device broadcasts garbage",
    "give the register another name than the scalar",
)

_SCATTERED = _error(
    "active lanes of {here.op} have the same index but different values, of which the device may "
    f"keep any; that element of {{here.tile}} reaches {_REACHES}",
    "make the indices distinct, or mask off all but one of the lanes that share an index",
)
SCATTERED = Cause(Grade.SEVERE, _SCATTERED, _SCATTERED)

SHUFFLE_USED = _error(
    "{1:thread} uses a value that {here.op} took from a lane which is not active or has no thread, "
    f"and it reaches {_REACHES}",
    "drop the result in the threads whose source is not there, or shuffle outside the branch",
)
SHUFFLED = Cause(Grade.SEVERE, SHUFFLE_USED, SHUFFLE_USED)

SCRAMBLED = Cause(
    Grade.REPORTED,
    None,
    _error(
        "{here.op} reads {here.tile} at another pitch than it was written at, and the scrambled "
        f"data reaches {_REACHES}",
        "make `compact` and the valid shape of the tile agree between its writer and its reader",
    ),
)
