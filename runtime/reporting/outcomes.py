"""What the host threads of a launch have recorded, as Python values."""

from typing import NamedTuple

from pypto_mlir.lowering.abi.checks import Dependence

FindingWords = tuple[int, ...]
"""The contents of a `FindingRecord`; see `lowering.abi.findings`."""


class Occurrence(NamedTuple):
    """A fault, a warning or a wait: the contents of an `abi.Report`."""

    site: int
    core: int
    first: int
    second: int


class Outcome(NamedTuple):
    """The diagnostics of one host thread."""

    fault: Occurrence | None
    warnings: list[Occurrence]
    waits: list[Occurrence]
    """After a fault, the last wait of each core that has not finished."""
    findings: list[FindingWords]
    dependence: Dependence = Dependence(0)

    @property
    def is_clean(self) -> bool:
        return not (self.fault or self.warnings or self.findings)


class Printed(NamedTuple):
    """The output of one host thread; see `lowering.abi.printing`."""

    entries: bytes
    was_cut: bool
