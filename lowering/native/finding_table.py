"""A worker's table of findings, which has one record for each problem and pair of places."""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import FindingRecord
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext


def finding_at(worker: abi.Worker, index: Val) -> FindingRecord:
    return FindingRecord(worker.ptr.at(index * abi.FINDING_BYTES + abi.FINDINGS_OFFSET))


def index_of_finding(cx: FunctionContext, problem: Val, here: Val, other: Val) -> Val:
    """Where this core's worker has such a record, or else how many records it has."""
    count = cx.worker.checks.finding_count.load()

    def differs(index: Val) -> tuple[Val, list[Val]]:
        old = finding_at(cx.worker, index)
        same_places = old.here.load().eq(here) & old.other.load().eq(other)
        return (index < count) & ~(same_places & old.problem.load().eq(problem)), [index]

    return cx.while_(differs, lambda index: [index + 1], [cx.constant(0)])[0]
