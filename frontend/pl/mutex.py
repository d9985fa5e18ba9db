"""`mutex_ids="auto"`: the compiler chooses an id for each slot once it has seen every tile."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl, syntax
from pypto_mlir.dialects.locations import position_of
from pypto_mlir.errors import InvalidArgument, InvalidTile

_WANTS_IDS = "pypto.wants_ids"
"""The attribute that marks a group until `assign_ids` runs. None is left in the finished IR."""

_Span = tuple[str, int, int]
"""A memory space, a first byte and an end."""


@dataclass
class _Buffer:
    """The state shared by all tiles that cover exactly the same bytes."""

    maker: Operation
    automatic: Operation | None = None
    ids: set[int] = field(default_factory=set)


def check_request(mutex_ids: str, depth: int | None) -> None:
    if mutex_ids != "auto":
        raise InvalidArgument(f"mutex_ids is a list of ids or 'auto', not {mutex_ids!r}")
    if depth is None:
        raise InvalidArgument("mutex_ids='auto' needs a depth, to tell how many slots there are")


def request_ids(group: SSAValue) -> None:
    assert isinstance(group.owner, Operation)
    group.owner.attributes[_WANTS_IDS] = UnitAttr()


def assign_ids(kernel: pl.KernelOp) -> None:
    """Chooses the automatic mutex ids, for each section apart, since every core has its own."""
    for section in kernel.body.block.ops:
        makers = [op for op in section.walk() if isinstance(op, pl.MakeTileOp | pl.MakeTileGroupOp)]
        groups = [op for op in makers if _WANTS_IDS in op.attributes]
        if not groups:
            continue
        if not kernel.auto_mutex:
            raise InvalidArgument(
                "mutex_ids='auto' needs @pl.jit(auto_mutex=True); turn that on, or list the ids",
                position_of(groups[0]),
            )
        buffers = _buffers(makers)
        _refuse_partial_overlaps(buffers)
        chosen = _choose(buffers)
        for group in groups:
            del group.attributes[_WANTS_IDS]
            group.properties["mutex_ids"] = syntax.integers([[chosen[s]] for s in _spans(group)])


def _spans(op: pl.MakeTileOp | pl.MakeTileGroupOp) -> Iterator[_Span]:
    spec = pl.tile_type_of(op.result).data
    for address in [op.addr] if isinstance(op, pl.MakeTileOp) else op.addrs:
        yield spec.target_memory.name, address.data, address.data + spec.footprint


def _describe(span: _Span) -> str:
    return "{} bytes [{:#x}, {:#x})".format(*span)


def _buffers(makers: list[pl.MakeTileOp | pl.MakeTileGroupOp]) -> dict[_Span, _Buffer]:
    buffers: dict[_Span, _Buffer] = {}
    for op in makers:
        written = op.mutex_ids if isinstance(op, pl.MakeTileGroupOp) else None
        for slot, span in enumerate(_spans(op)):
            buffer = buffers.setdefault(span, _Buffer(op))
            if _WANTS_IDS in op.attributes:
                buffer.automatic = buffer.automatic or op
            elif written:
                buffer.ids.update(id_.data for id_ in written.data[slot])
    return buffers


def _refuse_partial_overlaps(buffers: dict[_Span, _Buffer]) -> None:
    furthest: dict[str, dict[bool, _Span]] = defaultdict(dict)
    """The span so far that ends last in each space: of the automatic ones, and of the others."""
    for span in sorted(buffers):
        space, start, end = span
        is_automatic = buffers[span].automatic is not None
        for was_automatic, earlier in furthest[space].items():
            if start < earlier[2] and (is_automatic or was_automatic):
                slot, other = (span, earlier) if is_automatic else (earlier, span)
                there = position_of(buffers[other].maker)
                raise InvalidTile(
                    f"the mutex_ids='auto' slot on {_describe(slot)} partially overlaps a tile on "
                    f"{_describe(other)}; make them coincide, move them apart, or list the ids",
                    position_of(buffers[slot].automatic),
                    [there.describe("note", "that tile is made here")] if there else [],
                )
        if end > furthest[space].setdefault(is_automatic, span)[2]:
            furthest[space][is_automatic] = span


def _choose(buffers: dict[_Span, _Buffer]) -> dict[_Span, int]:
    # When the unused ids run out they are shared, which orders more than is needed but is safe.
    taken = {id_ for buffer in buffers.values() for id_ in buffer.ids}
    fresh = cycle(sorted(range(pl.MUTEX_COUNT), key=lambda id_: id_ in taken))
    chosen: dict[_Span, int] = {}
    for span, buffer in buffers.items():
        if buffer.automatic is None:
            continue
        if len(buffer.ids) > 1:
            raise InvalidArgument(
                f"the mutex_ids='auto' slot on {_describe(span)} takes the id of the tiles on the "
                f"same bytes, but they have several, {sorted(buffer.ids)}; list its ids instead",
                position_of(buffer.automatic),
            )
        chosen[span] = min(buffer.ids) if buffer.ids else next(fresh)
    return chosen
