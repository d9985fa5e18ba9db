"""Races inside a vector core, with a set of ops for each pipe and a set of bytes for each op."""

from collections import defaultdict
from typing import NamedTuple


class Op(NamedTuple):
    pipe: str
    reads: frozenset
    writes: frozenset


class Core:
    def __init__(self):
        self.ops = []
        self.awaited = {pipe: set() for pipe in ("S", "V", "MTE2", "MTE3")}
        self.flags = {}
        self.unlocks = defaultdict(list)

    def _earlier(self, pipe):
        """What has finished once the earlier work of a pipe has."""
        return self.awaited[pipe] | {k for k, op in enumerate(self.ops) if op.pipe == pipe}

    def _wait(self, pipe, finished):
        self.awaited[pipe] |= finished
        if pipe == "S":
            for others in self.awaited.values():
                others |= self._earlier("S")

    def run(self, pipe, reads=(), writes=(), ids=()):
        """Gives whether the op races for sure, or else the global bytes that it must not change."""
        for id_ in ids:
            self.lock(pipe, id_)
        op = Op(pipe, frozenset(reads), frozenset(writes))
        finished = self.awaited[pipe] if pipe.startswith("MTE") else self._earlier(pipe)
        shared = defaultdict(set)
        for k, other in enumerate(self.ops):
            if k not in finished:
                shared["read"] |= (op.writes & other.reads) | (op.reads & other.writes)
                for byte in op.writes & other.writes:
                    shared[byte[0]].add(byte)
        self.ops.append(op)
        if pipe == "S" and not writes:
            self._wait("S", set())
        for id_ in ids:
            self.unlock(pipe, id_)
        return bool(shared["read"] or shared["Vec"]) or shared["x"]

    def set(self, source, target):
        self.flags[source, target] = self._earlier(source)

    def wait(self, source, target):
        self._wait(target, self.flags.pop((source, target)))

    def lock(self, pipe, id_):
        self._wait(pipe, set().union(*(ops for by, ops in self.unlocks[id_] if by != pipe)))

    def unlock(self, pipe, id_):
        self.unlocks[id_].append((pipe, self._earlier(pipe)))

    def barrier(self, pipe):
        for drained in self.awaited if pipe == "ALL" else [pipe]:
            self._wait("S" if pipe == "ALL" else pipe, self._earlier(drained))
