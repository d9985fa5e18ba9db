"""Races between SIMT threads, by a full vector clock for each thread.

A trace has the events of each thread in program order. Threads are (block, linear index) pairs.
"""

from collections import Counter, defaultdict
from itertools import combinations
from typing import NamedTuple


class Access(NamedTuple):
    """`kind` is read, write, add or swap. `turn` counts the element's earlier atomics."""

    kind: str
    places: frozenset
    turn: int = 0

    @property
    def is_atomic(self):
        return self.kind in ("add", "swap")


class Fence(NamedTuple):
    is_for_grid: bool


class Barrier(NamedTuple):
    members: frozenset


def _conflict(one, other):
    kinds = {one.kind, other.kind}
    is_harmless = kinds <= {"add", "swap"} or kinds in ({"read"}, {"read", "swap"})
    return not is_harmless and bool(one.places & other.places)


def races(trace):
    """The racing pairs, each a set of two (thread, kind) pairs. All stored values differ."""
    left = {thread: list(reversed(events)) for thread, events in trace.items()}
    clocks = {thread: Counter({thread: 1}) for thread in trace}
    fenced = defaultdict(Counter)  # By thread and scope.
    released = defaultdict(Counter)  # By element and audience: a block, or None for all.
    turns, done = Counter(), []

    def is_ready(thread):
        event = left[thread][-1]
        if isinstance(event, Barrier):
            return all(left[member][-1:] == [event] for member in event.members)
        is_atomic = isinstance(event, Access) and event.is_atomic
        return not is_atomic or turns[event.places] == event.turn

    def run(thread):
        event, block = left[thread][-1], thread[0]
        members = event.members if isinstance(event, Barrier) else [thread]
        clock = Counter()
        for member in members:
            clock |= clocks[member]
        if isinstance(event, Fence):
            for scope in {False, event.is_for_grid}:
                fenced[thread, scope] = clock.copy()
        elif isinstance(event, Access):
            done.append((thread, event, clock.copy()))
            if event.is_atomic:
                turns[event.places] += 1
                for audience in (None, block):
                    clock |= released[event.places, audience]
                    released[event.places, audience] |= fenced[thread, audience is None]
        for member in members:
            left[member].pop()
            clocks[member] = clock + Counter({member: 1})

    while any(left.values()):
        run(next(thread for thread in left if left[thread] and is_ready(thread)))
    return {
        frozenset([(first, one.kind), (second, other.kind)])
        for (first, one, before), (second, other, after) in combinations(done, 2)
        if first != second and _conflict(one, other) and before[first] > after[first]
    }
