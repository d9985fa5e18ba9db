"""Rectangles of bytes, and the run-time tests of whether two of them overlap."""

from typing import NamedTuple

from xdsl.dialects import arith

from pypto_mlir.lowering.abi.elision import StoredRect
from pypto_mlir.lowering.emit.builder import Operand, Val


class Rect(NamedTuple):
    """`lines` runs of `size` bytes, `step` apart, from an address in Vec memory or the host's."""

    start: Val
    step: Val
    lines: Val
    size: Val

    @staticmethod
    def run(start: Val, size: Operand) -> "Rect":
        """A single line."""
        return Rect(start, start.like(size), start.like(1), start.like(size))

    @staticmethod
    def load(stored: StoredRect) -> "Rect":
        return Rect(
            stored.start.load(), stored.step.load(), stored.lines.load(), stored.size.load()
        )

    def store(self, stored: StoredRect) -> None:
        stored.assign(**self._asdict())

    @property
    def end(self) -> Val:
        return self.start + (self.lines - 1) * self.step + self.size

    @property
    def is_gapless(self) -> Val:
        return self.lines.eq(1) | self.step.eq(self.size)

    def hull_overlaps(self, other: "Rect") -> Val:
        """Whether the two overlap if the gaps between their lines count too."""
        return (self.start < other.end) & (other.start < self.end)

    def may_overlap(self, other: "Rect") -> Val:
        """Whether the hulls overlap, unless the two lie side by side along the same rows."""
        cx = self.start.builder

        def interleaved() -> list[Val]:
            distance = other.start - self.start
            offset = distance.apply(arith.RemSIOp, self.step)
            offset = (offset < 0).select(offset + self.step, offset)
            return [(offset < self.size) | (offset + other.size > self.step)]

        overlaps = self.hull_overlaps(other)
        has_same_rows = self.step.eq(other.step) & (self.step > 0)
        return cx.if_(overlaps & has_same_rows, interleaved, lambda: [overlaps])[0]
