"""The order of a call's printed entries: by core, and in each phase of SIMT code by thread."""

from functools import partial

from xdsl.dialects import arith

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.dialects import simt
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.printing import Entry, Speaker, Template
from pypto_mlir.lowering.aot import libc
from pypto_mlir.lowering.aot.call import Thread, for_threads
from pypto_mlir.lowering.aot.sites import SiteTable
from pypto_mlir.lowering.emit.builder import POINTER, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

CORES_PER_BLOCK = 3
"""The cores that a block can have: the only one or the cube core, then two vector cores."""
MAX_CORES = CORES_PER_BLOCK * VECTOR_CORES


class EntryList(abi.Record):
    """The entries of one core, as a linked list."""

    head = abi.Pointer()
    tail = abi.Pointer()
    """The link that the next entry goes into: `head`, or that of the last entry."""


def link_of(entry: Entry) -> Val:
    """An entry's pointer to the next in its list. It takes the place of `block_idx`."""
    return entry.block_idx.to_pointer_slot()


def _clear(cx: FunctionContext, lists: Val, index: Val) -> None:
    entries = EntryList.item(lists, index)
    entries.assign(head=libc.null(cx), tail=entries.head)


def _append(cx: FunctionContext, entries: EntryList, entry: Entry) -> None:
    link_of(entry).store(libc.null(cx))
    entries.tail.load().store(entry.ptr)
    entries.tail.store(link_of(entry))


def sort_by_core(cx: FunctionContext) -> Val:
    """Links the entries of each core, and gives an array with an `EntryList` for each."""
    lists = cx.stack(MAX_CORES * EntryList.SIZE)

    def append(entry: Entry) -> None:
        subblocks = entry.subblock_num.load()
        index = entry.block_idx.load()
        block, subblock = (index.apply(op, subblocks) for op in (arith.DivUIOp, arith.RemUIOp))
        entries = EntryList.item(lists, block * CORES_PER_BLOCK + subblocks - 1 + subblock)
        _append(cx, entries, entry)

    def link_entries(thread: Thread) -> None:
        buffer = thread.worker.output

        def visit(start: Val) -> list[Val]:
            entry = Entry(buffer.address.load().at(start))
            cx.if_(SiteTable(cx, Template).has(entry.site.load()), lambda: append(entry))
            return [start + Entry.SIZE + entry.payload_bytes.load()]

        size = buffer.size.load()
        cx.while_(lambda start: (start < size, [start]), visit, [cx.constant(0)])

    cx.for_(0, MAX_CORES, 1, partial(_clear, cx, lists))
    for_threads(cx, link_entries)
    return lists


def thread_sites(cx: FunctionContext) -> SiteTable:
    """The sites whose entries have a `Speaker`."""
    return SiteTable(cx, Template, lambda template: template.in_thread)


@support(*COLD)
def sort_by_thread(cx: FunctionContext, head: Val) -> None:
    """Does a bucket sort of each phase in a core's list. `head` points to its first link."""
    buckets, sites = cx.stack(simt.MAX_THREADS * EntryList.SIZE), thread_sites(cx)

    def phase_of(pointer: Val) -> Val:
        """The phase of a thread's entry. It is -1 for any other, and at the list's end."""
        entry, none = Entry(pointer), cx.constant(-1)

        def read() -> list[Val]:
            has_speaker = sites.has(entry.site.load())
            phase = Speaker(entry.payload.ptr).phase
            return [*cx.if_(has_speaker, lambda: [phase.load()], lambda: [none])]

        return cx.if_(libc.is_null(cx, pointer), lambda: [none], read)[0]

    def deal(pointer: Val, used: Val) -> list[Val]:
        entry = Entry(pointer)
        following, thread = link_of(entry).load(), Speaker(entry.payload.ptr).thread.load()
        _append(cx, EntryList.item(buckets, thread), entry)
        return [following, used.smax(thread + 1)]

    def collect(thread: Val, link: Val) -> list[Val]:
        bucket = EntryList.item(buckets, thread)
        first, last = bucket.head.load(), bucket.tail.load()
        link.store(first)
        _clear(cx, buckets, thread)
        return [libc.is_null(cx, first).select(link, last)]

    def advance(link: Val) -> list[Val]:
        phase = phase_of(first := link.load(POINTER))

        def sort_phase() -> list[Val]:
            def goes_on(pointer: Val, used: Val) -> tuple[Val, list[Val]]:
                return phase_of(pointer).eq(phase), [pointer, used]

            rest, used = cx.while_(goes_on, deal, [first, cx.constant(0)])
            (last,) = cx.for_(0, used, 1, collect, [link])
            last.store(rest)
            return [last]

        return [*cx.if_(phase < 0, lambda: [link_of(Entry(first))], sort_phase)]

    cx.for_(0, simt.MAX_THREADS, 1, partial(_clear, cx, buckets))
    cx.while_(lambda link: (~libc.is_null(cx, link.load(POINTER)), [link]), advance, [head])
