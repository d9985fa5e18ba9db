"""What a tag stands for, and the findings made of tags.

A low tag names the op that read never-written bytes. A high tag marks a result that such bytes
have spoiled, say a row's sum, and holds the finding that is due if the result is ever used: kernels
compute on garbage rows and drop them. Where tags meet, the higher one wins.
"""

import dataclasses
from enum import IntEnum
from typing import NamedTuple

from xdsl.dialects.builtin import i8
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import check
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined.shadow_memory import NEVER_WRITTEN
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.passes.analysis.names import name_of

_READ_TAGS, _SPOILED_TAGS = range(1, 127), range(127, 254)
_TRIPS_BYTES = check.LEVEL_COUNT * abi.WORD_BYTES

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


class _Word(IntEnum):
    """Of a tag's entry. The first three are its key."""

    READER = 0
    PROBLEM = 1
    HERE = 2
    START = 3
    STOP = 4
    TRIPS = 5
    END = TRIPS + check.LEVEL_COUNT


assert _SPOILED_TAGS.stop * _Word.END * abi.WORD_BYTES <= abi.SHADOW_PLANE - abi.SHADOW_TAGS


class Sighting(NamedTuple):
    """Undefined data at a place: a tag, or 0 for none, and the bytes or lanes that have it."""

    here: Val
    tag: Val
    start: Operand = 0
    stop: Operand = 0


def reader(cx: FunctionContext, op: Operation, tile: SSAValue) -> Val:
    """The place at which `op` reads `tile`."""
    name = name_of(tile)
    note = f"{op.name} read never-written bytes{f' of {name!r}' if name else ''} here"
    return findings.place(cx, name, op=op, note=note)


def _word(cx: FunctionContext, tag: Val, word: _Word) -> Val:
    table = abi.Core(cx.worker.ptr).state.checks.shadow.load().at(abi.SHADOW_TAGS)
    return table.at((tag.resize(64) * _Word.END + word) * abi.WORD_BYTES)


def _tag_for(cx: FunctionContext, tags: range, *key: Val) -> Val:
    """Finds or makes the entry with a key. The last entry serves all that there is no room for."""
    counter = cx.worker.checks.launch.undefined.at(int(tags is _SPOILED_TAGS))
    end = counter.load(i8).resize(64) + tags.start

    def differs(tag: Val) -> tuple[Val, list[Val]]:
        is_other = tag.ne(tag)
        for word, value in zip(_Word, key, strict=False):
            is_other |= _word(cx, tag, word).load().ne(value)
        return (tag < end) & is_other, [tag]

    (tag,) = cx.while_(differs, lambda tag: [tag + 1], [cx.constant(tags.start)])
    tag = tag.smin(tags[-1])
    counter.store((end.smax(tag + 1) - tags.start).resize(8))
    for word, value in zip(_Word, key, strict=False):
        _word(cx, tag, word).store(value)
    return tag.resize(8)


@support(*COLD)
def _read_tag(cx: FunctionContext, place: Val) -> Val:
    return _tag_for(cx, _READ_TAGS, place)


def as_read(cx: FunctionContext, tags: Val, place: Val) -> Val:
    """One tag or a vector of them, once the op at `place` has read their bytes."""
    is_new = tags.eq(NEVER_WRITTEN)
    has_new = cx.intrinsic("vector.reduce.or", [is_new], is_new.element) if tags.lanes else is_new
    (tag,) = cx.if_(has_new, lambda: [_read_tag(cx, place)], lambda: [cx.constant(0, i8)])
    return is_new.select(tags.like(tag), tags)


def is_spoiled(tag: Val) -> Val:
    return tag.compare("uge", _SPOILED_TAGS.start)


@support(*COLD)
def spoil(cx: FunctionContext, problem: Val, *sighting: Val) -> Val:
    """The tag for what is computed from a sighting. The first cause is the one that is kept."""
    here, tag, start, stop = sighting

    def make() -> list[Val]:
        spoiled = _tag_for(cx, _SPOILED_TAGS, _word(cx, tag, _Word.READER).load(), problem, here)
        _word(cx, spoiled, _Word.START).store(start)
        _word(cx, spoiled, _Word.STOP).store(stop)
        cx.copy(_word(cx, spoiled, _Word.TRIPS), cx.state.checks.trips.ptr, _TRIPS_BYTES)
        return [spoiled]

    return cx.if_(tag.eq(0) | is_spoiled(tag), lambda: [tag], make)[0]


def report(cx: FunctionContext, problem: Problem, sighting: Sighting) -> None:
    """Does nothing for tag 0. For a spoiled result it reports what spoiled it instead."""
    _report_tag(cx, *findings.numbered(cx, problem), *sighting)


@support(*COLD)
def _report_tag(cx: FunctionContext, room: Val, problem: Val, *sighting: Val) -> None:
    here, tag, start, stop = sighting

    def record(room: Operand, problem: Val, here: Val, *span: Val) -> None:
        first = _word(cx, tag, _Word.READER).load()
        findings.record(cx, room, problem, here, first.eq(here).select(0, first), *span)

    def record_cause() -> None:
        trips, saved = cx.state.checks.trips.ptr, cx.stack(_TRIPS_BYTES)
        cx.copy(saved, trips, _TRIPS_BYTES)
        cx.copy(trips, _word(cx, tag, _Word.TRIPS), _TRIPS_BYTES)
        words = (_Word.PROBLEM, _Word.HERE, _Word.START, _Word.STOP)
        record(abi.MAX_FINDINGS, *(_word(cx, tag, word).load() for word in words))
        cx.copy(trips, saved, _TRIPS_BYTES)

    def run() -> None:
        cx.if_(is_spoiled(tag), record_cause, lambda: record(room, problem, here, start, stop))

    cx.if_(tag.ne(0), run)
