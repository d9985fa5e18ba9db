"""Origin tracking: what each origin id stands for, and the findings that are made of them.

A low id names the op that read never-written bytes. A high id is poison: it marks a result that
such bytes went into, say a row's sum, and holds the finding that is due if the result is ever used.
Kernels compute on garbage rows and drop them. Where ids meet, the higher one wins.
"""

import dataclasses
import operator
from functools import reduce
from typing import NamedTuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import check
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined.shadow_memory import NEVER_WRITTEN, Origin, shared_shadow
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.passes.analysis.names import name_of

_READ_IDS, _POISON_IDS = range(1, 127), range(127, 254)

_TILE_FIX = "write those bytes first, or leave them out with pl.set_validshape or pl.fillpad"
_LANE_FIX = "write those bytes first, or mask the lanes off with vf.update_mask"
_SCALAR_FIX = "write the element before pl.getval reads it"


def _on_tile(verb: str) -> Problem:
    message = f"{{here.op}} {verb} never-written data, in {{span}} of {{here.tile}}"
    return Problem("undefined", message, _TILE_FIX)


def _on_lanes(verb: str) -> Problem:
    message = f"{{here.op}} {verb} never-written data from {{other.tile}}, in {{span}}"
    return Problem("undefined", message, _LANE_FIX, unit="lane")


TILE_REDUCED, LANES_REDUCED = _on_tile("reduces"), _on_lanes("reduces")
TILE_INDEXES, LANES_INDEX = _on_tile("indexes with"), _on_lanes("indexes with")
TILE_SORTED, TILE_MULTIPLIED = _on_tile("sorts"), _on_tile("multiplies")
TILE_ACCUMULATED = dataclasses.replace(
    _on_tile("adds its product to"),
    fix="write those bytes first; pl.matmul starts a sum, and pl.matmul_acc continues one",
)
TILE_STORED = dataclasses.replace(
    _on_tile("sends global memory"),
    severity="warning",
    fix="write those bytes first, or store less with pl.set_validshape",
)
SCALAR_STORED = Problem(
    "undefined",
    "{here.op} sends global memory never-written data from {other.tile}",
    _SCALAR_FIX,
    severity="warning",
)
SCALAR_USED = {
    role: Problem(
        "undefined", f"{what} depends on never-written data from {{other.tile}}", _SCALAR_FIX
    )
    for role, what in {
        check.Role.BRANCH: "this branch or loop",
        check.Role.INDEX: "an index or a count of {here.op}",
    }.items()
}


class UndefinedUse(NamedTuple):
    """Undefined data at a place: its origin id, or 0 for none, and the bytes or lanes with it."""

    here: Val
    origin: Val
    start: Operand = 0
    stop: Operand = 0


def reader(cx: FunctionContext, op: Operation, tile: SSAValue) -> Val:
    """The place at which `op` reads `tile`."""
    name = name_of(tile)
    whose = f" of {name!r}" if name else ""
    return findings.place(cx, name, op=op, note=f"{op.name} read never-written bytes{whose} here")


def _record_of(cx: FunctionContext, origin: Val) -> Origin:
    return shared_shadow(cx).origins[origin.resize(64)]


def _intern(cx: FunctionContext, ids: range, counter: Val, **key: Val) -> Val:
    """Finds or makes the id with a key. The last id serves all that there is no room for."""
    end = counter.load() + ids.start

    def differs(origin: Val) -> tuple[Val, list[Val]]:
        record = _record_of(cx, origin)
        differences = (getattr(record, name).load().ne(value) for name, value in key.items())
        return (origin < end) & reduce(operator.or_, differences), [origin]

    (origin,) = cx.while_(differs, lambda origin: [origin + 1], [cx.constant(ids.start)])
    origin = origin.smin(ids[-1])
    counter.store(end.smax(origin + 1) - ids.start)
    _record_of(cx, origin).assign(**key)
    return origin.resize(8)


@support(*COLD)
def _read_origin(cx: FunctionContext, place: Val) -> Val:
    findings.note_dependence(cx, Dependence.GARBAGE)
    return _intern(cx, _READ_IDS, cx.worker.checks.read_origins, reader=place)


def as_read(cx: FunctionContext, ids: Val, place: Val) -> Val:
    """One origin id or a vector of them, once the op at `place` has read their bytes."""
    is_new = ids.eq(NEVER_WRITTEN)
    has_new = cx.intrinsic("vector.reduce.or", [is_new], is_new.element) if ids.lanes else is_new
    (origin,) = cx.if_(has_new, lambda: [_read_origin(cx, place)], lambda: [cx.constant(0, i8)])
    return is_new.select(ids.like(origin), ids)


def _is_poison(origin: Val) -> Val:
    return origin.compare("uge", _POISON_IDS.start)


@support(*COLD)
def poison(cx: FunctionContext, problem: Val, *use: Val) -> Val:
    """The id for what is computed from an `UndefinedUse`. The first cause is the one it keeps."""
    here, origin, start, stop = use

    def make() -> list[Val]:
        key = {"reader": _record_of(cx, origin).reader.load(), "problem": problem, "here": here}
        made = _intern(cx, _POISON_IDS, cx.worker.checks.poison_origins, **key)
        record = _record_of(cx, made)
        record.assign(start=start, stop=stop)
        cx.copy(record.trips.ptr, cx.state.checks.trips.ptr, Origin.trips.size)
        return [made]

    return cx.if_(origin.eq(0) | _is_poison(origin), lambda: [origin], make)[0]


def report(cx: FunctionContext, problem: Problem, use: UndefinedUse) -> None:
    """Reports a use whose origin is not 0. For poison it reports the cause of that instead."""
    _report_use(cx, findings.capacity_for(problem), findings.number_of(cx, problem), *use)


@support(*COLD)
def _report_use(cx: FunctionContext, capacity: Val, problem: Val, *use: Val) -> None:
    here, origin, start, stop = use
    cause = _record_of(cx, origin)

    def record(capacity: Operand, problem: Val, here: Val, start: Val, stop: Val) -> None:
        first = cause.reader.load()
        findings.record(cx, capacity, problem, here, first.eq(here).select(0, first), (start, stop))

    def record_cause() -> None:
        trips, size = cx.state.checks.trips.ptr, Origin.trips.size
        cx.copy(saved := cx.stack(size), trips, size)
        cx.copy(trips, cause.trips.ptr, size)
        fields = (cause.problem, cause.here, cause.start, cause.stop)
        record(abi.MAX_FINDINGS, *(field.load() for field in fields))
        cx.copy(trips, saved, size)

    def record_use() -> None:
        record(capacity, problem, here, start, stop)

    cx.if_(origin.ne(0), lambda: cx.if_(_is_poison(origin), record_cause, record_use))
