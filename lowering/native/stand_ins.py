"""Stand-ins: the `Worker`s that take the reports of blocks while those run ahead.

Each block has its own, so what it holds does not depend on which thread has run the block. The
scheduler adopts the reports at the block's next visit. After a fault it visits no more blocks, so
nothing is reported that one thread would not have come to.
"""

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.findings import FindingRecord
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support


def prepare(cx: FunctionContext, stand_in: abi.Worker) -> None:
    # The fields from `warnings` on are written before they are read.
    cx.clear(stand_in.ptr, abi.Worker.warnings.offset)
    stand_in.is_stand_in.store(1)


def adopt_reports(cx: FunctionContext, stand_in: abi.Worker) -> None:
    """Moves what a stand-in holds to the thread's `Worker`. A fault then ends the launch."""
    checks = stand_in.checks
    reports = stand_in.fault.site.load() | stand_in.warning_count.load()
    reports |= checks.finding_count.load() | checks.dependence.load()
    cx.if_(cx.unlikely(reports.ne(0)), lambda: _adopt(cx, stand_in.ptr))


@support(*COLD)
def _adopt(cx: FunctionContext, address: Val) -> None:
    worker, stand_in = cx.worker, abi.Worker(address)

    def adopt_warning(index: Val) -> None:
        _add_warning(cx, worker, stand_in.warnings[index])

    def adopt_finding(index: Val) -> None:
        _add_finding(cx, worker, _finding(stand_in, index))

    def end_launch() -> None:
        cx.copy(worker.fault.ptr, stand_in.fault.ptr, abi.Report.SIZE)
        cx.long_jump(worker.exit_jump)

    cx.for_(0, stand_in.warning_count.load(), 1, adopt_warning)
    cx.for_(0, stand_in.checks.finding_count.load(), 1, adopt_finding)
    dependence = worker.checks.dependence
    dependence.store(dependence.load() | stand_in.checks.dependence.load())
    stand_in.warning_count.store(0)
    stand_in.checks.assign(finding_count=0, dependence=0)
    cx.if_(stand_in.fault.site.load().ne(0), end_launch)


def _add_warning(cx: FunctionContext, worker: abi.Worker, warning: abi.Report) -> None:
    """Keeps a warning if it is the first of its site."""
    count = worker.warning_count.load()

    def compare(index: Val, is_new: Val) -> list[Val]:
        return [is_new & worker.warnings[index].site.load().ne(warning.site.load())]

    def append() -> None:
        cx.copy(worker.warnings[count].ptr, warning.ptr, abi.Report.SIZE)
        worker.warning_count.store(count + 1)

    cx.if_(cx.for_(0, count, 1, compare, [count < abi.MAX_WARNINGS])[0], append)


def _finding(worker: abi.Worker, index: Val) -> FindingRecord:
    return FindingRecord(worker.ptr.at(index * abi.FINDING_BYTES + abi.FINDINGS_OFFSET))


def _add_finding(cx: FunctionContext, worker: abi.Worker, found: FindingRecord) -> None:
    """Keeps a finding, or counts it if the same problem has been seen at the same two places."""
    checks = worker.checks
    count = checks.finding_count.load()

    def differs(index: Val) -> tuple[Val, list[Val]]:
        old = _finding(worker, index)
        same_places = old.here.load().eq(found.here.load()) & old.other.load().eq(
            found.other.load()
        )
        return (index < count) & ~(same_places & old.problem.load().eq(found.problem.load())), [
            index
        ]

    (index,) = cx.while_(differs, lambda index: [index + 1], [cx.constant(0)])
    kept = _finding(worker, index)

    def append() -> None:
        cx.copy(kept.ptr, found.ptr, FindingRecord.SIZE)
        kept.sequence.store(sequence := checks.finding_sequence.load())
        checks.assign(finding_count=count + 1, finding_sequence=sequence + 1)

    cx.if_(
        index < count,
        lambda: kept.count.store(kept.count.load() + found.count.load()),
        lambda: cx.if_(count < abi.MAX_FINDINGS, append),
    )
