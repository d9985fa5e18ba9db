"""What a profile holds for one launch. `Counts` are exact; all that is in cycles is estimated."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pypto_mlir.errors import printable


@dataclass(frozen=True, order=True)
class Line:
    """A line of the user's source, and the statement on it."""

    file: str
    number: int
    text: str = field(default="", compare=False)

    def __str__(self) -> str:
        return f"{printable(self.file)}:{self.number}"


class Excerpt(NamedTuple):
    """The source of a kernel, or of a function that it calls, as it was compiled."""

    file: str
    first: int
    lines: tuple[str, ...]


class Core(NamedTuple):
    kind: str
    """`cube` or `vector`."""
    number: int
    """Its `pl.get_block_idx()`."""

    def __str__(self) -> str:
        return f"{self.kind} core {self.number}"


# Exact


class Count(NamedTuple):
    """What one op of the source has done on one core."""

    core: Core
    pipe: str
    line: Line
    op: str
    path: str
    """Such as `GM to Vec`, or empty if it copies nothing."""
    runs: int
    """How often it ran; in a SIMT function, once for each thread."""
    bytes: int = 0
    products: int = 0
    multiply_adds: int = 0
    register_ops: int = 0
    threads: int = 0


class Balance(NamedTuple):
    """How one quantity is shared among the launched cores of a kind."""

    kind: str
    quantity: str
    least: int
    mean: float
    most: int


class Usage(NamedTuple):
    """The bytes of one on-chip memory that a core's tiles cover, and its size."""

    used: int
    capacity: int


class Pressure(NamedTuple):
    """The most registers and masks that a vector function has live at once."""

    function: str
    line: Line
    """Where it is furthest above the limits, or else has the most registers."""
    registers: int
    masks: int
    spills: bool


@dataclass(frozen=True)
class Counts:
    rows: tuple[Count, ...] = field(repr=False)
    cores: tuple[Core, ...] = field(repr=False)
    balance: tuple[Balance, ...]
    memory: dict[str, Usage]
    pressure: tuple[Pressure, ...]

    def total(self, quantity: str) -> int:
        """The sum of a field of `Count`, such as `products`."""
        return sum(self.by("pipe", quantity).values())

    def by(self, key: str, quantity: str) -> dict[Any, int]:
        """Such sums for each `core`, `pipe`, `line`, `op` or `path` that has any."""
        first = Count._fields.index("runs")
        for name, known in ((key, Count._fields[:first]), (quantity, Count._fields[first:])):
            if name not in known:
                raise ValueError(f"{name!r} must be one of {', '.join(known)}")
        sums = Counter[Any]()
        for row in self.rows:
            sums[getattr(row, key)] += getattr(row, quantity)
        return dict(+sums)


# Estimated


class Busy(NamedTuple):
    """The time for which a pipe works, on the busiest core of its kind."""

    cycles: float
    share: float
    """Of the time from the start of the first core to the end of the last."""


class Cost(NamedTuple):
    """The time of one line on one pipe."""

    line: Line
    pipe: str
    cycles: float
    """For which it occupies the pipe, summed over all cores."""
    critical: float
    """The cycles of the critical path that it accounts for."""
    within: Line | None = None
    """For a line of a vector function, the call whose time it has a share of."""


class Stall(NamedTuple):
    """A wait on the critical path. `pipe` idles for `cycles`, counted from the wait before it."""

    line: Line
    pipe: str
    wait: str
    """Such as `mutex 2`, `flag 0` or `bar_all`."""
    awaited: Line
    awaited_pipe: str
    times: int
    cycles: float


@dataclass(frozen=True)
class Estimate:
    chip: str
    megahertz: float
    microseconds: float
    """The launch's time: `overhead` and then `cycles`."""
    overhead: float
    cycles: float
    """From the start of the first core to the end of the last."""
    busy: dict[str, Busy]
    """By pipe, such as `vector MTE2`; and `GM`, for the queue that all cores share."""
    bound: str
    """What takes the most of the critical path, such as `GM bandwidth` or `pipe V`."""
    causes: dict[str, float]
    """The cycles of the critical path by cause, most first. They add up to `cycles`."""
    costs: tuple[Cost, ...] = field(repr=False)
    """Most critical first. Over those that are not `within` another, `critical` is all of it."""
    stalls: tuple[Stall, ...] = field(repr=False)
    """Longest first."""
    guessed: float
    """The share of the critical path that rests on guessed figures."""
    untimed: tuple[str, ...]
    """What is counted but not timed, such as `the SIMT function 'f'`. The time is a lower bound."""
    notes: tuple[str, ...]
    """Sentences on what else the estimate leaves out."""


class Advice(NamedTuple):
    kind: str
    """`ring`, `barrier`, `cores`, `rows`, `banks`, `spills`, `count` or `chain`."""
    line: Line
    message: str
    gain: float
    """The share of the launch's time that the model saves by this change alone."""
    joint_gain: float
    """The share that it saves by all of the launch's advice together."""

    @property
    def fault(self) -> str:
        """The message without its cure."""
        return self.message.partition(";")[0]


class Span(NamedTuple):
    """One run of an op. It occupies its pipe from `start` to `free`; others wait until `done`."""

    core: Core
    pipe: str
    op: str
    line: Line
    detail: str
    """Such as `8,192 bytes, GM to Vec`."""
    start: float
    free: float
    done: float
    is_critical: bool


class Arrow(NamedTuple):
    """A sync by which one span waits for another. Both are given by their index."""

    source: int
    target: int
    wait: str
    line: Line
    is_binding: bool
    """Whether the target started only when this let it."""


class Timeline(NamedTuple):
    """The ops of a sample of the cores, in cycles. Each pipe's spans are in order."""

    cores: tuple[Core, ...]
    spans: tuple[Span, ...]
    arrows: tuple[Arrow, ...]
    sample: str
    """A sentence on what is left out, or empty if nothing is."""
