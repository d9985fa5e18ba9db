"""A pipelined loop as the device runs it: a graph of every op that is executed, and no clocks.

An op touches cells, which are any hashable names. A core is "cube", 0 or 1.
"""

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

OVERTAKING = ("MTE2", "MTE3")


class Op(NamedTuple):
    """One run of a line. `key` is the same in the serial order and under the schedule."""

    key: tuple
    line: str
    core: object
    pipe: str
    reads: frozenset
    writes: frozenset
    mutexes: frozenset


class Signal(NamedTuple):
    """Work on a pipe after the wait follows that on the pipe of each set of the same name."""

    core: object
    pipe: str
    name: tuple
    is_wait: bool


def delay(stage, preload):
    return preload * (stage // 2) + stage % 2 if preload else 0


def schedule(tasks, stages, preload):
    """The pairs of a task and a stage, beat by beat. Stages -1 and `stages` are statements."""
    delays = {-1: 0, **{stage: delay(stage, preload) for stage in range(stages)}, stages: 0}
    beats = range(tasks + max(delays.values()))
    turns = ((beat - late, stage) for beat in beats for stage, late in delays.items())
    return [(task, stage) for task, stage in turns if 0 <= task < tasks]


def races(trace):
    """The lines of the ops that conflict with no chain between them, and if they share a core."""
    issued = defaultdict(int)  # Sets of ops are bits.
    awaited, sent = defaultdict(int), defaultdict(int)
    released = defaultdict(lambda: defaultdict(int))
    ops, before = [], []
    for step in trace:
        thread = step.core, step.pipe
        if isinstance(step, Signal) and step.is_wait:
            awaited[thread] |= sent[step.name]
        elif isinstance(step, Signal):
            sent[step.name] |= issued[thread] | awaited[thread]
        else:
            for mutex in step.mutexes:
                for pipe, done in released[step.core, mutex].items():
                    awaited[thread] |= done if pipe != step.pipe else 0
            before.append(awaited[thread] | (0 if step.pipe in OVERTAKING else issued[thread]))
            issued[thread] |= 1 << len(ops)
            ops.append(step)
            for mutex in step.mutexes:
                released[step.core, mutex][step.pipe] = issued[thread] | awaited[thread]
    return {
        (frozenset((first.line, second.line)), first.core == second.core)
        for (i, first), (j, second) in combinations(enumerate(ops), 2)
        if not before[j] >> i & 1
        if first.writes & (second.reads | second.writes) or first.reads & second.writes
    }


def dataflow(trace):
    """The writes that each op reads, and the last write of each cell."""
    last, seen = {}, {}
    for op in (step for step in trace if isinstance(step, Op)):
        seen[op.key] = op.line, {last.get(cell) for cell in op.reads}
        last.update(dict.fromkeys(op.writes, op.key))
    return seen, last
