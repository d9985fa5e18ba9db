"""Checked mode on the host: a kernel's records, turned into findings, warnings and an error."""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pypto_mlir.errors import Finding, KernelError, KernelWarning, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import THREAD_BITS, Declaration, FindingRecord, Place
from pypto_mlir.releases import TAG
from pypto_mlir.runtime.reporting.outcomes import FindingWords

_MOST_SHOWN = 20
_ORDERS = ("race", "core-race", "mem-bar", "pipeline")
"""The kinds of finding whose cause may be a tile at a wrong address."""


class _Value(int):
    def __format__(self, spec: str) -> str:
        if spec == "thread":
            block, thread = divmod(self, 1 << THREAD_BITS)
            return f"thread {thread} of block {block}"
        return spec.split("|")[self] if "|" in spec else super().__format__(spec)


def _decoded(words: FindingWords) -> FindingRecord:
    return FindingRecord(abi.HostPointer(memoryview(array("q", words))))


def _finding(record: FindingRecord, sites: abi.Sites) -> Finding:
    problem = sites[record.problem.load()].description
    (here, position), (other, other_position) = (
        sites[number] if number else (Place(), None)
        for number in (record.here.load(), record.other.load())
    )
    start, stop = record.start.load(), record.stop.load()
    span = range(start, stop) if start < stop else None
    unit, values = problem.unit, [_Value(value.load()) for value in record.values]

    def worded(place: Place) -> Place:
        op = f"{_Value(~values[-1]):thread}" if place.in_thread and values[-1] else place.op
        return replace(place, op=op, tile=_quoted(place.tile))

    fields = {
        "here": worded(here),
        "other": replace(worded(other), pipe=other.last_pipe or other.pipe),
        "span": f"{unit} {start}" if stop == start + 1 else f"{unit}s {start} to {stop - 1}",
    }
    return Finding(
        kind=problem.kind,
        severity=problem.severity,
        message=problem.message.format(*values, **fields),
        fix=(here.advice or other.advice) + problem.fix.format(*values, **fields),
        position=position,
        other_position=other_position,
        other_note=other.note or (f"the other place: {other.op}" if other.op else ""),
        core=f"{here.core_kind} core {record.core.load()}",
        pipe=here.pipe or None,
        iteration=tuple(trips.load() - 1 for trips in record.trips if trips.load()),
        tile=here.tile or other.tile or None,
        byte_range=span if unit == "byte" else None,
        lanes=span if unit == "lane" else None,
        count=record.count.load(),
        overlapping=_overlapping(sites, here.space, start) if problem.kind in _ORDERS else (),
    )


def _overlapping(sites: abi.Sites, space: str, byte: int) -> tuple[tuple[str, Position], ...]:
    names: dict[Position, str] = {}
    for tile, position in sites.values():
        if position and isinstance(tile, Declaration) and tile.holds(space, byte):
            names[position] = names.get(position) or tile.name
    return tuple((name, position) for position, name in names.items()) if len(names) > 1 else ()


def _quoted(name: str) -> str:
    """A variable's name in quotes, or else words that describe the operand."""
    return f"'{name}'" if name and " " not in name else name or "an unnamed operand"


def findings_of(records: Iterable[FindingWords], sites: abi.Sites) -> list[Finding]:
    """The findings in the order in which they arose, each problem once for a pair of positions.

    A warning is given once for its line. A missed barrier comes before the races that it lets in.
    """

    def rank(record: FindingRecord) -> tuple[bool, int, int]:
        problem = sites[record.problem.load()].description
        return not problem.is_cause, record.block.load(), record.sequence.load()

    folded: dict[object, Finding] = {}
    for record in sorted(map(_decoded, records), key=rank):
        finding = _finding(record, sites)
        key = (record.problem.load(), finding.position, finding.other_position)
        if finding.position and finding.severity == "warning":
            key = (record.problem.load(), *finding.position[:2])
        first = folded.get(key)
        folded[key] = replace(first, count=first.count + finding.count) if first else finding
    return list(folded.values())


def warnings_for(findings: Iterable[Finding]) -> Iterator[KernelWarning]:
    for finding in findings:
        if finding.severity != "warning":
            continue
        if finding.kind == TAG:  # It reads like those from the frontend.
            warning = KernelWarning(f"{finding.message}; {finding.fix} [{TAG}]", finding.position)
        else:
            warning = KernelWarning(finding.headline, finding.position, finding.notes(quote=False))
        warning.findings = (finding,)
        yield warning


def error_for(findings: Sequence[Finding], fault: KernelError | None) -> KernelError | None:
    """The one exception of a launch. A fault that ended it comes first."""
    errors = [finding for finding in findings if finding.severity == "error"]
    error, rest = fault, errors
    if error is None and errors:
        first, *rest = errors
        error = KernelError(first.headline, first.position, first.notes())
    if error is not None:
        error.notes += map(str, rest[:_MOST_SHOWN])
        if len(rest) > _MOST_SHOWN:
            error.notes.append(f"and {len(rest) - _MOST_SHOWN} more; see this error's .findings")
        error.findings = (*errors, *(f for f in findings if f.severity != "error"))
    return error
