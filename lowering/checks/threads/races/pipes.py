"""A launch as one op on pipe V: its threads against the ops of other pipes and cores.

Whichever of two such accesses runs later looks into the other's shadow memory. So the detector for
pipes never compares two threads, and its findings can name one.
"""

from collections.abc import Callable

from xdsl.dialects.builtin import i64

from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.checks.findings import note_dependence
from pypto_mlir.lowering.checks.intervals import Interval
from pypto_mlir.lowering.checks.races import rewrites
from pypto_mlir.lowering.checks.races.conflicts import note_conflict, report_conflicts
from pypto_mlir.lowering.checks.races.epochs import (
    core_of,
    current_epoch,
    happens_before,
    naming_thread,
    pipe_of,
)
from pypto_mlir.lowering.checks.races.shadow_memory import each_access_with_mode, modes_conflict
from pypto_mlir.lowering.checks.races.state_table import Kind, find, state_table
from pypto_mlir.lowering.checks.races.vector_clocks import SCALAR, own_clocks
from pypto_mlir.lowering.checks.threads.races.ordering import VEC, are_copies, epoch_of
from pypto_mlir.lowering.checks.threads.races.pages import PAGE_BITS, PAGE_BYTES, Page, kind_of
from pypto_mlir.lowering.checks.threads.races.publication import NO_THREAD, is_published
from pypto_mlir.lowering.checks.threads.races.stamps import KINDS, Stamp, mode_of
from pypto_mlir.lowering.checks.threads.races.state import VECTOR, detector_of, running_block
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support


def _each_unordered(
    cx: FunctionContext, start: Val, end: Val, visit: Callable[[Interval, Val], None]
) -> None:
    """Visits the accesses of ops that the running launch has not waited for, and their modes."""
    own, launch = own_clocks(cx), running_block(cx).launch.load()

    def sift(old: Interval, mode: Val) -> None:
        cx.if_(~happens_before(own, old.time, launch), lambda: visit(old, mode))

    each_access_with_mode(cx, start, end, lambda mode: mode.eq(mode), sift)


def _conflicts(mode: Val, other: Val, epoch: Val) -> Val:
    """Whether a thread's access conflicts with that of an op at `epoch`."""
    return modes_conflict(mode, other, pipe_of(epoch).eq(SCALAR))


@support("noinline", shared=True)
def exposed_kinds(cx: FunctionContext, origin: Val) -> Val:
    """The `Page.exposed` of the page at an address."""
    kinds = cx.stack(abi.WORD_BYTES)
    kinds.store(0)

    def expose(old: Interval, its_mode: Val) -> None:
        for kind, mode in enumerate(KINDS):
            may_race = _conflicts(cx.constant(mode), its_mode, old.time)
            kinds.store(kinds.load() | may_race.select(1 << kind, 0))

    _each_unordered(cx, origin, origin + PAGE_BYTES, expose)
    return kinds.load()


@support("noinline", shared=True)
def check_thread(
    cx: FunctionContext, word: Val, kind: Val, origin: Val, start: Val, end: Val, is_silent: Val
) -> None:
    """Compares a thread's access with earlier ops. A silent one stores what is there already."""
    block, stamp, mode = running_block(cx), Stamp(word), mode_of(kind)
    detector, in_vec = block.detector, origin.eq(block.vec.load())
    epoch = current_epoch(own_clocks(cx), detector.places[stamp.site].load(), cx.constant(VECTOR))

    def compare(old: Interval, its_mode: Val) -> None:
        def judge() -> None:
            is_repeat = is_silent | (mode.eq(Mode.WRITE) & are_copies(cx, core_of(old.time)))
            cx.if_(
                is_repeat & its_mode.eq(Mode.WRITE) & ~in_vec,
                lambda: note_dependence(cx, Dependence.VALUES),
                lambda: note_conflict(cx, old.time, its_mode, old.start, old.end),
            )

        cx.if_(
            _conflicts(mode, its_mode, old.time),
            lambda: cx.if_(~is_published(cx, old.time, 0, epoch, stamp.thread), judge),
        )

    def complain() -> None:
        named = naming_thread(epoch, detector.thread_id_of(stamp))
        report_conflicts(cx, named, mode, in_vec.select(VEC, 0), origin)

    _each_unordered(cx, start, end, compare)
    cx.if_(state_table(cx).conflict_count.load() > 0, complain)


def _check_op(cx: FunctionContext, mode: Val, start: Val, end: Val, *operand: Val) -> None:
    """Compares the bytes of an op with the accesses of earlier threads."""
    write, own = rewrites.Write(*operand), own_clocks(cx)
    detector = detector_of(cx)

    def search_plane(page: Page, plane: Val) -> None:
        its_mode, shift = mode_of(kind_of(plane)), page.shift.load()
        low, high = (start - page.origin).smax(0), (end - page.origin).smin(PAGE_BYTES)

        def compare(index: Val) -> None:
            stamp = Stamp(page.cell(plane, index).load())

            def conflict() -> None:
                earlier = naming_thread(epoch_of(detector, stamp), detector.thread_id_of(stamp))
                first = page.origin + (index << shift).smax(low)
                last = page.origin + ((index + 1) << shift).smin(high)
                are_stores = mode.eq(Mode.WRITE) & its_mode.eq(Mode.WRITE)
                cx.if_(
                    are_stores & write.memory.eq(0) & rewrites.may_be_harmless(write, earlier),
                    lambda: rewrites.defer(cx, write, earlier, its_mode, first, last),
                    lambda: note_conflict(cx, earlier, its_mode, first, last),
                )

            def judge() -> None:
                earlier = epoch_of(detector, stamp)
                cx.if_(
                    ~happens_before(own, earlier, write.epoch),
                    lambda: cx.if_(
                        ~is_published(cx, earlier, stamp.word, write.epoch, NO_THREAD), conflict
                    ),
                )

            cx.if_(stamp.word.ne(0), judge)

        cx.if_(
            _conflicts(its_mode, mode, write.epoch),
            lambda: cx.for_(low >> shift, ((high - 1) >> shift) + 1, 1, compare, plain=True),
        )

    def visit_page(number: Val) -> None:
        page = Page(find(cx, Kind.THREAD_PAGE, number))

        def search() -> None:
            page.prepared.store(0)
            is_over = happens_before(own, page.visitor.load(), write.epoch)
            cx.if_(~is_over | page.is_shared.load().ne(0), search_planes)

        def search_planes() -> None:
            page.expand()
            page.each_plane(cx.constant(-1), lambda plane: search_plane(page, plane))

        cx.if_(exists(page.ptr), search)

    cx.for_(start >> PAGE_BITS, ((end - 1) >> PAGE_BITS) + 1, 1, visit_page, plain=True)


def watch_ops(cx: FunctionContext) -> None:
    """Has each later op compared with the threads. Kernels without any link none of that code."""
    name, parameters = "pypto.checks.threads.check_op", [i64] * (3 + len(rewrites.Write._fields))
    cx.module.instantiate(name, parameters, _check_op, ["noinline"], shared=True)
    state_table(cx).check_against_threads.store(cx.function_pointer(name))
