"""Watchpoints that tell a polling loop's own counters from writes that may end some wait.

A tally is an update of an element that gives its thread nothing: an atomic whose result is dropped,
or `t[i] += v`. If a loop that polls has one, every other read by a function that polls keeps the
hull of its addresses, and a tally is progress only inside one of those.
"""

from typing import TypeGuard, cast

from xdsl.dialects import vector
from xdsl.dialects.builtin import i32, i64
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.base import program_uses
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.builder import Val, address_of
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.simt.context import WarpContext
from pypto_mlir.lowering.simt.observer import WarpAccess
from pypto_mlir.lowering.simt.scheduler import Turns
from pypto_mlir.lowering.simt.values import as_vector, ballot, in_mask
from pypto_mlir.passes.analysis.equality import are_equal


class _Roles:
    """The tallies of a module, and the number of the watch of each other read."""

    def __init__(self) -> None:
        self.tallies: set[Operation] = set()
        self.watches: dict[Operation, int] = {}
        self.is_filled = False

    def fill(self, module: Operation) -> None:
        functions = [f for f in ops_of_type(module, simt.FuncOp) if ops_of_type(f, simt.PollOp)]
        ops = (op for function in functions for op in ops_in(function))
        reads = list[Operation]()
        for op in ops:
            if isinstance(op, simt.AtomicOp) and not program_uses(op.result):
                self.tallies.update([op] if op.polled else [])
            elif isinstance(op, simt.LoadOp) and (store := _store_back(op)):
                self.tallies.add(store)
            elif isinstance(op, simt.LoadOp | simt.AtomicOp):
                reads.append(op)
        if self.tallies:
            self.watches = {op: k % abi.Worker.watches.length for k, op in enumerate(reads)}
        self.is_filled = True


def _is_arithmetic(op: object) -> TypeGuard[Operation]:
    is_arith = isinstance(op, Operation) and op.dialect_name() == "arith"
    return is_arith or isinstance(op, pl.ConvertOp | simt.RampOp | vector.BroadcastOp)


def _only_user(value: SSAValue) -> Operation | None:
    uses = program_uses(value)
    return uses[0].operation if len(uses) == 1 else None


def _store_back(load: simt.LoadOp) -> simt.StoreOp | None:
    """The polled store to the load's own element, if the value goes there and nowhere else."""
    user = _only_user(load.result)
    while _is_arithmetic(user):
        user = _only_user(user.results[0]) if len(user.results) == 1 else None
    if isinstance(user, simt.StoreOp) and user.polled and user.parent is load.parent:
        is_same_place = all(map(are_equal, user.indices, load.indices))
        return user if user.container is load.container and is_same_place else None
    return None


def _roles(cx: WarpContext) -> _Roles:
    if not (roles := cx.module.extension(_Roles)).is_filled:
        roles.fill(cast(Operation, cx.function.parent_op()))
    return roles


def _bytes_of(access: WarpAccess) -> tuple[Val, Val]:
    size = access.op.container_type.dtype.size
    starts = as_vector(access.offsets) * size + address_of(access.base)
    return starts, starts + size


def note_read(cx: WarpContext, access: WarpAccess) -> None:
    """Widens the access's watch, if it has one. That is progress, as a tally may now count."""
    if (number := _roles(cx).watches.get(access.op)) is not None:
        has_grown = _widen(cx, cx.worker.watches[number].ptr, access.active, *_bytes_of(access))
        cx.extensions[Turns].note_progress(has_grown)


@support("noinline", shared=True)
def _widen(cx: FunctionContext, pointer: Val, active: Val, starts: Val, ends: Val) -> Val:
    watch, growth = abi.Watch(pointer), cx.constant(0)
    for field, bounds in ((watch.not_start, starts ^ -1), (watch.end, ends)):
        furthest = cx.intrinsic("vector.reduce.umax", [in_mask(active).select(bounds, 0)], i64)
        old = field.load()
        field.store(new := old.intrinsic("umax", furthest))
        growth |= old ^ new
    return growth.ne(0)


def note_write(cx: WarpContext, access: WarpAccess, changed: Val) -> None:
    """Counts it as progress that the lanes of the mask `changed` have changed their elements."""
    if access.op in _roles(cx).tallies:
        changed &= _watched_lanes(cx, *_bytes_of(access))
    cx.extensions[Turns].note_progress(changed.ne(0))


@support("noinline", shared=True)
def _watched_lanes(cx: FunctionContext, starts: Val, ends: Val) -> Val:
    def add(number: Val, lanes: Val) -> list[Val]:
        watch = cx.worker.watches[number]
        is_above = ends.compare("ugt", watch.not_start.load() ^ -1)
        return [lanes | ballot(is_above & starts.compare("ult", watch.end.load()))]

    return cx.for_(0, abi.Worker.watches.length, 1, add, [cx.constant(0, i32)], plain=True)[0]
