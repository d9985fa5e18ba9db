"""The findings of a program that has ended, from the files that `host/checks/` has left."""

import mmap
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pypto_mlir.dialects import pl
from pypto_mlir.errors import Finding, Position
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import FindingRecord, Place, Problem
from pypto_mlir.runtime.reporting.findings import findings_of
from pypto_mlir.tools.ascendc.reports import Reports, line_position

FIRST_PLACE, PLACE_LIMIT = 1024, 1 << 17
"""The numbers of a program's places. Those before them are the checker's own sites."""
BLOCK_CORES = 127
"""How many numbers the checker has for cores, and so for blocks, before it reuses them."""
RETIRED_BLOCK = -1
"""What a finding has for the index of a block whose core's number has been reused."""
MAPPED_OFFSET = abi.FINDINGS_OFFSET - abi.FINDINGS_OFFSET % mmap.PAGESIZE
"""The checker's memory from here on, which has its table of findings, lies in a file."""


class _Entry(NamedTuple):
    """A place, as `host/checks/places.cpp` writes it. The last three are addresses, or 0."""

    call: str
    function: str
    operand: str
    file: str
    number: str
    line: str
    pipe: str
    origin: str
    code: str
    function_start: str
    caller: str

    @property
    def place(self) -> Place:
        op = f"{self.call} in {self.function}" if self.function else self.call
        note = "the other access" if self.operand else "the first asc_sync_notify"
        return Place(op, list(pl.PipeType)[int(self.pipe)].name, self.operand, note)

    def position(self, reports: Reports) -> Position:
        lines = reports.positions_of(int(self.code))
        position = lines[0] if lines else line_position(self.file, int(self.line))
        if not self.function:
            return position
        # The first of these lies in the vector function itself.
        callers = reports.positions_of(int(self.function_start), int(self.caller))[1:]
        return position._replace(caller=callers[0] if callers else None)


def create_table(folder: Path) -> None:
    with open(folder / "findings", "wb") as file:
        file.truncate(abi.CORE_BYTES - MAPPED_OFFSET)


def _records(folder: Path) -> Iterator[FindingRecord]:
    table = bytearray((folder / "findings").read_bytes()[abi.FINDINGS_OFFSET - MAPPED_OFFSET :])
    for index in range(abi.MAX_FINDINGS):
        words = memoryview(table)[index * abi.FINDING_BYTES :][: abi.FINDING_BYTES].cast("q")
        if not (record := FindingRecord(abi.HostPointer(words))).here.load():
            return
        yield record


def _in_blocks(finding: Finding) -> Finding:
    """A finding that speaks of blocks, since a program never sees its cores."""
    return replace(
        finding,
        core=finding.core.replace("vector core", "block"),
        message=finding.message.replace(f"in block {RETIRED_BLOCK},", "in an earlier block,"),
    )


def read_findings(reports: Reports, problems: Mapping[int, Problem]) -> list[Finding]:
    rows = reports.rows("places", len(_Entry._fields))
    entries = {int(entry.number): entry for entry in map(_Entry._make, rows)}
    sites = {number: abi.Site(problem, None) for number, problem in problems.items()}
    records = []
    for record in _records(reports.folder):
        here, other = record.here.load(), record.other.load()
        if here == other and problems[record.problem.load()].kind == "mem-bar":
            continue  # Stores from one register need no barrier.
        for number in {here, other} - {0, *sites}:
            sites[number] = abi.Site(entries[number].place, entries[number].position(reports))
        for end in (record.start, record.stop):
            end.store(end.load() - int(entries[here].origin))
        records.append(tuple(record.ptr.words))
    return list(map(_in_blocks, findings_of(records, sites)))
