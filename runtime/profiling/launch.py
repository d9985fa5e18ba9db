"""The profile of one launch."""

from dataclasses import dataclass
from typing import Any

from pypto_mlir.runtime.profiling.comparison import Comparison, compare
from pypto_mlir.runtime.profiling.results import Advice, Counts, Estimate, Excerpt, Line, Timeline
from pypto_mlir.runtime.profiling.text import launch_text


@dataclass(frozen=True, eq=False, repr=False)
class Launch:
    """Launches that did just the same share one."""

    name: str
    blocks: int
    line: Line
    counts: Counts
    estimate: Estimate
    advice: tuple[Advice, ...]
    timeline: Timeline
    source: tuple[Excerpt, ...]

    @property
    def estimated_us(self) -> float:
        """The time on the card, by the model. It leaves out what `estimate.untimed` names."""
        return self.estimate.microseconds

    def compare(self, other: "Launch") -> Comparison:
        """Which of the two is faster and why, or that the model cannot tell."""
        return compare([self], launches_of(other))

    def __str__(self) -> str:
        return launch_text(self)

    def _repr_html_(self) -> str:
        from pypto_mlir.runtime.profiling.page import notebook_html

        return notebook_html([self])

    def __repr__(self) -> str:
        return f"<Launch of {self.name}[{self.blocks}], estimated at {self.estimated_us:.2f} us>"


def launches_of(other: Any) -> list[Launch]:
    """Those of what a profile or a launch is compared with."""
    launches = [other] if isinstance(other, Launch) else getattr(other, "launches", None)
    if launches is None:
        raise TypeError(f"compare takes a profile or a launch, not {type(other).__name__}")
    return launches
