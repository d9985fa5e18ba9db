"""`vf-legalize-histograms` and `vf-fuse-histograms`: counting into tables."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects import scf
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from pypto_mlir.dialects import check, vf
from pypto_mlir.dialects.builder import Builder
from pypto_mlir.dialects.walking import ops_in, ops_of_type
from pypto_mlir.passes.analysis.flow import terminator
from pypto_mlir.passes.rewriting import Replacement, Rewrites, erase, rebuild, replace

_legalize = Rewrites()


@dataclass(frozen=True)
class LegalizeHistogramsPass(ModulePass):
    """Expand each `vf.histograms` into ops on an explicit histogram accumulator, a `!vf.tally`.

    One op makes the accumulator, one counts a register into it, and one adds its counts to bins.
    """

    name = "vf-legalize-histograms"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        _legalize.apply(op)


@_legalize.on(vf.HistogramsOp)
def _split(op: vf.HistogramsOp, builder: Builder) -> Replacement:
    tally = builder.value(vf.TallyOp, to=vf.TallyType())
    builder.op(vf.TallyCountOp, tally, op.src, op.mask)
    return builder.value(
        vf.TallyReadOp, tally, op.acc, bin_type=op.bin_type, hist_type=op.hist_type, to=vf.BINS
    )


@dataclass(frozen=True)
class FuseHistogramsPass(ModulePass):
    """Merge histogram accumulators that count the same lanes, and sink their reads out of loops.

    Bins are linear in the counts, also when they wrap. So a loop that only adds to its bins can
    keep one accumulator for all its trips. A `check.bins` goes with its read. Run it after
    `vf-legalize-histograms`.
    """

    name = "vf-fuse-histograms"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not any(isinstance(inner, vf.TallyOp) for inner in ops_in(op)):
            return
        checked = set[object]()
        for trap in ops_of_type(op, check.BinsOp):
            if isinstance(read := trap.after.owner, vf.TallyReadOp) and read.acc is trap.before:
                checked.add(read)
                erase(trap)
        for block in op.walk_blocks():
            _share_tallies(block)
        for loop in [inner for inner in op.walk(region_first=True) if isinstance(inner, scf.ForOp)]:
            _sink_reads(loop, checked)
        for read in filter(checked.__contains__, ops_of_type(op, vf.TallyReadOp)):
            Builder(InsertPoint.after(read), read.location).op(check.BinsOp, read.acc, read.result)


def _users(value: SSAValue) -> list[Operation]:
    return [use.operation for use in value.uses]


def _share_tallies(block: Block) -> None:
    """Merges the accumulators that count the same lanes, once and as soon as they are made."""
    counted: dict[tuple[SSAValue, SSAValue | None], SSAValue] = {}
    for tally in [op for op in block.ops if isinstance(op, vf.TallyOp)]:
        counts = [user for user in _users(tally.result) if isinstance(user, vf.TallyCountOp)]
        if counts == [tally.next_op]:
            (count,) = counts
            first = counted.setdefault((count.src, count.mask), tally.result)
            if first is not tally.result:
                erase(count)
                replace(tally, first)


def _chain(loop: scf.ForOp, index: int) -> list[vf.TallyReadOp]:
    """The reads that add to a carried register, if nothing else in the loop sees it."""
    body, reads = loop.body.block, list[vf.TallyReadOp]()
    value: SSAValue = body.args[index + 1]
    while use := value.get_unique_use():
        user = use.operation
        if user is terminator(body) and use.index == index:
            return reads
        if not isinstance(user, vf.TallyReadOp) or user.parent is not body:
            break
        reads.append(user)
        value = user.result
    return []


def _sink_reads(loop: scf.ForOp, checked: set[object]) -> None:
    body = loop.body.block
    carrier = {read: index for index in range(len(loop.results)) for read in _chain(loop, index)}
    for tally in [op for op in body.ops if isinstance(op, vf.TallyOp)]:
        reads = [user for user in _users(tally.result) if isinstance(user, vf.TallyReadOp)]
        if not all(read in carrier and _sees_every_count(read) for read in reads):
            continue
        tally.detach()
        Rewriter.insert_op(tally, InsertPoint.before(loop))
        for read in reads:
            result = loop.results[carrier[read]]
            builder = Builder(InsertPoint.after(loop), read.location)
            (total,) = rebuild(read, builder, acc=result)
            result.replace_uses_with_if(
                total, lambda use, new=total: use.operation is not new.owner
            )
            if read in checked:
                checked.add(total.owner)
            replace(read, read.acc)


def _sees_every_count(read: vf.TallyReadOp) -> bool:
    assert read.parent is not None
    counts = (user for user in _users(read.tally) if isinstance(user, vf.TallyCountOp))
    holders = map(read.parent.find_ancestor_op_in_block, counts)
    return all(holder and holder.is_before_in_block(read) for holder in holders)
