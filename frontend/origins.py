"""Value numbering of pointers and registers, for state that goes with the value.

SSA values cannot say: `t + n` written twice is one pointer but two ops, and so are two reads of a
variable's cell.
"""

from collections.abc import Hashable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.base import constant_int
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.values import Handle, Pointer
from pypto_mlir.frontend.variables import Assignment, Reaching, Reads, assignments


class Origin(NamedTuple):
    """The identity of a pointer or register, and where it is redefined."""

    key: Hashable
    """The value number, which is equal for values that count as the same."""
    redefinitions: tuple[Reaching | Operation, ...] = ()
    """The assignments and ops that make the value a new one whenever they run."""


class _Offsets(dict[SSAValue, Origin]):
    """The origins of the pointers written `t + n`."""


def note_offset(pointer: Pointer, spelling: Hashable, variables: tuple[Reaching, ...]) -> None:
    """Records how the `n` of `t + n` was written, and the variables in it."""
    op = pointer.ssa.owner
    assert isinstance(op, vf.OffsetOp)
    base, constant = origin_of(op.base), constant_int(op.offset)
    key = base.key, (spelling, variables) if constant is None else constant
    emitter().local(_Offsets)[pointer.ssa] = Origin(key, (*base.redefinitions, *variables))


def origin_of(value: SSAValue) -> Origin:
    if origin := emitter().local(_Offsets).get(value):
        return origin
    if read := emitter().local(Reads).get(value):
        reaching, _ = read
        if isinstance(reaching, Assignment) and isinstance(reaching.value, Handle):
            return origin_of(reaching.value.ssa)
        return Origin(read, (reaching,))
    return Origin(value, (value.owner,) if isinstance(value.owner, Operation) else ())


def redefinition_points(origin: Origin) -> list[Operation]:
    """The ops after which the value is a new one. Complete only once every loop is closed."""
    points: list[Operation] = []
    for redefinition in origin.redefinitions:
        is_op = isinstance(redefinition, Operation)
        points += [redefinition] if is_op else [found.marker for found in assignments(redefinition)]
    return points


def definitions(value: SSAValue) -> set[SSAValue]:
    """The values that may have reached `value` through variables, and itself."""
    found, pending = {value}, [value]
    while pending:
        if read := emitter().local(Reads).get(pending.pop()):
            held = (assignment.value for assignment in assignments(read[0]))
            fresh = {handle.ssa for handle in held if isinstance(handle, Handle)} - found
            found |= fresh
            pending += fresh
    return found
