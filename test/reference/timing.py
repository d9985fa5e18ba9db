"""The timing model in plain Python, with a step for each op, each line of GM and each cycle.

Calls on a `Core` build a graph of times, in program order. `Launch.cycles` then works it out.
"""

import heapq
import itertools
import math
from collections import Counter, defaultdict
from fractions import Fraction
from typing import NamedTuple

# Vector functions


class Op(NamedTuple):
    """An executed op of a vector function. Each register or mask is written once."""

    name: str
    dtype: str
    """Such as `f32` or `i32`; for `astype`, such as `f32 to f16`."""
    reads: tuple
    writes: tuple
    addresses: tuple = ()
    """Of each block of a block-mode access, or each lane of a gather or a scatter."""


class Value:
    """A register or a mask."""

    def __init__(self, is_mask=False):
        self.is_mask = is_mask


class Loop(NamedTuple):
    trips: list
    """For each, a list of `Op`, `Loop` and `Barrier`."""


class Barrier(NamedTuple):
    mode: str


class Cost(NamedTuple):
    kind: str
    hold: int
    latency: int


def _rows(*rows):
    return {name: Cost(*cost) for names, *cost in rows for name in names.split()}


_ARITHMETIC = _rows(
    ("add sub adds subs abs_sub", "plain", 1, 3),
    ("mul muls prelu leaky_relu muls_cast", "plain", 1, 4),
    ("mul_add_dst mul_dst_add axpy", "plain", 1, 5),
)
_COSTS = _ARITHMETIC | _rows(
    ("addc subc mull", "plain", 2, 3),
    ("max min maxs mins relu abs neg and_ or_ xor not_ shift_left shift_right", "plain", 1, 2),
    ("select move arange full create_mask update_mask update_mask_slowly", "plain", 1, 2),
    ("eq ne lt le gt ge", "plain", 1, 4),
    ("astype truncate", "plain", 2, 4),
    ("exp exp_sub", "special", 4, 13),
    ("div sqrt", "special", 4, 14),
    ("ln", "special", 4, 15),
    ("reduce_max reduce_min", "cross-lane", 1, 13),
    ("reduce_sum", "cross-lane", 1, 19),
    ("reduce_blocks pair_reduce_sum", "cross-lane", 1, 10),
    ("full_of_lane interleave de_interleave pack unpack", "cross-lane", 1, 8),
    ("gather_lanes unsqueeze", "cross-lane", 4, 15),
    ("squeeze", "cross-lane", 5, 15),
    ("histograms", "cross-lane", 8, 15),
    ("load", "load", 1, 6),
    ("load_pair load_ds", "load", 2, 6),
    ("store", "store", 1, 9),
    ("store_pair", "store", 2, 10),
)
_QUICK_CASTS = {"f32 to f16", "f16 to f32", "f32 to bf16", "bf16 to f32"}
SLOTS = {"ALU": 2, "special": 2, "cross-lane": 1, "memory": 2, "store": 1, "slow load": 1}


def _most_alike(numbers, modulus):
    return max(Counter(number % modulus for number in numbers).values())


def _cost(name, dtype, addresses):
    is_integer, blocks = dtype[0] in "iu", [address // 32 for address in addresses]
    if name == "load_blocks":
        return Cost("load", max(2, _most_alike(set(blocks), 16)), 6)
    if name == "store_blocks":
        hold = max(2, _most_alike(blocks, 8))
        return Cost("store", hold, 8 + hold)
    if name in ("gather", "scatter"):
        hold = max(8, _most_alike({address // 8 for address in addresses}, 64))
        return Cost("load" if name == "gather" else "store", hold, 30)
    cost = _COSTS[name]
    if is_integer and name in _ARITHMETIC:
        return cost._replace(hold=2)
    if is_integer and name in ("abs", "neg"):
        return Cost("plain", 2, 3)
    if is_integer and name == "reduce_sum":
        return cost._replace(latency=13)
    if name == "astype" and dtype in _QUICK_CASTS:
        return cost._replace(hold=1)
    if cost.kind == "special" and dtype == "f16" and name != "exp_sub":
        return Cost("special", 8, cost.latency + 5)
    return cost


def _instructions(op):
    """The chain of instructions that an op stands for."""
    if op.name in ("log2", "log10"):
        return [_cost("ln", op.dtype, ()), _cost("muls", op.dtype, ())]
    return [_cost(op.name, op.dtype, op.addresses)] * (4 if op.dtype in ("i64", "u64") else 1)


def _slots(cost):
    """For how many cycles an instruction takes each slot."""
    hold = cost.hold
    return {
        "plain": {"ALU": hold},
        "special": {"ALU": 2, "special": hold},
        "cross-lane": {"ALU": 1, "cross-lane": hold},
        "load": {"memory": hold, "slow load": hold if hold > 1 else 0},
        "store": {"memory": hold, "store": hold},
    }[cost.kind]


def ops_of(body, loop=None):
    """Each op in the order executed, with its innermost loop."""
    for item in body:
        if isinstance(item, Loop):
            for trip in item.trips:
                yield from ops_of(trip, item)
        elif isinstance(item, Op):
            yield item, loop


def _spills(body):
    """By the `id` of a loop, how many registers and masks too many are live in it at once."""

    def excess(values):
        masks = sum(value.is_mask for value in values)
        return max(len(values) - masks - 32, 0) + max(masks - 7, 0)

    after, spills = set(), Counter()
    for op, loop in reversed(list(ops_of(body))):
        before = after - set(op.writes) | set(op.reads)
        spills[id(loop)] = max(spills[id(loop)], excess(before), excess(after))
        after = before
    return spills


class _Schedule:
    def __init__(self, body):
        self.front, self.end = Fraction(0), 0
        self.queue, self.taken, self.ready = [], Counter(), {}
        self.last_held = {"load": -math.inf, "store": -math.inf}
        self.earliest = Counter()
        self.spills = _spills(body)
        self.front += 40 * self.spills[id(None)]  # Code outside every loop counts as one trip.
        self.run(body)

    def run(self, body):
        for item in body:
            {Op: self.op, Loop: self.loop, Barrier: self.barrier}[type(item)](item)

    def loop(self, loop):
        self.front = math.ceil(self.front) + 5
        for trip in loop.trips:
            self.front += 40 * self.spills[id(loop)]
            self.run(trip)
            self.front = math.ceil(self.front)

    def barrier(self, barrier):
        first, gap, later = {
            "VST_VLD": ("store", 16, ["load"]),
            "VST_VST": ("store", 16, ["store"]),
            "VLD_VST": ("load", 25, ["store"]),
            "VV_ALL": ("store", 16, ["load", "store"]),
        }[barrier.mode]
        for kind in later:
            self.earliest[kind] = max(self.earliest[kind], self.last_held[first] + gap)

    def op(self, op):
        if op.name == "update_mask_slowly":
            self.front += 20
        ready = max((self.ready[value] for value in op.reads), default=0)
        for cost in _instructions(op):
            ready = self.start(cost, ready) + cost.latency
        self.ready.update(dict.fromkeys(op.writes, ready))
        self.end = max(self.end, ready)

    def start(self, cost, ready):
        if len(self.queue) == 48:
            self.front = max(self.front, heapq.heappop(self.queue))
        ready = max(ready, math.floor(self.front), self.earliest[cost.kind])
        self.front += Fraction(1, 5)
        needs = [(slot, k) for slot, cycles in _slots(cost).items() for k in range(cycles)]
        start = ready
        while any(self.taken[slot, start + k] == SLOTS[slot] for slot, k in needs):
            start += 1
        self.taken.update((slot, start + k) for slot, k in needs)
        heapq.heappush(self.queue, start)
        if cost.kind in self.last_held:
            self.last_held[cost.kind] = max(self.last_held[cost.kind], start + cost.hold - 1)
        return start


def call_cycles(body):
    return 30 + _Schedule(body).end


# Tile ops, products and transfers on the chip


def _up(number, step):
    return -(-number // step) * step


def tile_op_cycles(cost, rows, columns, width, adjoins):
    """`width` is the bytes of the widest element."""
    if adjoins:
        return 30 + math.ceil(rows * columns * width / 256) * cost
    return 30 + rows * math.ceil(columns * width / 256) * cost + 4 * rows


def product_cycles(m, n, k, width):
    rate, k0 = {4: (1, 8), 2: (16, 16), 1: (32, 32), 0.5: (64, 64)}[width]
    return 2 + _up(m, 16) / 16 * _up(n, 16) / 16 * _up(k, k0) / rate


def move_cycles(source, target, elements, size, *, is_dual=False, transposes=False):
    """`size` is the bytes written."""
    if source == "Mat":
        return 13 + size / (256 if target in ("Left", "Right") else 32)
    if source == "Vec":
        return 100 + size / 128
    return 100 + max(elements / 64, size / 128) * (4 if transposes else 1) / (2 if is_dual else 1)


# Global memory

L2_BYTES = 128 << 20


class Chip(NamedTuple):
    cube: int
    vector: int
    hbm: int


CHIPS = {"950PR": Chip(32, 64, 980), "950PR-small": Chip(28, 56, 980), "950DT": Chip(32, 64, 1930)}


class Transfer(NamedTuple):
    tensor: str
    first: int
    """The offset of its first row. Like `pitch` and `length`, it counts bytes."""
    rows: int
    pitch: int
    length: int
    loads: bool
    stores: bool
    """An atomic sum does both."""

    def runs(self):
        if self.pitch == self.length:
            return [(self.first, self.rows * self.length)]
        return [(self.first + row * self.pitch, self.length) for row in range(self.rows)]


class Memory:
    def __init__(self, hbm, warm):
        self.hbm, self.never = hbm, 0 if warm else -math.inf
        self.filled, self.last_uses = 0, defaultdict(dict)
        self.busy, self.busy_until = 0, 0

    def serve(self, transfer, start):
        """Gives the time at which the transfer's pipe is free."""
        runs, last_use = transfer.runs(), self.last_uses[transfer.tensor]
        lines = [n for at, size in runs for n in range(at // 128, (at + size - 1) // 128 + 1)]
        # A line that two runs share is moved twice, but can miss only once.
        miss = 128 * sum(self.filled - last_use.get(n, self.never) >= L2_BYTES for n in set(lines))
        self.filled += miss
        last_use.update(dict.fromkeys(lines, self.filled))

        size, service = 128 * len(lines), 0
        from_hbm = (1.2 if runs[0][1] < 256 else 1) * miss / self.hbm
        if transfer.loads:
            service += from_hbm + (size - miss) / 3200
        if transfer.stores and self.filled > L2_BYTES:
            service += 1.25 * from_hbm + (size - miss) / 3200
        elif transfer.stores:
            service += size / 3200
        self.busy += service
        self.busy_until = max(self.busy_until, start) + service
        return max(self.busy_until, start + max(40, size / 85))


# The timeline


class Time:
    """`delay` after the latest of some times. With none, it is unknown until it is `settle`d."""

    def __init__(self, *earlier, delay=0):
        self.value, self.delay = None, delay
        self.earlier, self.unknown, self.later = [], 0, []
        self.when_known = None
        self.follow(*earlier)

    def follow(self, *earlier):
        self.earlier += earlier
        self.unknown += len(earlier)
        for time in earlier:
            time.later.append(self)

    def __add__(self, delay):
        return Time(self, delay=delay)

    def settle(self, value):
        self.value, known = value, [self]
        while known:
            time = known.pop()
            if time.when_known:
                time.when_known(time.value)
            for later in time.later:
                later.unknown -= 1
                if not later.unknown:
                    later.value = max(earlier.value for earlier in later.earlier) + later.delay
                    known.append(later)


class Pipe:
    def __init__(self, origin):
        self.free = self.done = origin
        self.awaited = origin


class Core:
    """`half` tells the two vector cores of a mixed block apart."""

    def __init__(self, launch, origin, kind, block, half):
        self.launch, self.kind, self.block, self.half = launch, kind, block, half
        self.number = len(launch.cores)
        self.now = origin
        """How far pipe S has come."""
        self.pipes = defaultdict(lambda: Pipe(origin))
        self.flags, self.releases, self.turns = {}, defaultdict(dict), Counter()
        self.phases, self.gm_line, self.busy = {}, None, Counter()

    def _drained(self, pipe):
        """When a set or an unlock takes effect, which cannot be before S has come to it."""
        return Time(self.now, self.pipes[pipe].done, self.pipes[pipe].awaited)

    def _wait(self, pipe, *times):
        if pipe == "S":
            self.now = Time(self.now, *times)
        else:
            self.pipes[pipe].awaited = Time(self.pipes[pipe].awaited, *times)

    def _turn(self, *key):
        self.turns[key] += 1
        return self.turns[key]

    def _issue(self, pipe, ids, free_after, latency, phase):
        """`phase` is None, or the bytes of Acc that the op has a phase on and if that is final."""
        for id_ in ids:
            self.lock(pipe, id_)
        self.now += 12
        state = self.pipes[pipe]
        start = Time(self.now, state.free, state.awaited)
        state.free = free_after(start)
        state.done = Time(state.done, state.free + latency)
        if phase:
            acc, is_final = phase
            if acc in self.phases:
                start.follow(self.phases[acc][0])
                state.done.follow(self.phases[acc][1])
            if is_final:
                self.phases[acc] = start, state.done
        for id_ in ids:
            self.unlock(pipe, id_)

    def run(self, pipe, cycles, ids=(), phase=None):
        """Any op on a pipe but a transfer to or from GM."""
        self.busy[pipe] += cycles
        self._issue(pipe, ids, lambda start: start + cycles, 90 if pipe == "M" else 0, phase)

    def transfer(self, pipe, transfer, ids=(), phase=None):
        def free_after(start):
            return self.launch.enqueue(transfer, start, self.number)

        self._issue(pipe, ids, free_after, 280 if transfer.stores else 570, phase)

    def tile_element(self, ids):
        for id_ in ids:
            self.lock("S", id_)
        self.now += 10
        for id_ in ids:
            self.unlock("S", id_)

    def gm_element(self, tensor, offset, reads):
        line = tensor, offset // 64
        self.now += 580 if reads and line != self.gm_line else 10
        self.gm_line = line

    def set_flag(self, source, target, id_):
        self.flags[source, target, id_] = self._drained(source)

    def wait_flag(self, source, target, id_):
        self._wait(target, self.flags.pop((source, target, id_)) + 10)

    def lock(self, pipe, id_):
        self._wait(pipe, *(time + 10 for by, time in self.releases[id_].items() if by != pipe))

    def unlock(self, pipe, id_):
        self.releases[id_][pipe] = self._drained(pipe)

    def barrier(self, pipe):
        self._wait(pipe, self.pipes[pipe].done)

    def barrier_all(self):
        self._wait("S", *map(self._drained, list(self.pipes)))

    def _events(self, mode, id_, is_set):
        """The counters that a set or a wait uses."""
        if mode == "INTER_BLOCK":
            return [(mode, self.kind, id_)]
        if mode == "INTER_SUBBLOCK":
            return [(mode, self.block, id_)]
        if self.kind == "vector":
            return [("up" if is_set else "down", self.block, self.half, id_)]
        halves = [id_ // 16] if mode == "UNICAST_BLOCK" else [0, 1]
        return [("down" if is_set else "up", self.block, half, id_ % 16) for half in halves]

    def set_event(self, pipe, id_, mode):
        for event in self._events(mode, id_, is_set=True):
            self.launch.meetings[event, self._turn("set", event)].follow(self._drained(pipe))

    def wait_event(self, pipe, id_, mode):
        for event in self._events(mode, id_, is_set=False):
            arrived = self.launch.meetings[event, self._turn("wait", event)]
            self._wait(pipe, arrived + (1000 if mode == "INTER_BLOCK" else 100))

    def sync_all(self, kinds):
        if self.kind in kinds:
            self.barrier_all()
            arrived = self.launch.meetings[kinds, self._turn(kinds)]
            arrived.follow(self.now)
            self.now = arrived + 1000


class Launch:
    def __init__(self, kinds, blocks, chip="950PR", warm=False):
        """`kinds` are those of a block's cores, such as `("cube", "vector", "vector")`."""
        self.places = CHIPS[chip].cube if "cube" in kinds else CHIPS[chip].vector
        self.memory = Memory(CHIPS[chip].hbm, warm)
        self.meetings = defaultdict(Time)
        self.pending, self.order = [], itertools.count()
        self.origins, self.cores = [Time() for _ in range(blocks)], []
        for block, origin in enumerate(self.origins):
            for k, kind in enumerate(kinds):
                self.cores.append(Core(self, origin, kind, block, max(k - 1, 0)))

    def _at(self, time, rank, action):
        """Runs an action once all that is earlier has run; at the same time, by rank."""
        order = next(self.order)
        time.when_known = lambda value: heapq.heappush(self.pending, (value, rank, order, action))

    def enqueue(self, transfer, start, core):
        free = Time()
        self._at(start, core, lambda value: free.settle(self.memory.serve(transfer, value)))
        return free

    def cycles(self):
        """Call it once, after every core's last op."""
        ends, waiting = [Time() for _ in self.origins], self.origins[self.places :]
        for core in self.cores:
            core.barrier_all()
            ends[core.block].follow(core.now)
        for end in ends:
            self._at(end, -1, lambda value: waiting and waiting.pop(0).settle(value))
        for origin in self.origins[: self.places]:
            origin.settle(0)
        while self.pending:
            value, _, _, action = heapq.heappop(self.pending)
            action(value)
        return max(end.value for end in ends)
