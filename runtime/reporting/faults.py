"""The faults, deadlocks and warnings of a launch, as exceptions.

What is reported must not depend on the number of threads, so the lowest block always wins.
`lowering.aot.diagnostics` makes the same choices for a call from C.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from pypto_mlir.errors import Diagnostic, KernelError, KernelWarning
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import messages
from pypto_mlir.runtime.reporting import findings
from pypto_mlir.runtime.reporting.outcomes import Occurrence, Outcome
from pypto_mlir.runtime.reporting.sink import Report

DiagnosticT = TypeVar("DiagnosticT", bound=Diagnostic)


def report_outcomes(
    outcomes: Sequence[Outcome], sites: abi.Sites, blocks: int, report: Report, strict: bool = False
) -> None:
    """Hands a launch's warnings to `report`, and then raises its error, if it has one."""
    found = findings.findings_of(
        (words for outcome in outcomes for words in outcome.findings), sites
    )
    fault = _lowest_fault(outcomes, sites, blocks)
    warned = [_explain(KernelWarning, w, sites, blocks) for w in _lowest_warnings(outcomes, sites)]
    if strict:
        found = [replace(finding, severity="error") for finding in found]
        fault = fault or (KernelError(warned[0].message, warned[0].position) if warned else None)
        warned = []
    try:
        for warning in warned:
            report.warn(warning)
        for warning in findings.warnings_for(found):
            report.warn(warning)
    finally:  # A filter may turn a warning into an exception; an error still comes first.
        if error := findings.error_for(found, fault):
            raise error


def _explain(
    cls: type[DiagnosticT], occurrence: Occurrence, sites: abi.Sites, blocks: int
) -> DiagnosticT:
    message, position = sites[occurrence.site]
    ending = messages.IN_BLOCK.format(block=occurrence.core) if blocks > 1 else ""
    return cls(message.format.format(occurrence.first, occurrence.second) + ending, position)


def _lowest_warnings(outcomes: Sequence[Outcome], sites: abi.Sites) -> list[Occurrence]:
    """One warning for each site that has any, in the order of `sites`."""
    lowest: dict[int, Occurrence] = {}
    for warning in sorted(warning for outcome in outcomes for warning in outcome.warnings):
        lowest.setdefault(warning.site, warning)
    return [lowest[site] for site in sites if site in lowest]


def _lowest_fault(outcomes: Sequence[Outcome], sites: abi.Sites, blocks: int) -> KernelError | None:
    faults = [(outcome.fault, outcome.waits) for outcome in outcomes if outcome.fault]
    if not faults:
        return None
    fault, waits = min(faults, key=lambda pair: pair[0].core)
    if sites[fault.site].description == abi.DEADLOCK:
        return _deadlock(waits, sites)
    return _explain(KernelError, fault, sites, blocks)


def _deadlock(waits: Sequence[Occurrence], sites: abi.Sites) -> KernelError:
    """The error with a note for each site and subject of a wait, which names its first core."""
    waiting_cores: dict[tuple[int, int], list[int]] = {}
    for wait in waits:
        waiting_cores.setdefault((wait.site, wait.first), []).append(wait.core)
    notes: list[str] = []
    for (site, subject), (core, *others) in waiting_cores.items():
        message, position = sites[site]
        ending = messages.OTHERS_WAIT_TOO.format(count=len(others)) if others else ""
        text = message.format.format(subject, core) + ending
        notes.append(position.describe("note", text) if position else text)
    return KernelError(abi.DEADLOCK.format, sites[waits[0].site].position, notes)
