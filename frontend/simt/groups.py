"""Cooperative groups: sets of threads whose members are fixed when the group is made."""

import inspect
from dataclasses import dataclass
from typing import Any

from xdsl.dialects.builtin import i32
from xdsl.ir import SSAValue

from pypto_mlir.dialects import simt
from pypto_mlir.dialects.dtypes import X32, X64, DataType
from pypto_mlir.errors import InvalidOperation, OutOfRange
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.calls import Method
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import call_form
from pypto_mlir.frontend.simt import math, positions, warp
from pypto_mlir.frontend.simt.launches import GridLaunched
from pypto_mlir.frontend.simt.operands import operand, simt_operation
from pypto_mlir.frontend.values import (
    Constant,
    Number,
    Record,
    Scalar,
    get_attribute,
    no_attribute,
    to_host,
)

__all__ = [
    "binary_partition",
    "coalesced_threads",
    "this_grid",
    "this_thread_block",
    "tiled_partition",
]

_U32, _U64 = DataType.UINT32, DataType.UINT64
_Shuffle = simt.ShuffleKind


def _compute(symbol: str, lhs: Any, rhs: Any, dtype: DataType = _U32) -> Any:
    return scalars.binary(symbol, scalars.convert(lhs, dtype), scalars.convert(rhs, dtype))


def _volume(sizes: tuple[Any, ...]) -> Scalar:
    x, y, z = sizes
    return _compute("*", _compute("*", x, y), z)


def _popcount(mask: Scalar) -> Scalar:
    return Scalar(math.popcount(mask).ssa, _U32)


def _truth(name: str, predicate: Number) -> SSAValue:
    checked = operand(name, (DataType.BOOL, *X32, *X64), predicate=predicate)
    return scalars.materialize(checked, DataType.BOOL)


class Group(Record):
    """A group's public methods are those of the language, which takes arguments by position."""


@get_attribute.register
def _method(group: Group, name: str) -> Method:
    methods = inspect.getmembers(type(group), inspect.isfunction)
    if name not in (known := [key for key, _ in methods if key[0] != "_"]):
        raise no_attribute(group, name, known)
    return Method(call_form(f"{group.NOUN}'s {name}")(getattr(group, name)))


@dataclass(frozen=True)
class Block(Group):
    NOUN = "a thread block"

    def sync(self) -> None:
        emitter().op(simt.BarrierOp, scope=simt.Scope.BLOCK)

    def thread_rank(self) -> Scalar:
        return positions.linear_thread_idx()

    def size(self) -> Scalar:
        return _volume(positions.block_dim())

    def thread_index(self) -> tuple[Any, ...]:
        return positions.thread_idx()

    def group_index(self) -> tuple[Any, ...]:
        return positions.block_idx()

    def group_dim(self) -> tuple[Any, ...]:
        return positions.block_dim()


@dataclass(frozen=True)
class Grid(Group):
    NOUN = "a grid"

    def sync(self) -> None:
        emitter().op(simt.BarrierOp, scope=simt.Scope.GRID)

    def thread_rank(self) -> Scalar:
        first = _compute("*", self.block_rank(), Block().size(), _U64)
        return _compute("+", first, Block().thread_rank(), _U64)

    def size(self) -> Scalar:
        return _compute("*", self.num_blocks(), Block().size(), _U64)

    def block_index(self) -> tuple[Any, ...]:
        return positions.block_idx()

    def group_dim(self) -> tuple[Any, ...]:
        return positions.grid_dim()

    def block_rank(self) -> Number:
        (x, y, z), (columns, rows, _) = positions.block_idx(), positions.grid_dim()
        row = _compute("+", y, _compute("*", rows, z))
        return scalars.convert(_compute("+", x, _compute("*", columns, row)), _U64)

    def num_blocks(self) -> Number:
        return scalars.convert(_volume(positions.grid_dim()), _U64)

    def is_valid(self) -> bool:
        return True


@dataclass(frozen=True)
class LaneGroup(Group):
    """A group inside a warp."""

    members: Scalar
    """A bit for the lane of each member."""
    count: Scalar | Constant

    def sync(self) -> None:
        emitter().op(simt.GroupSyncOp, self.members.ssa)

    def size(self) -> Scalar | Constant:
        return self.count

    def thread_rank(self) -> Scalar:
        return _popcount(_compute("&", self.members, warp.lanemask_lt()))

    def ballot(self, predicate: Number, /) -> Scalar:
        return self._ballot("ballot", predicate)

    def any(self, predicate: Number, /) -> Scalar:
        return warp.flag("ne", self._ballot("any", predicate), 0)

    def all(self, predicate: Number, /) -> Scalar:
        return warp.flag("eq", _popcount(self._ballot("all", predicate)), self.count)

    def shfl(self, value: Number, rank: Number, /) -> Scalar:
        if scalars.dtype_of(rank) is _U64:
            rank = _compute("%", rank, self.count, _U64)  # As an `i64` it might turn negative.
        return self._shuffle(_Shuffle.INDEX, value, rank)

    def shfl_up(self, value: Number, delta: Number, /) -> Scalar:
        return self._shuffle(_Shuffle.UP, value, delta)

    def shfl_down(self, value: Number, delta: Number, /) -> Scalar:
        return self._shuffle(_Shuffle.DOWN, value, delta)

    def _ballot(self, name: str, predicate: Number) -> Scalar:
        holds = _truth(f"{self.NOUN}'s {name}", predicate)
        return Scalar(emitter().value(simt.GroupBallotOp, self.members.ssa, holds, to=i32), _U32)

    def _shuffle(self, kind: _Shuffle, value: Number, control: Number) -> Scalar:
        name = f"{self.NOUN}'s shfl{kind.suffix}"
        own = operand(name, simt.SHUFFLED, value=value)
        if scalars.dtype_of(control) is _U64:
            control = scalars.binary("min", control, DataType.INT64.limits[1])
        operands = (
            self.members.ssa,
            own.ssa,
            scalars.index(control, f"the second operand of {name}"),
        )
        result = emitter().value(simt.GroupShuffleOp, *operands, kind=kind, to=own.ssa.type)
        return Scalar(result, own.dtype)

    def _existing(self) -> Scalar | Constant:
        """The number of members that have a thread."""
        return self.count


@dataclass(frozen=True)
class Segment(LaneGroup):
    NOUN = "a tiled partition"

    parent_rank: Scalar
    parent_size: Scalar | Constant

    def thread_rank(self) -> Scalar:
        return _compute("&", positions.linear_thread_idx(), _compute("-", self.count, 1))

    def meta_group_rank(self) -> Scalar:
        return _compute("//", self.parent_rank, self.count)

    def meta_group_size(self) -> Scalar | Constant:
        return _compute("//", self.parent_size, self.count)

    def shfl_xor(self, value: Number, mask: Number, /) -> Scalar:
        return self._shuffle(_Shuffle.XOR, value, mask)

    def _existing(self) -> Scalar | Constant:
        first = _compute("-", positions.linear_thread_idx(), self.thread_rank())
        return _compute("min", self.count, _compute("-", Block().size(), first))


@dataclass(frozen=True)
class Subset(LaneGroup):
    NOUN = "a coalesced group"

    half: Scalar | Constant
    halves: Scalar | Constant
    """2 if the group is one side of a split, and then `half` says which. Else they are 1 and 0."""

    def meta_group_rank(self) -> Scalar | Constant:
        return self.half

    def meta_group_size(self) -> Scalar | Constant:
        return self.halves


@simt_operation()
def this_thread_block() -> Block:
    """The group of the block's threads.

    Its methods are `sync`, `thread_rank`, `size`, `thread_index`, `group_index` and `group_dim`.
    """
    return Block()


@simt_operation()
def this_grid() -> Grid:
    """The group of all threads of a whole-kernel launch. Its `sync` takes at most 64 blocks.

    It also has `thread_rank`, `size`, `block_index`, `group_dim`, `block_rank`, `num_blocks` and
    `is_valid`.
    """
    if not emitter().local(GridLaunched).is_set:
        raise InvalidOperation(
            'pl.simt.this_grid works only in a kernel under @pl.jit(mode="simt"); the blocks of '
            "an entry meet at a pl.system.sync_all between two launches"
        )
    return Grid()


@simt_operation()
def tiled_partition(parent: Block | Segment, size: Number) -> Segment:
    """The group of the aligned run of `size` threads around the caller: 1, 2, 4, 8, 16 or 32.

    Its methods are `sync`, `thread_rank`, `size`, `meta_group_rank`, `meta_group_size`, `any`,
    `all`, `ballot`, `shfl`, `shfl_up`, `shfl_down` and `shfl_xor`.
    """
    wanted, limit = scalars.index(size, "the size of a tiled partition"), parent.size()
    parent_size = scalars.materialize(limit, _U32)
    members = Scalar(emitter().value(simt.SegmentOp, wanted, parent_size, to=i32), _U32)
    if isinstance(size, Scalar):
        return Segment(members, _popcount(members), parent.thread_rank(), limit)
    if isinstance(limit, Constant) and to_host(size) > limit.value:
        raise OutOfRange(
            f"a tiled partition of {to_host(size)} threads does not fit in its parent of "
            f"{limit.value}; partition the block instead"
        )
    return Segment(members, scalars.convert(size, _U32), parent.thread_rank(), limit)


@simt_operation()
def coalesced_threads() -> Subset:
    """The group of the warp's active lanes. It has a tiled partition's methods but `shfl_xor`."""
    members = warp.warp_active_mask()
    return Subset(members, _popcount(members), Constant(0, _U32), Constant(1, _U32))


@simt_operation()
def binary_partition(parent: Segment | Subset, predicate: Number) -> Subset:
    """The group of the members of `parent` whose `predicate` has the truth of the caller's."""
    holds = _truth("binary_partition", predicate)
    members = Scalar(emitter().value(simt.PartitionOp, parent.members.ssa, holds, to=i32), _U32)
    count = _popcount(members)
    is_split = warp.flag("ne", count, parent._existing())
    half = _compute("&", is_split, Scalar(holds, DataType.BOOL))
    return Subset(members, count, half, _compute("+", is_split, 1))
