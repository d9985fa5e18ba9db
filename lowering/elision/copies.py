"""A copy between a tile and a tensor, as planned by a transfer or as deferred in the table."""

from xdsl.dialects import arith

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.elision import StoredCopy
from pypto_mlir.lowering.elision.rects import Rect
from pypto_mlir.lowering.emit.builder import Operand, Val


class Copy:
    """A copy between a tile and a tensor, in memory. One with no lines cannot be deferred."""

    def __init__(self, ptr: Val) -> None:
        self.ptr, self._stored = ptr, StoredCopy(ptr)

    @property
    def tile(self) -> Rect:
        return Rect.load(self._stored.tile)

    @property
    def tensor(self) -> Rect:
        stored = self._stored
        shape = stored.tile.lines.load(), stored.tile.size.load()
        return Rect(stored.tensor_start.load(), stored.tensor_step.load(), *shape)

    @property
    def buffer(self) -> Rect:
        start = self._stored.buffer_start.load()
        return Rect.run(start, self._stored.buffer_end.load() - start)

    @property
    def ahead(self) -> Val:
        return self._stored.ahead.load()

    def write(self, tile: Rect, tensor: Rect, buffer: Rect, ahead: Operand) -> None:
        tile.store(self._stored.tile)
        self._stored.assign(
            tile_end=tile.end,
            tensor_start=tensor.start,
            tensor_step=tensor.step,
            tensor_end=tensor.end,
            buffer_start=buffer.start,
            buffer_end=buffer.end,
            ahead=ahead,
        )

    def withdraw_unless(self, condition: Val) -> None:
        lines = self._stored.tile.lines
        lines.store(condition.select(lines.load(), 0))

    def set_to(self, other: "Copy") -> None:
        """Copies word by word: a wider load would stall on the stores that wrote them."""
        offsets = range(0, StoredCopy.SIZE, abi.WORD_BYTES)
        for offset, word in [(offset, other.ptr.at(offset).load()) for offset in offsets]:
            self.ptr.at(offset).store(word)

    def spilled(self) -> "Copy":
        """A copy to pass to a slow path, so that LLVM can keep this one in registers."""
        spill = Copy(self.ptr.builder.stack(StoredCopy.SIZE))
        spill.set_to(self)
        return spill

    def spans(self, address: Val) -> Val:
        """Whether an address in Vec memory lies in the hull of the tile."""
        return (self._stored.tile.start.load() <= address) & (
            address < self._stored.tile_end.load()
        )

    def hull_overlaps(self, rect: Rect, *, in_tensor: bool = False) -> Val:
        stored = self._stored
        start, end = (
            (stored.tensor_start, stored.tensor_end)
            if in_tensor
            else (stored.tile.start, stored.tile_end)
        )
        return (start.load() < rect.end) & (rect.start < end.load())

    def translate(self, rect: Rect) -> tuple[Val, Rect]:
        """Whether the tile holds all of a part of Vec memory, and where that is in the tensor."""
        tile, tensor, cx = self.tile, self.tensor, self.ptr.builder
        offset = rect.start - tile.start
        inside = (offset >= 0) & (rect.end <= tile.end)

        def by_lines() -> list[Val]:
            line = offset.apply(arith.DivUIOp, tile.step)
            column = offset - line * tile.step
            fits = (column + rect.size <= tile.size) & (rect.lines.eq(1) | rect.step.eq(tile.step))
            step = rect.lines.eq(1).select(rect.step, tensor.step)
            return [fits, line * tensor.step + column, step]

        is_run = tile.is_gapless & tensor.is_gapless
        fits, distance, step = cx.if_(
            inside & ~is_run, by_lines, lambda: [inside, offset, rect.step]
        )
        return fits, rect._replace(start=tensor.start + distance, step=step)
