"""The race detector's state: a chained hash table, whose entries start as zeros and never move."""

from enum import IntEnum

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.checks.arena import exists
from pypto_mlir.lowering.emit.builder import Operand, Val
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support
from pypto_mlir.lowering.emit.counters import fetch_add

CORE_BITS = 7
"""The bits of a core's number. A launch has at most 96 cores."""

_KIND_SHIFT = 56
_FIRST_BUCKET_BITS = 6
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Conflict(abi.Record):
    """An earlier access that the current one races with, and the first bytes that they share."""

    epoch = abi.Word()
    mode = abi.Word()
    start = abi.Word()
    end = abi.Word()


class StateTable(abi.Record):
    """The root of the detector's state."""

    buckets = abi.Pointer()
    bucket_bits = abi.Word()
    entry_count = abi.Word()
    free_nodes = abi.Pointer()
    """The nodes of barrier instances that are over, for reuse."""
    outputs = abi.Pointer()
    """The buffers that the kernel may write, or null if they are not known."""
    published_elements = abi.Word()
    """How many elements have a clock, since an atomic has written them."""
    shared_clock = abi.Pointer()
    """The clock of those that came too late for one of their own."""
    overwritten = abi.Pointer()
    """Bytes that the running op may be writing again; see `lowering.checks.races.rewrites`."""
    contested_lines = abi.Pointer()
    """The newest of a list; see `lowering.checks.races.lines`."""
    has_twins = abi.Word()
    twins_differed = abi.Word()
    """Whether one has changed bytes that the other wrote; see `lowering.checks.races.twins`."""
    threads = abi.Pointer()
    """The state for SIMT threads, or null; see `lowering.checks.threads.races`."""
    check_against_threads = abi.Pointer()
    """Once there are any, the function that compares an op's bytes with theirs."""
    conflict_count = abi.Word()
    conflicts = abi.Array(abi.Nested(Conflict), 8)


class Kind(IntEnum):
    """What an entry holds. It is the top byte of the key."""

    PAGE = 0
    CORE = 1
    FLAG = 2
    MUTEX = 3
    RELEASE_CLOCK = 4
    CHANNEL = 5
    BARRIER_INSTANCE = 6
    ACC_UNITS = 7
    PHASE_CLOCK = 8
    ATOMIC = 9
    LINE = 10
    ORDER_LOG = 11
    ORDER_PAGE = 12
    DESCRIPTOR = 13
    THREAD_PAGE = 14
    THREAD_CHANNEL = 15
    THREAD_FACTS = 16


class _Link(abi.Record):
    """What points at a node: a bucket, or the start of the node before."""

    next = abi.Pointer()


class _Node(abi.Record):
    link = abi.Nested(_Link)
    key = abi.Word()
    entry = abi.Bytes(0)


def state_table(cx: FunctionContext) -> StateTable:
    """The launch's table, which exists once `open_state_table` has run."""
    return StateTable(cx.worker.checks.arena.state_table.load())


def open_state_table(cx: FunctionContext) -> None:
    def create() -> None:
        root.store(arena.allocate(cx, StateTable.SIZE))
        buckets = arena.allocate(cx, _Link.SIZE << _FIRST_BUCKET_BITS)
        state_table(cx).assign(buckets=buckets, bucket_bits=_FIRST_BUCKET_BITS)

    root = cx.worker.checks.arena.state_table
    cx.if_(~exists(root.load()), create)


def entry(cx: FunctionContext, kind: Kind, name: Val, size: Operand) -> Val:
    """A pointer to the entry of `size` bytes under a name of up to 56 bits."""
    return _entry(cx, name | (kind << _KIND_SHIFT), size)


def find(cx: FunctionContext, kind: Kind, name: Val) -> Val:
    """A pointer to an entry, or null if there is none."""
    return _find(cx, name | (kind << _KIND_SHIFT))


def _bucket(table: StateTable, key: Val) -> _Link:
    index = (key * _GOLDEN_RATIO).lshr(64 - table.bucket_bits.load())
    return _Link.item(table.buckets.load(), index)


def _link_to(cx: FunctionContext, key: Val) -> _Link:
    """The link that points at the key's node, or the null one at the end of its chain."""

    def is_other(link: Val) -> tuple[Val, list[Val]]:
        node = _Node(_Link(link).next.load())
        found = exists(node.ptr)
        return cx.if_(found, lambda: [node.key.load().ne(key)], lambda: [found])[0], [link]

    def advance(link: Val) -> list[Val]:
        return [_Node(_Link(link).next.load()).link.ptr]

    return _Link(cx.while_(is_other, advance, [_bucket(state_table(cx), key).ptr])[0])


@support("noinline", shared=True)
def _entry(cx: FunctionContext, key: Val, size: Val) -> Val:
    node = _link_to(cx, key).next.load()
    (found,) = cx.if_(exists(node), lambda: [node], lambda: [_new_node(cx, key, size)])
    return _Node(found).entry


@support("noinline", shared=True)
def _find(cx: FunctionContext, key: Val) -> Val:
    node = _link_to(cx, key).next.load()
    return exists(node).select(_Node(node).entry, node)


def _push(head: Val, node: _Node) -> None:
    node.link.next.store(head.load())
    head.store(node.ptr)


@support(*COLD)
def _new_node(cx: FunctionContext, key: Val, size: Val) -> Val:
    table = state_table(cx)
    free, bits = _Node(table.free_nodes.load()), table.bucket_bits.load()

    def reuse() -> list[Val]:
        table.free_nodes.store(free.link.next.load())
        cx.clear(free.entry, size)
        return [free.ptr]

    def relink(pointer: Val) -> list[Val]:
        node = _Node(pointer)
        later = node.link.next.load()
        _push(_bucket(table, node.key.load()).next, node)
        return [later]

    def grow() -> None:
        old, buckets = table.buckets.load(), arena.allocate(cx, cx.constant(4 * _Link.SIZE) << bits)
        table.assign(buckets=buckets, bucket_bits=bits + 2)

        def move_chain(index: Val) -> None:
            first = _Link.item(old, index).next.load()
            cx.while_(lambda node: (exists(node), [node]), relink, [first])

        cx.for_(0, cx.constant(1) << bits, 1, move_chain)

    cx.if_((fetch_add(table.entry_count, 1) >> bits).ne(0), grow)
    (pointer,) = cx.if_(
        exists(free.ptr) & (key >> _KIND_SHIFT).eq(Kind.BARRIER_INSTANCE),
        reuse,
        lambda: [arena.allocate(cx, size + _Node.SIZE)],
    )
    _Node(pointer).key.store(key)
    _push(_bucket(table, key).next, _Node(pointer))
    return pointer


def remove_barrier_instance(cx: FunctionContext, name: Val) -> None:
    """Removes an entry that exists. All of this kind have one size, so the next reuses it."""
    table, link = state_table(cx), _link_to(cx, name | (Kind.BARRIER_INSTANCE << _KIND_SHIFT))
    node = _Node(link.next.load())
    link.next.store(node.link.next.load())
    _push(table.free_nodes, node)
    fetch_add(table.entry_count, -1)
