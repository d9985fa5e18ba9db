"""`mutex_ids="auto"`: the compiler chooses the ids of each slot once it has seen every tile."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, syntax
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import InvalidArgument, InvalidTile, MutexMismatch
from pypto_mlir.frontend.emission import Iteration

_WANTS_IDS = "pypto.wants_ids"
"""The attribute that marks a group until `assign_ids` runs. None is left in the finished IR."""

_FIRST_TO_COMPARE_IDS = "2026.12"
"""From this release on, the vendor's compiler warns of overlapping tiles that share no id.

Such tiles are often ordered by other means, so with no pin that is left to the race detector.
"""


class _Span(NamedTuple):
    space: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.space} bytes [{self.start:#x}, {self.end:#x})"


@dataclass(eq=False)
class _Buffer:
    """The state shared by all tiles that cover exactly the same bytes."""

    span: _Span
    maker: Operation
    automatic: Operation | None = None
    written: dict[frozenset[int], Operation] = field(default_factory=dict)
    """The ids of each slot here that lists its own, and the group that it is in."""
    inside: list["_Buffer"] = field(default_factory=list)
    around: list["_Buffer"] = field(default_factory=list)
    chosen: set[int] = field(default_factory=set)

    @property
    def ids(self) -> set[int]:
        """All the hand-written ids."""
        return set[int]().union(*self.written)


def check_request(mutex_ids: str, depth: int | None) -> None:
    if mutex_ids != "auto":
        raise InvalidArgument(f"mutex_ids is a list of ids or 'auto', not {mutex_ids!r}")
    if depth is None:
        raise InvalidArgument("mutex_ids='auto' needs a depth, to tell how many slots there are")


def request_ids(group: SSAValue) -> None:
    assert isinstance(group.owner, Operation)
    group.owner.attributes[_WANTS_IDS] = UnitAttr()


def assign_ids(kernel: pl.KernelOp, iteration: Iteration) -> None:
    """Chooses the automatic mutex ids, for each section apart, since every core has its own."""
    warns = bool(kernel.auto_mutex) and (iteration.release or "") >= _FIRST_TO_COMPARE_IDS
    for section in kernel.body.block.ops:
        makers = [
            op for op in ops_in(section) if isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp)
        ]
        groups = [op for op in makers if _WANTS_IDS in op.attributes]
        if groups and not kernel.auto_mutex:
            raise InvalidArgument(
                "mutex_ids='auto' needs @pl.jit(auto_mutex=True); turn that on, or list the ids",
                position_of(groups[0]),
            )
        buffers = _buffers(makers) if groups or warns else {}
        for first, second in _overlaps(buffers.values()):
            _nest(first, second)
            if warns:
                _warn_of_mismatch(iteration, first, second)
        _choose(list(buffers.values()))
        for group in groups:
            del group.attributes[_WANTS_IDS]
            ids = [sorted(buffers[span].chosen) for span in _spans(group)]
            group.properties["mutex_ids"] = syntax.integers(ids)


def _spans(op: pl.MakeTileOp | pl.MakeTileGroupOp) -> Iterator[_Span]:
    spec = pl.tile_type_of(op.result).data
    for address in op.addresses:
        yield _Span(spec.target_memory.name, address, address + spec.footprint)


def _buffers(makers: list[pl.MakeTileOp | pl.MakeTileGroupOp]) -> dict[_Span, _Buffer]:
    buffers: dict[_Span, _Buffer] = {}
    for op in makers:
        written = op.mutex_ids if isinstance(op, pl.MakeTileGroupOp) else None
        for slot, span in enumerate(_spans(op)):
            buffer = buffers.setdefault(span, _Buffer(span, op))
            if _WANTS_IDS in op.attributes:
                buffer.automatic = buffer.automatic or op
            elif written:
                buffer.written.setdefault(frozenset(id_.data for id_ in written.data[slot]), op)
    return buffers


def _overlaps(buffers: Iterable[_Buffer]) -> Iterator[tuple[_Buffer, _Buffer]]:
    """Each pair that shares a byte, each buffer with itself too. A container comes first."""
    open_: list[_Buffer] = []
    for buffer in sorted(buffers, key=lambda b: (b.span.space, b.span.start, -b.span.end)):
        space, start, _ = buffer.span
        open_ = [b for b in open_ if b.span.space == space and b.span.end > start] + [buffer]
        yield from ((earlier, buffer) for earlier in open_)


def _note(maker: Operation) -> list[str]:
    there = position_of(maker)
    return [there.describe("note", "that tile is made here")] if there else []


def _nest(first: _Buffer, second: _Buffer) -> None:
    if first is second or not (first.automatic or second.automatic):
        return
    if second.span.end > first.span.end:
        slot, other = (second, first) if second.automatic else (first, second)
        raise InvalidTile(
            f"the mutex_ids='auto' slot on {slot.span} partially overlaps a tile on {other.span}; "
            "put one wholly inside the other, move them apart, or list the ids",
            position_of(slot.automatic),
            _note(other.maker),
        )
    first.inside.append(second)
    second.around.append(first)


def _warn_of_mismatch(iteration: Iteration, first: _Buffer, second: _Buffer) -> None:
    for (ids, maker), (later_ids, later) in product(first.written.items(), second.written.items()):
        # The slots of one group are meant to have different ids, wherever they lie.
        if maker is not later and not ids & later_ids:
            warning = MutexMismatch(
                f"the slot on {second.span} has mutex ids {sorted(later_ids)}, and overlaps one on "
                f"{first.span} with {sorted(ids)}; auto_mutex orders them only if they share an id",
                position_of(later),
                _note(maker),
            )
            iteration.warnings.setdefault(frozenset(map(position_of, (maker, later))), warning)


def _choose(buffers: list[_Buffer]) -> None:
    """Gives each automatic buffer the ids of all that lies inside it, or else one of its own."""
    uses = Counter(id_ for buffer in buffers for id_ in buffer.ids)
    automatic = [buffer for buffer in buffers if buffer.automatic]
    innermost = [b for b in automatic if not any(i.automatic or i.written for i in b.inside)]
    for buffer in innermost:
        if len(buffer.ids) > 1:
            raise InvalidArgument(
                f"the mutex_ids='auto' slot on {buffer.span} takes the id of the tiles on the same "
                f"bytes, but they have several, {sorted(buffer.ids)}; list its ids instead",
                position_of(buffer.automatic),
            )
        allowed = set(range(pl.MUTEX_COUNT))
        for outer in buffer.around:
            for ids in outer.written:
                allowed = allowed & ids or allowed
        # When the unused ids run out they are shared, which orders more than is needed but is safe.
        buffer.chosen = buffer.ids or {min(sorted(allowed), key=uses.__getitem__)}
        uses.update(buffer.chosen - buffer.ids)
    for buffer in automatic:
        buffer.chosen = buffer.chosen.union(buffer.ids, *(i.chosen | i.ids for i in buffer.inside))
        _check_covered(buffer)


def _check_covered(buffer: _Buffer) -> None:
    for outer in (buffer, *buffer.around) if buffer.inside else buffer.around:
        for ids, maker in outer.written.items():
            if not buffer.chosen <= ids:
                raise InvalidArgument(
                    f"the mutex_ids='auto' slot on {buffer.span} needs ids "
                    f"{sorted(buffer.chosen)}, but the tile around it, on {outer.span}, has only "
                    f"{sorted(ids)}; a tile's ids must include those of every tile inside it",
                    position_of(buffer.automatic),
                    _note(maker),
                )
