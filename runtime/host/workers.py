"""Threads that run native jobs while the calling thread goes on in Python."""

import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pypto_mlir.runtime.host.stacks import start_thread

_SWITCH_SECONDS = 0.0002
"""A job needs the GIL between native calls, and Python would make it wait 5 ms each time."""


class Workers:
    """Runs jobs on up to `count` threads besides the caller's. No thread outlives the `with`.

    So a fork, which waits for the compiler's lock, never comes amid a job.
    """

    def __init__(self, count: int) -> None:
        self._spare = 0 if sys.is_finalizing() else count
        self._running = 0
        self._lock = threading.Condition(threading.Lock())
        self._waiting = deque[Callable[[], Any]]()
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        self._usual_interval = sys.getswitchinterval()

    def __enter__(self) -> Self:
        sys.setswitchinterval(min(_SWITCH_SECONDS, self._usual_interval))
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._waiting.clear()
        sys.setswitchinterval(self._usual_interval)
        self._join()

    def start(self, job: Callable[[], Any]) -> None:
        with self._lock:
            self._waiting.append(job)
            if self._spare:
                with suppress(RuntimeError):  # Then `finish` runs the job.
                    self._threads.append(start_thread(self._serve))
                    self._spare -= 1

    def finish(self) -> None:
        """Helps with the jobs until all are done, and raises the first error of any."""
        while job := self._next():
            job()
        self._join()
        if self._errors:
            raise self._errors[0]

    def _next(self) -> Callable[[], Any] | None:
        with self._lock:
            return self._waiting.popleft() if self._waiting else None

    def _serve(self) -> None:
        while True:
            with self._lock:
                if not self._waiting:
                    self._spare += 1
                    return
                job = self._waiting.popleft()
                self._running += 1
            try:
                job()
            except BaseException as error:
                self._errors.append(error)
            with self._lock:
                self._running -= 1
                self._lock.notify()

    def _join(self) -> None:
        """Puts Ctrl-C off while a job runs, as LLVM would crash if Python exited under it."""
        interrupt = None
        while self._running:
            try:
                with self._lock:
                    self._lock.wait_for(lambda: not self._running)
            except BaseException as error:
                interrupt = error
        for thread in self._threads:
            thread.join()
        if interrupt:
            raise interrupt
