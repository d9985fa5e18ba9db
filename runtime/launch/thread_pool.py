"""The host threads of a launch: the calling thread, and a pool of native workers."""

import ctypes
import mmap
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.lowering.abi.thread_pool import Event, Job, Member
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.lifetimes import keep_for_ever
from pypto_mlir.runtime.launch.core_memory import CoreMemory, Outcome, Pages, Printed
from pypto_mlir.runtime.settings import cpu_count

_MAX_HELPERS = 64
_PATIENCE = 20_000
"""In nanoseconds: longer than Python takes between two launches."""

NativeFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""Calling one releases the GIL."""

_libc = ctypes.CDLL(None)
_ENTRY, _IS_RUNNING, _REPORTS = int(Job.ENTRY), int(Job.IS_RUNNING), int(Member.REPORTS)
_PAUSED = abi.PAUSED


@cache
def _pool() -> dict[str, Any]:
    keep_for_ever(code := native_code.pool_code())
    return {symbol: NativeFunction(address) for symbol, address in code.addresses.items()}


class Plan(NamedTuple):
    """What a launch needs of a team."""

    threads: int
    core_bytes: int
    launch_bytes: int


class Team:
    """The memory and the helpers for one launch at a time. Both are made when first needed."""

    def __init__(self) -> None:
        self._members = Pages((1 + _MAX_HELPERS) * thread_pool.MEMBER_BYTES)
        self._words = self._members.words
        self._launch = Pages(mmap.PAGESIZE)
        self._memories: dict[int, CoreMemory] = {}
        self._size = 0
        self._is_alone = True
        self.plan: Plan | None = None
        self.launch_bytes = self._launch.words.cast("B")
        self._entry_call = self._pointer(0, Member.ENTRY_CALL)
        self._pool_call = self._pointer(0, Member.POOL_CALL)
        self._enrol()

    def _address(self, member: int, word: int) -> int:
        return self._members.address + member * thread_pool.MEMBER_BYTES + word * abi.WORD_BYTES

    def _pointer(self, member: int, word: int) -> ctypes.c_void_p:
        return ctypes.c_void_p(self._address(member, word))

    def _set(self, member: int, word: int, value: int) -> None:
        self._words[member * Member.END + word] = value

    def _enrol(self) -> bool:
        """Adds a member, unless the system has no thread to spare."""
        index = self._size
        for offset, word in enumerate((Member.CORE, Member.LAUNCH, Member.SHARE, Member.REPORTS)):
            self._set(index, Member.ENTRY_CALL + offset, self._address(index, word))
        self._set(index, Member.POOL_CALL, self._address(index, Member.SELF))
        self._set(index, Member.SELF, self._address(index, 0))
        self._set(index, Member.INDEX, index)
        if index and not self._start_helper(index):
            return False
        self._size += 1
        return True

    def _start_helper(self, index: int) -> bool:
        serve = _pool()[thread_pool.SERVE]
        keep_for_ever(self._members)
        for event in (Member.STARTED, Member.FINISHED):
            _libc.pthread_mutex_init(self._pointer(index, event + Event.MUTEX), None)
            _libc.pthread_cond_init(self._pointer(index, event + Event.CONDITION), None)
        thread, argument = ctypes.c_void_p(), self._pointer(index, Member.POOL_CALL)
        return not _libc.pthread_create(ctypes.byref(thread), None, serve, argument)

    def prepare(self, plan: Plan) -> None:
        """If this is interrupted, the team must not be used again."""
        while self._size < plan.threads and self._enrol():
            pass
        threads = min(plan.threads, self._size)
        if self._launch.size < plan.launch_bytes:
            self._launch = Pages(plan.launch_bytes)
            self.launch_bytes = self._launch.words.cast("B")
        for index in range(threads):
            self._set(index, Member.LAUNCH, self._launch.address)
            memory = self._memories.get(index)
            if memory is None or memory.size < plan.core_bytes:
                memory = self._memories[index] = CoreMemory(plan.core_bytes)
                self._set(index, Member.CORE, memory.address)
        self._words[Member.SHARE] = self._launch.address
        # Python handles signals only between calls into native code, so this thread pauses.
        self._memories[0].words[abi.Worker.deadline.word] |= 1
        self._words[Job.THREADS] = threads
        self._words[Job.PATIENCE] = _PATIENCE if threads <= cpu_count() else 0
        self._is_alone, self.plan = threads == 1, plan

    def run(self, entry: Callable[[Any], None], entry_address: int) -> int:
        """Runs the launch in `launch_bytes`, and tells whether there is anything to report.

        The arguments may be freed once this returns, so an exception first stops every thread.
        """
        words = self._words
        if self._is_alone:
            try:
                entry(self._entry_call)
                while (reports := words[_REPORTS]) == _PAUSED:
                    entry(self._entry_call)
            except BaseException:
                launch = self._launch.words
                launch[abi.Launch.cancelled.word] = launch[abi.Share.end.word]
                if words[_REPORTS] == _PAUSED:
                    entry(self._entry_call)
                raise
            return reports
        pool, call = _pool(), self._pool_call
        words[_ENTRY] = entry_address
        try:
            pool[thread_pool.LAUNCH](call)
            while words[_IS_RUNNING]:
                pool[thread_pool.RESUME](call)
        except BaseException:
            pool[thread_pool.CANCEL](call)
            raise
        return words[_REPORTS]

    def take_reports(self) -> tuple[list[Printed], list[Outcome]]:
        for index in range(self._size):
            self._set(index, Member.REPORTS, 0)
        memories = self._memories.values()
        return (
            [printed for memory in memories if (printed := memory.take_output())],
            [outcome for memory in memories if (outcome := memory.take_outcome())],
        )


idle_teams: list[Team] = []
"""A launch takes one and puts it back, so there are as many as there have been launches at once."""

# A child has none of its parent's threads.
os.register_at_fork(after_in_child=idle_teams.clear)
