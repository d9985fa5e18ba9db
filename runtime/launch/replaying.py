"""Running a launch once more, instrumented, and on copies of its memory."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.arguments import layout_of
from pypto_mlir.passes.analysis.flow import written_parameters
from pypto_mlir.runtime.launch import stopping
from pypto_mlir.runtime.launch.arguments import Words, address_word
from pypto_mlir.runtime.launch.executable import Executable
from pypto_mlir.runtime.launch.forms import SIZE
from pypto_mlir.runtime.launch.live_memory import Buffer
from pypto_mlir.runtime.launch.tensor_lists import ListUse, buffer_table, merged
from pypto_mlir.runtime.launch.thread_pool import BLOCK_COUNT, Team
from pypto_mlir.runtime.reporting.outcomes import Outcome


def bytes_at(address: int, size: int) -> np.ndarray[Any, Any]:
    """A view of live memory that cannot change it."""
    memory = memoryview((ctypes.c_char * max(size, 0)).from_address(address))
    return np.frombuffer(memory.toreadonly(), np.uint8)


class ReplayCode(Executable):
    """A kernel that logs for a `Watcher`. It runs on the caller's team, and reports nothing."""

    def prepare(self, team: Team, packed: Words) -> None:
        team.prepare(self.plan_for(packed[BLOCK_COUNT], 1))

    def replay(self, team: Team, packed: Words, watcher: stopping.Watcher) -> list[Outcome]:
        team.launch_words[: len(packed)] = packed
        team.launch_words[abi.Launch.monitor.word] = watcher.pages.address
        token = stopping.watcher.set(watcher)
        try:
            team.run(stopping.with_stops(self._entry), self._entry_address)
        finally:
            stopping.watcher.reset(token)
            _, outcomes = team.take_reports()
        return outcomes


class Span(NamedTuple):
    """Memory that one or more arguments share."""

    start: int
    end: int
    is_written: bool


class Reach:
    """The memory that a launch can reach."""

    def __init__(self, kernel: pl.KernelOp, arguments: Sequence[Any], packed: Words) -> None:
        self.written = written_parameters(kernel)
        self.address_words = {
            position: word
            for position, slot in enumerate(layout_of(kernel.body.block.arg_types).slots)
            if (word := address_word(slot)) is not None and packed[word]
        }
        """For each parameter that is given an array, the word of the launch with its address."""
        self.lists = ListUse.of(kernel)
        self.listed = self.lists.entries(arguments) if self.lists else []
        parts = [
            Span(packed[word], packed[word] + packed[word + SIZE], position in self.written)
            for position, word in self.address_words.items()
        ]
        parts += [Span(*entry.buffer[:2], self.writes(entry.buffer)) for entry in self.listed]
        self.spans = [
            Span(start, end, any(part.is_written and start <= part.start < end for part in parts))
            for start, end, *_ in merged([Buffer(*part[:2], True, None, None) for part in parts])
        ]

    def writes(self, listed: Buffer) -> bool:
        return bool(self.lists and self.lists.writes and listed.is_writable)

    def must_copy(self, span: Span) -> bool:
        """Whether a replay would change it. That of a list has addresses written into it."""
        return span.is_written or bool(self.lists)


class Relocation:
    """A launch whose memory lies in `copies`, one for each span of its reach."""

    def __init__(self, reach: Reach, packed: Words, copies: list[np.ndarray[Any, Any]]) -> None:
        self._reach, self.copies, self.packed = reach, copies, packed[:]
        for word in reach.address_words.values():
            self.packed[word] = self._moved(packed[word])
        if reach.lists:
            self._table = buffer_table([(copy.ctypes.data, len(copy), True) for copy in copies])
            self.packed += self._table[0]

    def _moved(self, address: int) -> int:
        pairs = zip(self._reach.spans, self.copies, strict=True)
        inside = ((span, copy) for span, copy in pairs if span.start <= address < span.end)
        return next((copy.ctypes.data + address - span.start for span, copy in inside), address)

    def redirect_lists(self) -> None:
        """Points the descriptors of lists at the copies, once those have been filled."""
        for entry in self._reach.listed:
            ctypes.c_uint64.from_address(self._moved(entry.word)).value = self._moved(entry.address)
