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

    def holds(self, other: "Rect") -> Val:
        """Whether every byte of `other` is in this one. It may miss that if their steps differ."""
        cx = self.start.builder
        is_within = (self.start <= other.start) & (other.end <= self.end)

        def by_lines() -> list[Val]:
            column = (other.start - self.start).apply(arith.RemUIOp, self.step)
            has_same_rows = other.lines.eq(1) | other.step.eq(self.step)
            return [has_same_rows & (column + other.size <= self.size)]

        has_gaps = ~self.is_gapless & (self.step > 0)
        return cx.if_(is_within & has_gaps, by_lines, lambda: [is_within])[0]

    def is_corner_of(self, other: "Rect") -> Val:
        """Whether they start together, and each line of one meets only that line of the other."""
        is_clear = (self.lines.eq(1) | (other.size <= self.step)) & (
            other.lines.eq(1) | (self.size <= other.step)
        )
        has_same_rows = self.step.eq(other.step) | self.lines.eq(1) | other.lines.eq(1)
        return self.start.eq(other.start) & has_same_rows & is_clear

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
