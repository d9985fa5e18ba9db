"""Checked mode on the host: the switch, and records turned into findings."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from pypto_mlir.errors import Finding, InvalidVal, KernelError, KernelWarning
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import Field, Place
from pypto_mlir.runtime.launch.core_memory import Record
from pypto_mlir.runtime.settings import environment

_SETTINGS = {
    **dict.fromkeys(("", "0", "false", "off", "no"), False),
    **dict.fromkeys(("1", "true", "on", "yes"), True),
}
_MOST_SHOWN = 20


@lru_cache(maxsize=16)
def _parse_setting(raw: bytes) -> bool:
    setting = os.fsdecode(raw).strip()
    if setting.lower() not in _SETTINGS:
        raise InvalidVal(f"PYPTO_CHECK must be 1 or 0, not {setting!r}")
    return _SETTINGS[setting.lower()]


def checks_everything() -> bool:
    """Whether `PYPTO_CHECK` is on."""
    raw = environment.get(b"PYPTO_CHECK")
    return raw is not None and _parse_setting(raw)


class _Value(int):
    def __format__(self, spec: str) -> str:
        return spec.split("|")[self] if "|" in spec else super().__format__(spec)


def _finding(record: Record, sites: abi.Sites) -> Finding:
    problem = sites[record[Field.PROBLEM]].description
    (here, position), (other, other_position) = (
        sites[number] if number else (Place(), None)
        for number in record[Field.HERE : Field.OTHER + 1]
    )
    start, stop = record[Field.START : Field.STOP + 1]
    span = range(start, stop) if start < stop else None
    unit = problem.unit
    fields = {
        "here": replace(here, tile=_quoted(here.tile)),
        "other": replace(other, tile=_quoted(other.tile)),
        "span": f"{unit} {start}" if stop == start + 1 else f"{unit}s {start} to {stop - 1}",
    }
    values = [*map(_Value, record[Field.VALUES : Field.TRIPS])]
    return Finding(
        kind=problem.kind,
        severity=problem.severity,
        message=problem.message.format(*values, **fields),
        fix=problem.fix.format(*values, **fields),
        position=position,
        other_position=other_position,
        other_note=other.note or (f"the other place: {other.op}" if other.op else ""),
        core=f"{here.core_kind} core {record[Field.CORE]}",
        pipe=here.pipe or None,
        iteration=tuple(trips - 1 for trips in record[Field.TRIPS : Field.END] if trips),
        tile=here.tile or other.tile or None,
        byte_range=span if unit == "byte" else None,
        lanes=span if unit == "lane" else None,
        count=record[Field.COUNT],
    )


def _quoted(name: str) -> str:
    return f"'{name}'" if name else "an unnamed operand"


def findings_of(records: Iterable[Record], sites: abi.Sites) -> list[Finding]:
    """In the order in which they arose. A problem is listed once for each pair of positions."""
    folded: dict[object, Finding] = {}
    for record in records:
        finding = _finding(record, sites)
        key = (record[Field.PROBLEM], finding.position, finding.other_position)
        first = folded.get(key)
        folded[key] = replace(first, count=first.count + finding.count) if first else finding
    return list(folded.values())


def warnings_for(findings: Iterable[Finding]) -> Iterator[KernelWarning]:
    for finding in findings:
        if finding.severity == "warning":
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
