"""The host threads of a launch: the calling thread, and a pool of native helpers."""

import ctypes
import mmap
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import thread_pool
from pypto_mlir.lowering.abi.thread_pool import Member
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.lifetimes import keep_for_ever
from pypto_mlir.runtime.launch.core_memory import CoreMemory, Pages
from pypto_mlir.runtime.reporting.outcomes import Outcome, Printed
from pypto_mlir.runtime.settings import cpu_count

_SPIN_TIME = 20_000
"""In nanoseconds: longer than Python takes between two launches."""
_FORK_COST = 200
"""See `Job.fork_cost`. It is mostly that of moving a few cache lines there and back."""
_LONG_AGO = 1
"""A deadline that has passed. With 0 there would be none."""

NativeFunction = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
"""A native function behind MLIR's wrapper. Calling one releases the GIL."""

_libc = ctypes.CDLL(None)

# The places of the words that every launch touches. Going through records would double its time.
_LEADER = Member(abi.ORIGIN)
_ENTRY, _IS_RUNNING = _LEADER.job.entry.word, _LEADER.job.is_running.word
_REPORTS, _PAUSED = _LEADER.reports.word, abi.PAUSED
BLOCK_COUNT, _CANCELLED = abi.Launch(abi.ORIGIN).blocks.end.word, abi.Launch.cancelled.word
_THREADS, _SPIN = _LEADER.job.threads.word, _LEADER.job.spin_time.word


@cache
def _pool() -> dict[str, Any]:
    keep_for_ever(code := native_code.pool_code())
    return {symbol: NativeFunction(address) for symbol, address in code.addresses.items()}


class Plan(NamedTuple):
    """What a launch needs of a team."""

    threads: int
    core_bytes: int
    launch_bytes: int
    offered_threads: int
    """The threads that it could have had."""
    forks: bool = False
    """Whether the launching thread has all the cores, and hands their blocks to the helpers."""


class Team:
    """The memory and the helpers for one launch at a time. Both are made when first needed."""

    def __init__(self) -> None:
        self._pages = Pages(abi.MAX_THREADS * Member.SIZE)
        self._words = self._pages.words
        self._members: list[Member] = []
        self.memories: dict[int, CoreMemory] = {}
        """The cores of each member that has had work, by its index."""
        self._is_alone = True
        self.plan: Plan | None = None
        self._enrol()
        self._use_launch(Pages(mmap.PAGESIZE))
        leader = self._members[0]
        self._entry_call = self._c_pointer(leader.entry_call.ptr)
        self._pool_call = self._c_pointer(leader.pool_call)

    def _c_pointer(self, pointer: abi.HostPointer) -> ctypes.c_void_p:
        return ctypes.c_void_p(self._pages.address_of(pointer))

    def _use_launch(self, pages: Pages) -> None:
        """Makes these pages the place of the `abi.Launch` and its arguments."""
        self._launch_address = pages.address
        self.launch_words = pages.words.cast("B").cast("Q")
        for member in self._members:
            member.launch.store(pages.address)
        self._members[0].share.store(pages.address_of(abi.Launch(pages.start).blocks.ptr))

    def _enrol(self) -> bool:
        """Adds a member, unless the system has no thread to spare."""
        index, address_of = len(self._members), self._pages.address_of
        member = Member.item(self._pages.start, index)
        member.entry_call.assign(
            core=address_of(member.core),
            launch=address_of(member.launch),
            share=address_of(member.share),
            result=address_of(member.reports),
        )
        member.assign(
            pool_call=address_of(member.own_address),
            own_address=address_of(member.ptr),
            index=index,
        )
        if index > 0:
            member.launch.store(self._launch_address)
            if not self._start_helper(member):
                return False
        self._members.append(member)
        return True

    def _start_helper(self, member: Member) -> bool:
        serve = _pool()[thread_pool.SERVE]
        keep_for_ever(self._pages)
        for event in (member.started, member.finished):
            _libc.pthread_mutex_init(self._c_pointer(event.mutex), None)
            _libc.pthread_cond_init(self._c_pointer(event.condition), None)
        thread, argument = ctypes.c_void_p(), self._c_pointer(member.pool_call)
        return not _libc.pthread_create(ctypes.byref(thread), None, serve, argument)

    def _give_cores(self, index: int, size: int) -> None:
        """Gives a member new memory for its cores."""
        memory = CoreMemory(size)
        self._members[index].core.store(memory.address)
        if index == 0:
            # Python handles signals only between calls into native code, so this thread pauses.
            memory.worker.deadline.store(_LONG_AGO)
        self.memories[index] = memory

    def prepare(self, plan: Plan) -> None:
        """Finds the threads and memory of a plan. An interrupted team must not be used again."""
        while len(self._members) < plan.threads and self._enrol():
            pass
        threads = min(plan.threads, len(self._members))
        if self.launch_words.nbytes < plan.launch_bytes:
            self._use_launch(Pages(plan.launch_bytes))
        for index in range(1 if plan.forks else threads):
            if index not in self.memories or self.memories[index].size < plan.core_bytes:
                self._give_cores(index, plan.core_bytes)
        self._words[_THREADS] = threads
        self._words[_SPIN] = _SPIN_TIME if threads <= cpu_count() else 0
        self._allow_forks(plan.forks and threads > 1)
        self._is_alone, self.plan = threads == 1 or plan.forks, plan

    def _allow_forks(self, is_allowed: bool) -> None:
        leader = self._members[0]
        self.memories[0].worker.team.store(self._pages.address if is_allowed else 0)
        if is_allowed:
            fork = ctypes.cast(_pool()[thread_pool.FORK], ctypes.c_void_p).value
            leader.job.assign(fork=fork, fork_cost=_FORK_COST, credit=0)

    def run(self, entry: Callable[[Any], None], entry_address: int) -> int:
        """Runs the launch in `launch_words`, and tells whether there is anything to report.

        The arguments may be freed once this returns, so an exception first stops every thread.
        """
        words = self._words
        if self._is_alone:
            try:
                entry(self._entry_call)
                while (reports := words[_REPORTS]) == _PAUSED:
                    entry(self._entry_call)
            except BaseException:
                self.launch_words[_CANCELLED] = self.launch_words[BLOCK_COUNT]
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
        """What the threads have printed and diagnosed. This readies the team for another launch."""
        for member in self._members:
            member.reports.store(0)
        memories = self.memories.values()
        return (
            [printed for memory in memories if (printed := memory.take_output())],
            [outcome for memory in memories if (outcome := memory.take_outcome())],
        )


idle_teams: list[Team] = []
"""The teams that no launch is using. There are as many as there have been launches at once."""

# A child has none of its parent's threads.
os.register_at_fork(after_in_child=idle_teams.clear)
