"""The race checker's memory: one hash table, whose entries start as zeros and never move."""

from enum import IntEnum
from typing import NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.checks import arena
from pypto_mlir.lowering.emit.builder import POINTER, Operand, Val, address_of
from pypto_mlir.lowering.emit.context import COLD, FunctionContext, support

WORD = abi.WORD_BYTES
CORE_BITS = 7
"""A launch has at most 96 cores."""
MAX_RIVALS, RIVAL_WORDS = 8, 4

_KIND_SHIFT = 56
_FIRST_BUCKET_BITS = 6
_GOLDEN_RATIO = 0x9E3779B97F4A7C15


class Words(NamedTuple):
    """A record of 64-bit words."""

    pointer: Val

    def field(self, word: Operand) -> Val:
        return self.pointer.at(word * WORD)

    def __call__(self, word: Operand) -> Val:
        return self.field(word).load()

    def set(self, word: Operand, value: Operand) -> None:
        self.field(word).store(value)

    def add(self, word: Operand, amount: Operand) -> Val:
        """Gives what the word held before."""
        before = self(word)
        self.set(word, before + amount)
        return before

    def follow(self, word: Operand) -> "Words":
        return Words(self.field(word).load(POINTER))


class Ledger(IntEnum):
    BUCKETS = 0
    BUCKET_BITS = 1
    ENTRIES = 2
    SPARE = 3
    """Meetings that are over, for reuse."""
    OUTPUTS = 4
    """0, or points at a count and then the start and end of each buffer that may be written."""
    RIVAL_COUNT = 5
    RIVALS = 6
    """See `lowering.checks.races.shadow_memory`."""
    END = RIVALS + MAX_RIVALS * RIVAL_WORDS


class Kind(IntEnum):
    PAGE = 0
    CORE = 1
    FLAG = 2
    MUTEX = 3
    RELEASE = 4
    TURNS = 5
    MEETING = 6
    PHASES = 7
    PHASE_CLOCK = 8


class _Node(IntEnum):
    NEXT = 0
    KEY = 1
    ENTRY = 2


def ledger(cx: FunctionContext) -> Words:
    """It exists once `open_ledger` has run."""
    return Words(cx.worker.checks.launch.races.load())


def open_ledger(cx: FunctionContext) -> None:
    def create() -> None:
        root.store(arena.allocate(cx, Ledger.END * WORD))
        ledger(cx).set(Ledger.BUCKETS, arena.allocate(cx, WORD << _FIRST_BUCKET_BITS))
        ledger(cx).set(Ledger.BUCKET_BITS, _FIRST_BUCKET_BITS)

    root = cx.worker.checks.launch.races
    cx.if_(address_of(root.load()).eq(0), create)


def exists(record: Words) -> Val:
    return address_of(record.pointer).ne(0)


def entry(cx: FunctionContext, kind: Kind, name: Val, size: Operand) -> Words:
    """The entry of `size` bytes under a name of up to 56 bits."""
    return Words(_entry(cx, name | (kind << _KIND_SHIFT), size))


def _bucket(table: Words, key: Val) -> Val:
    index = (key * _GOLDEN_RATIO).lshr(64 - table(Ledger.BUCKET_BITS))
    return table.follow(Ledger.BUCKETS).field(index)


def _link_to(cx: FunctionContext, key: Val) -> Words:
    """The word that points at the key's node, or the null one at the end of its chain."""

    def is_other(link: Val) -> tuple[Val, list[Val]]:
        node = Words(link).follow(_Node.NEXT)
        found = exists(node)
        return cx.if_(found, lambda: [node(_Node.KEY).ne(key)], lambda: [found])[0], [link]

    first = _bucket(ledger(cx), key)
    return Words(cx.while_(is_other, lambda link: [link.load(POINTER)], [first])[0])


@support("noinline")
def _entry(cx: FunctionContext, key: Val, size: Val) -> Val:
    node = _link_to(cx, key).follow(_Node.NEXT)
    (found,) = cx.if_(exists(node), lambda: [node.pointer], lambda: [_new_node(cx, key, size)])
    return Words(found).field(_Node.ENTRY)


def _push(head: Val, node: Words) -> None:
    node.set(_Node.NEXT, head.load())
    head.store(node.pointer)


@support(*COLD)
def _new_node(cx: FunctionContext, key: Val, size: Val) -> Val:
    table = ledger(cx)
    spare, bits = table.follow(Ledger.SPARE), table(Ledger.BUCKET_BITS)

    def reuse() -> list[Val]:
        table.set(Ledger.SPARE, spare(_Node.NEXT))
        cx.clear(spare.field(_Node.ENTRY), size)
        return [spare.pointer]

    def relink(pointer: Val) -> list[Val]:
        node = Words(pointer)
        later = node.follow(_Node.NEXT)
        _push(_bucket(table, node(_Node.KEY)), node)
        return [later.pointer]

    def grow() -> None:
        old = table.follow(Ledger.BUCKETS)
        table.set(Ledger.BUCKETS, arena.allocate(cx, cx.constant(4 * WORD) << bits))
        table.set(Ledger.BUCKET_BITS, bits + 2)

        def move_chain(index: Val) -> None:
            cx.while_(lambda p: (exists(Words(p)), [p]), relink, [old.follow(index).pointer])

        cx.for_(0, cx.constant(1) << bits, 1, move_chain)

    cx.if_((table.add(Ledger.ENTRIES, 1) >> bits).ne(0), grow)
    (pointer,) = cx.if_(
        exists(spare) & (key >> _KIND_SHIFT).eq(Kind.MEETING),
        reuse,
        lambda: [arena.allocate(cx, size + _Node.ENTRY * WORD)],
    )
    Words(pointer).set(_Node.KEY, key)
    _push(_bucket(table, key), Words(pointer))
    return pointer


def forget_meeting(cx: FunctionContext, name: Val) -> None:
    """Removes an entry that exists. All meetings have one size, so the next takes its memory."""
    link = _link_to(cx, name | (Kind.MEETING << _KIND_SHIFT))
    node = link.follow(_Node.NEXT)
    link.set(_Node.NEXT, node(_Node.NEXT))
    _push(ledger(cx).field(Ledger.SPARE), node)
    ledger(cx).add(Ledger.ENTRIES, -1)
