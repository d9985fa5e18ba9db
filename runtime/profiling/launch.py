"""The profile of one launch."""

from dataclasses import dataclass

from pypto_mlir.runtime.profiling.results import Advice, Counts, Estimate, Excerpt, Line, Timeline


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

    def __repr__(self) -> str:
        return f"<Launch of {self.name}[{self.blocks}], estimated at {self.estimated_us:.2f} us>"
