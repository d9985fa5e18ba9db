"""Reporting a finding. It never ends the launch.

    _NEGATIVE = Problem("integer-trap", "{here.op} shifts {span} by {0}", "clamp it", unit="lane")

    cx.if_(count < 0, lambda: report(cx, _NEGATIVE, span=(lane, lane + 1), values=[count]))

A `@support` function has no current op: its caller passes it a `place`.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.base import ancestors
from pypto_mlir.dialects.placement import Core
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import VALUE_COUNT, Field, Place, Problem
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.passes.analysis.names import name_of

_RECORD_BYTES = Field.END * abi.WORD_BYTES
assert _RECORD_BYTES <= abi.FINDING_BYTES


def place(
    cx: FunctionContext,
    tile: SSAValue | str = "",
    *,
    op: Operation | None = None,
    name: str | None = None,
    pipe: pl.PipeType | None = None,
    note: str = "",
) -> Val:
    """The number, never 0, of `op` or the current op. `name` and `pipe` default to the op's own."""
    op = op or cx.op
    assert op is not None
    if pipe is None and isinstance(op, pl.PipedOp):
        pipe = op.runs_on
    elif pipe is None:
        pipe = pl.PipeType.V if _is_in_vector_function(op) else pl.PipeType.S
    fields = Place(
        name or op.name,
        pipe.name,
        tile if isinstance(tile, str) else name_of(tile),
        note,
        cx.core_kind is Core.CUBE,
    )
    return cx.site(fields, op)


def _is_in_vector_function(op: Operation) -> bool:
    return any(isinstance(outer, pl.VectorFunctionOp) for outer in ancestors(op))


def report(
    cx: FunctionContext,
    problem: Problem,
    *,
    here: Val | None = None,
    other: Operand = 0,
    span: tuple[Operand, Operand] = (0, 0),
    values: Sequence[Operand] = (),
) -> None:
    """Records a finding, or counts it if the same problem has been seen at the same two places.

    `span` is a half-open range of bytes or lanes. It and `values` are `i64`.
    """
    record(cx, *numbered(cx, problem), place(cx) if here is None else here, other, *span, *values)


def numbered(cx: FunctionContext, problem: Problem) -> tuple[int, Val]:
    """How much of the table a problem may use, and its number."""
    # Warnings get only half of the table, so that they cannot crowd out an error.
    room = abi.MAX_FINDINGS // (1 if problem.severity == "error" else 2)
    return room, cx.constant(cx.module.site_number(abi.Site(problem, None)))


def record(cx: FunctionContext, room: Operand, *words: Operand) -> None:
    """`report` for a problem that is `numbered`: that, two places, the span and any values."""
    _record(cx, room, *words, *[0] * (VALUE_COUNT + 5 - len(words)))


@support(*COLD)
def _record(cx: FunctionContext, room: Val, *words: Val) -> None:
    key, details = words[: Field.COUNT], words[Field.COUNT :]
    counter = cx.worker.checks.finding_count
    count, table = counter.load(), cx.worker.ptr.at(abi.FINDINGS_OFFSET)

    def field(index: Val, word: int) -> Val:
        return table.at(index * abi.FINDING_BYTES + word * abi.WORD_BYTES)

    def differs(index: Val) -> tuple[Val, list[Val]]:
        problem, here, other = (field(index, word).load().ne(v) for word, v in enumerate(key))
        return (index < count) & (problem | here | other), [index]

    (index,) = cx.while_(differs, lambda index: [index + 1], [cx.constant(0)])

    def repeat() -> None:
        field(index, Field.COUNT).store(field(index, Field.COUNT).load() + 1)

    def append() -> None:
        for word, value in enumerate([*key, 1, cx.header.block_idx.load(), *details]):
            field(index, word).store(value)
        trips = cx.state.checks.trips.ptr
        cx.copy(field(index, Field.TRIPS), trips, check.LEVEL_COUNT * abi.WORD_BYTES)
        counter.store(count + 1)

    cx.if_(index < count, repeat, lambda: cx.if_(count < room, append))
