"""A plain model of SIMT threads: Python itself runs their source, as one generator for each.

There are no masks. A thread runs alone until it calls something that involves others, and stops
there with its *place*: the calls and the trips of loops that it is in, and then the call itself.
Places compare in the order of execution. So the threads of a warp that have the least place are
the active lanes of that call, and the others are waiting further on.

Warps take turns, one such call at a time, and all blocks are alive together.
"""

import ast
import itertools
import math
from collections import namedtuple
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from types import SimpleNamespace

import numpy as np

from reference.simt.thread_values import (
    DTYPES,
    I32,
    U32,
    U64,
    Container,
    InvalidProgram,
    Range,
    Scalar,
    cast,
    maximum,
    minimum,
    typed,
)

WARP = 32
MOST_TURNS = 100_000
Dim3 = namedtuple("Dim3", "x y z")


def _dim3(numbers):
    return Dim3(*(Scalar(U32, number) for number in numbers))


def coordinates(index, sizes):
    """Those of a linear index, with x fastest."""
    return _dim3([index % sizes[0], index // sizes[0] % sizes[1], index // (sizes[0] * sizes[1])])


def _bits(positions):
    return sum(1 << position for position in positions)


# Operations of a warp. Each maps the active lanes' arguments to their results, both by lane.


def _same_for_all(function):
    return lambda calls: dict.fromkeys(calls, function(calls))


def _each_alone(function):
    return lambda calls: {lane: function(*arguments) for lane, arguments in calls.items()}


def _each_with_the_others(function):
    return lambda calls: {lane: function(calls, lane, *own) for lane, own in calls.items()}


def _voters(calls):
    return [lane for lane, arguments in calls.items() if arguments[-1]]


def _reduction(combine):
    def tree(calls):
        values = {lane: value for lane, (value,) in calls.items()}
        for distance in (16, 8, 4, 2, 1):
            pairs = {}
            for lane, value in values.items():
                pairs.setdefault(lane % distance, []).append(value)
            values = {lane: reduce(combine, pair) for lane, pair in pairs.items()}
        return values[0]

    return _same_for_all(tree)


_SOURCES = {
    "shfl": lambda rank, control, size: control % size,
    "shfl_up": lambda rank, control, size: rank - control,
    "shfl_down": lambda rank, control, size: rank + control,
    "shfl_xor": lambda rank, control, size: rank ^ control,
}


def _warp_shuffle(source_of, calls, lane, value, control, width=WARP):
    width = int(width)
    source = source_of(lane % width, int(control), width)
    other = lane - lane % width + source
    return calls[other][0] if 0 <= source < width and other in calls else value


def _group_shuffle(source_of, calls, lane, group, value, control):
    source = source_of(group.rank, int(control), len(group.lanes))
    exists = 0 <= source < len(group.lanes) and group.lanes[source] in calls
    return calls[group.lanes[source]][1] if exists else value


@dataclass
class Group:
    """A segment or a subset, as the member in `lane` holds it."""

    lanes: list
    lane: int
    meta_rank: int = 0
    meta_size: int = 1

    @property
    def rank(self):
        return self.lanes.index(self.lane)

    def thread_rank(self):
        return Scalar(U32, self.rank)

    def size(self):
        return Scalar(U32, len(self.lanes))

    def meta_group_rank(self):
        return Scalar(U32, self.meta_rank)

    def meta_group_size(self):
        return Scalar(U32, self.meta_size)


def _group_vote(result_of):
    def vote(calls):
        voters = set(_voters(calls))
        return {
            lane: result_of([member in voters for member in group.lanes])
            for lane, (group, _) in calls.items()
        }

    return vote


def _binary_partition(calls):
    voters, groups = set(_voters(calls)), {}
    for lane, (parent, _) in calls.items():
        side = [member for member in parent.lanes if (member in voters) == (lane in voters)]
        is_split = side != parent.lanes
        groups[lane] = Group(side, lane, int(is_split and lane in voters), 1 + is_split)
    return groups


def _same_bits(lhs, rhs):
    return repr(lhs.number) == repr(rhs.number)


_UPDATES = {
    "add": lambda old, value: old + value,
    "sub": lambda old, value: old - value,
    "max": maximum,
    "min": minimum,
    "exch": lambda old, value: value,
    "cas": lambda old, compare, value: value if _same_bits(old, compare) else old,
    "and": lambda old, value: old & value,
    "or": lambda old, value: old | value,
    "xor": lambda old, value: old ^ value,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}


def _atomic(update, target, offset, *operands):
    old = target[tuple(offset)]
    target[tuple(offset)] = update(old, *(cast(operand, target.dtype) for operand in operands))
    return old


COLLECTIVES = {
    "warp_active_mask": _same_for_all(lambda calls: Scalar(U32, _bits(calls))),
    "warp_ballot": _same_for_all(lambda calls: Scalar(U32, _bits(_voters(calls)))),
    "warp_all": _same_for_all(lambda calls: Scalar(I32, len(_voters(calls)) == len(calls))),
    "warp_any": _same_for_all(lambda calls: Scalar(I32, bool(_voters(calls)))),
    "warp_reduce_add": _reduction(_UPDATES["add"]),
    "warp_reduce_max": _reduction(maximum),
    "warp_reduce_min": _reduction(minimum),
    **{f"warp_{k}": _each_with_the_others(partial(_warp_shuffle, f)) for k, f in _SOURCES.items()},
    **{k: _each_with_the_others(partial(_group_shuffle, f)) for k, f in _SOURCES.items()},
    **{f"atomic_{k}": _each_alone(partial(_atomic, f)) for k, f in _UPDATES.items()},
    "coalesced_threads": _each_with_the_others(lambda calls, lane: Group(list(calls), lane)),
    "binary_partition": _binary_partition,
    "any": _group_vote(lambda votes: Scalar(I32, any(votes))),
    "all": _group_vote(lambda votes: Scalar(I32, all(votes))),
    "ballot": _group_vote(lambda votes: Scalar(U32, sum(v << k for k, v in enumerate(votes)))),
    "sync": dict.fromkeys,
    "syncthreads": dict.fromkeys,
}
"""The builtins and the methods of groups at which a thread stops. A method gets its group first."""


def _lanewise(function, dtype=None):
    return lambda value: Scalar(dtype or value.dtype, function(value.number))


def _nothing(*arguments):
    """A fence or a delay. Memory is sequentially consistent here."""


class Thread:
    """A thread's state. Its source knows it as `simt`, so the other builtins are its methods."""

    cast, min, max = staticmethod(cast), staticmethod(minimum), staticmethod(maximum)
    abs = staticmethod(_lanewise(abs))
    sqrt = staticmethod(_lanewise(lambda x: math.sqrt(x) if x >= 0 else math.nan))
    popcount = staticmethod(_lanewise(int.bit_count, I32))
    ffs = staticmethod(_lanewise(lambda x: (x & -x).bit_length(), I32))
    threadfence = threadfence_block = nop = staticmethod(_nothing)

    def __init__(self, grid, block, block_number, index):
        self._grid, self._block = grid, block
        self.block_number, self.index, self.lane = block_number, index, index % WARP
        self._path = []

    def thread_idx(self):
        return coordinates(self.index, self._block)

    def block_idx(self):
        return coordinates(self.block_number, self._grid)

    def block_dim(self):
        return _dim3(self._block)

    def grid_dim(self):
        return _dim3(self._grid)

    def linear_thread_idx(self):
        return Scalar(U32, self.index)

    def lane_id(self):
        return Scalar(I32, self.lane)

    def warp_size(self):
        return Scalar(I32, WARP)

    def lanemask_eq(self):
        return Scalar(I32, 1 << self.lane)

    def lanemask_lt(self):
        return Scalar(I32, _bits(range(self.lane)))

    def lanemask_le(self):
        return self.lanemask_lt() | self.lanemask_eq()

    def lanemask_gt(self):
        return ~self.lanemask_le()

    def lanemask_ge(self):
        return ~self.lanemask_lt()

    def this_thread_block(self):
        return SimpleNamespace(
            scope="block",
            thread_rank=self.linear_thread_idx,
            size=lambda: Scalar(U32, math.prod(self._block)),
        )

    def this_grid(self):
        threads, blocks = math.prod(self._block), math.prod(self._grid)
        return SimpleNamespace(
            scope="grid",
            thread_rank=lambda: Scalar(U64, self.block_number * threads + self.index),
            size=lambda: Scalar(U64, blocks * threads),
            block_rank=lambda: Scalar(U64, self.block_number),
        )

    def tiled_partition(self, parent, size):
        size = int(size)
        first = self.lane - self.lane % size
        rank, count = int(parent.thread_rank()) // size, int(parent.size()) // size
        return Group(list(range(first, first + size)), self.lane, rank, count)

    # What `_Rewriter` adds to the source calls these.

    @contextmanager
    def inside(self, site):
        self._path += [site, 0]
        yield
        del self._path[-2:]

    def next_trip(self):
        self._path[-1] += 1

    def call(self, site, helper, *arguments):
        with self.inside(site):
            return (yield from helper(self, *arguments))

    def stop(self, site, name, *arguments):
        return Stop([*self._path, site], name, arguments)


Stop = namedtuple("Stop", "place name arguments")


def _parsed(template, **holes):
    """The statement `template`, with a node or a list of nodes for each name in `holes`."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node):
            return holes.get(node.id, node)

        def visit_Expr(self, node):
            return holes.get(getattr(node.value, "id", None)) or self.generic_visit(node)

    return Filler().visit(ast.parse(template).body[0])


class _Rewriter(ast.NodeTransformer):
    """Turns functions into generators of `Stop`s. Sites are numbered in the order of execution."""

    def __init__(self, module):
        self.helpers = {node.name for node in module.body if isinstance(node, ast.FunctionDef)}
        self.literals = {}
        self._sites = itertools.count()

    def _visit_in_order(self, node, *fields):
        for field in fields:
            old = getattr(node, field)
            new = [*map(self.visit, old)] if isinstance(old, list) else self.visit(old)
            setattr(node, field, new)
        return node

    def visit_FunctionDef(self, node):
        parameters = ["simt", *(parameter.arg for parameter in node.args.args)]
        names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
        assigned = {name.id for name in names if isinstance(name.ctx, ast.Store)}
        node.body[:0] = [_parsed(f"{name} = 0") for name in assigned.difference(parameters)]
        template = f"def {node.name}({', '.join(parameters)}):\n yield from ()\n BODY"
        return _parsed(template, BODY=self._visit_in_order(node, "body").body)

    def visit_Constant(self, node):
        if type(node.value) not in (int, float):
            return node
        self.literals[name := f"literal_{len(self.literals)}"] = typed(node.value)
        return ast.Name(name, ast.Load())

    def visit_Assign(self, node):
        return self._visit_in_order(node, "value", "targets")

    def visit_BoolOp(self, node):
        return _parsed("bool(VALUE)", VALUE=self.generic_visit(node)).value

    def visit_For(self, node):
        self._visit_in_order(node, "iter")
        template = f"with simt.inside({next(self._sites)}):\n LOOP"
        node.body = [_parsed("simt.next_trip()"), *self._visit_in_order(node, "body").body]
        return _parsed(template, LOOP=node)

    def visit_While(self, node):
        template = f"with simt.inside({next(self._sites)}):\n while simt.next_trip() or TEST: BODY"
        self._visit_in_order(node, "test", "body")
        return _parsed(template, TEST=node.test, BODY=node.body)

    def visit_Call(self, node):
        function, arguments = self.generic_visit(node).func, node.args
        if isinstance(function, ast.Name) and function.id in self.helpers:
            template = f"yield from simt.call({next(self._sites)}, {function.id}, ARGUMENTS)"
            return _parsed(template, ARGUMENTS=arguments).value
        if not isinstance(function, ast.Attribute) or function.attr not in COLLECTIVES:
            return node
        if getattr(function.value, "id", None) != "simt":
            arguments = [function.value, *arguments]
        elif function.attr.startswith("atomic") and not isinstance(arguments[1], ast.List):
            element, *operands = arguments
            offset = ast.List(getattr(element.slice, "elts", [element.slice]), ast.Load())
            arguments = [element.value, offset, *operands]
        template = f"yield simt.stop({next(self._sites)}, {function.attr!r}, ARGUMENTS)"
        return _parsed(template, ARGUMENTS=arguments).value


def _functions_of(source):
    module = ast.parse(source)
    rewriter = _Rewriter(module)
    code = compile(ast.fix_missing_locations(rewriter.visit(module)), "<threads>", "exec")
    pl = SimpleNamespace(range=Range, simt=None, **{f"DT_{d.name}": d for d in DTYPES})
    namespace = {"pl": pl, "min": minimum, "max": maximum, **rewriter.literals}
    exec(code, namespace)
    return namespace


class _Warp:
    def __init__(self, block_number, generators):
        self.block_number, self._generators, self.stops = block_number, generators, {}
        self._resume(dict.fromkeys(range(len(generators))))

    def _resume(self, results):
        for lane, result in results.items():
            try:
                self.stops[lane] = self._generators[lane].send(result)
            except StopIteration:
                self.stops.pop(lane, None)
        self.next = min(self.stops.values(), key=lambda stop: stop.place, default=None)

    @property
    def barrier(self):
        """The scope of the barrier at which the warp waits, if it does."""
        if self.next.name == "sync":
            return getattr(self.next.arguments[0], "scope", None)
        return "block" if self.next.name == "syncthreads" else None

    def is_all_at(self, place):
        return [stop.place for stop in self.stops.values()] == [place] * len(self._generators)

    def step(self):
        place, name, _ = self.next
        calls = {lane: stop.arguments for lane, stop in self.stops.items() if stop.place == place}
        self._resume(COLLECTIVES[name](calls))
        return name


def _ready(warp, warps):
    """The warps that take a step in this one's turn: itself, all those at its barrier, or none."""
    if not (scope := warp.barrier):
        return [warp]
    members = [w for w in warps if scope == "grid" or w.block_number == warp.block_number]
    return members if all(member.is_all_at(warp.next.place) for member in members) else []


@dataclass(frozen=True)
class Tile:
    """An argument of which each block gets a copy."""

    array: np.ndarray


def _argument(value):
    if isinstance(value, Tile):
        return Container(value.array.copy())
    return Container(value) if isinstance(value, np.ndarray) else value


def run(source, entry, grid, block, arguments, *, backwards=False):
    """Runs the function `entry` of `source`, and gives the names of the collectives that ran.

    `grid` and `block` have three sizes. An argument is a `Scalar`, a `Tile`, or an array, which is
    changed in place. With `backwards` the last warp takes its turn first.
    """
    function, warps, executed = _functions_of(source)[entry], [], set()
    firsts = range(0, threads := math.prod(block), WARP)
    order = reversed if backwards else iter
    for number in order(range(math.prod(grid))):
        shared = [_argument(value) for value in arguments]
        for first in order(firsts):
            indices = range(first, min(first + WARP, threads))
            generators = [function(Thread(grid, block, number, k), *shared) for k in indices]
            warps.append(_Warp(number, generators))
    for _ in range(MOST_TURNS):
        if not any(warp.next for warp in warps):
            return executed
        stepped = [each.step() for warp in warps if warp.next for each in _ready(warp, warps)]
        if not stepped:
            raise InvalidProgram("some threads miss a barrier")
        executed.update(stepped)
    raise InvalidProgram("the threads do not end")
