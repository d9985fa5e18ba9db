"""Comparing two profiles: which is faster, and why."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from pypto_mlir.runtime.profiling.estimating import OVERHEAD
from pypto_mlir.runtime.profiling.units import duration, percent

if TYPE_CHECKING:
    from pypto_mlir.runtime.profiling.launch import Launch

TIE = 0.10
"""The share of the longer time below which the model cannot tell two apart."""
_MOST_CAUSES, _LEAST_CAUSE = 3, 0.1


@dataclass(frozen=True)
class Comparison:
    first_us: float
    second_us: float
    faster: Literal["first", "second"] | None
    """None if the model cannot tell."""
    verdict: str
    reasons: tuple[str, ...]
    """How their estimated critical paths differ, the largest difference first."""
    counts: tuple[str, ...]
    """How their exact counts differ."""

    def __str__(self) -> str:
        lines = [self.verdict]
        for title, items in (("Estimated:", self.reasons), ("Exact:", self.counts)):
            lines += [title, *(f"  {item}" for item in items)] if items else []
        return "\n".join(lines)

    __repr__ = __str__


def compare(first: Sequence["Launch"], second: Sequence["Launch"]) -> Comparison:
    if not first or not second:
        raise ValueError(f"the {'second' if first else 'first'} profile has no launch to compare")
    a, b = (sum(launch.estimated_us for launch in side) for side in (first, second))
    times, counts = f"{duration(a)} against {duration(b)}", tuple(_counts(first, second))
    untimed = [name for launch in (*first, *second) for name in launch.estimate.untimed]
    if untimed:
        verdict = f"The model cannot tell which is faster: it does not time {untimed[0]}."
        return Comparison(a, b, None, verdict, (), counts)
    if abs(a - b) <= TIE * max(a, b):
        verdict = (
            f"The model cannot tell which is faster: it estimates {times}, which differ by under "
            f"{TIE:.0%}."
        )
        return Comparison(a, b, None, verdict, (), counts)
    faster, share = "first" if a < b else "second", abs(a - b) / max(a, b)
    verdict = f"The {faster} is faster: the model estimates {times}, {percent(share)} less."
    return Comparison(a, b, faster, verdict, tuple(_reasons(first, second, a - b)), counts)


def _summed(side: Sequence["Launch"], of: Callable[["Launch"], dict[str, float]]) -> Counter[str]:
    total = Counter[str]()
    for launch, times in Counter(side).items():
        total.update({name: times * value for name, value in of(launch).items()})
    return total


def _causes(launch: "Launch") -> dict[str, float]:
    estimate = launch.estimate
    causes = {cause: cycles / estimate.megahertz for cause, cycles in estimate.causes.items()}
    return causes | {OVERHEAD: estimate.overhead}


def _reasons(first: Sequence["Launch"], second: Sequence["Launch"], gap: float) -> Iterator[str]:
    if (chips := (first[0].estimate.chip, second[0].estimate.chip))[0] != chips[1]:
        yield f"the first is for the {chips[0]}, and the second for the {chips[1]}"
    a, b = (_summed(side, _causes) for side in (first, second))
    shares = {cause: (a[cause] - b[cause]) / gap for cause in a | b}
    for cause in sorted(shares, key=lambda cause: -abs(shares[cause]))[:_MOST_CAUSES]:
        if abs(shares[cause]) >= _LEAST_CAUSE:
            yield f"{cause}: {duration(a[cause])} of the critical path against {duration(b[cause])}"
    slowest = [max(side, key=lambda launch: launch.estimated_us) for side in (first, second)]
    if len(bounds := list(dict.fromkeys(launch.estimate.bound for launch in slowest))) > 1:
        yield f"the first is bound by {bounds[0]}, and the second by {bounds[1]}"
    slower, quicker = slowest if gap > 0 else slowest[::-1]
    remaining = {(advice.kind, advice.message) for advice in quicker.advice}
    for advice in slower.advice[:_MOST_CAUSES]:
        if (advice.kind, advice.message) not in remaining:
            yield f"in the {'first' if gap > 0 else 'second'}, at {advice.line}: {advice.fault}"


def _quantities(launch: "Launch") -> dict[str, float]:
    counts = launch.counts
    totals = {name: counts.total(name) for name in ("products", "multiply_adds", "register_ops")}
    moved = {f"bytes from {path}": size for path, size in counts.by("path", "bytes").items()}
    return {"launches": 1, "blocks": launch.blocks, **totals, **moved}


def _counts(first: Sequence["Launch"], second: Sequence["Launch"]) -> Iterator[str]:
    a, b = (_summed(side, _quantities) for side in (first, second))
    for name in a | b:
        if a[name] != b[name]:
            yield f"{name.replace('_', ' ')}: {a[name]:,} against {b[name]:,}"
