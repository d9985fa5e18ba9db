"""`record()`, and the questions that a recording answers."""

import threading
from collections.abc import Callable, Sequence
from typing import Any, Self
from weakref import WeakKeyDictionary

from pypto_mlir.errors import KernelError, KernelWarning
from pypto_mlir.frontend.kernel import Translation
from pypto_mlir.lowering import abi
from pypto_mlir.runtime.debug.recorded.arrays import View
from pypto_mlir.runtime.debug.recorded.explanation import Explanation
from pypto_mlir.runtime.debug.recorded.history import History
from pypto_mlir.runtime.debug.recorded.launches import RecordedLaunch, Snapshots
from pypto_mlir.runtime.debug.recorded.mismatch import Mismatch
from pypto_mlir.runtime.debug.recorded.nans import FirstNaN
from pypto_mlir.runtime.debug.recorded.program import Program
from pypto_mlir.runtime.launch.executable import Executable, launch_recorders
from pypto_mlir.runtime.launch.irregularities import irregularities
from pypto_mlir.runtime.launch.thread_pool import BLOCK_COUNT

_programs = WeakKeyDictionary[Executable, Program]()


class Recording:
    """The launches of `@pl.jit` kernels inside a `with`, on any thread.

    It keeps a copy of their arguments, and answers by replaying them on that.
    """

    def __init__(self) -> None:
        self._history, self._snapshots = History(), Snapshots()
        self._lock = threading.RLock()
        self._arguments = list[Sequence[Any]]()
        """Those of each launch. Arrays go by their addresses, which no other must get."""

    def __enter__(self) -> Self:
        launch_recorders.append(self._record)
        irregularities.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        launch_recorders.remove(self._record)
        if self._record not in launch_recorders:
            irregularities.discard(self)

    def _record(
        self,
        executable: Executable,
        translate: Callable[..., Translation],
        arguments: Sequence[Any],
        blocks: int,
        run: Callable[[], object],
    ) -> None:
        packed, _owners = executable.pack(arguments)
        if (program := _programs.get(executable)) is None:
            program = _programs[executable] = Program(translate)
        packed[BLOCK_COUNT] = min(blocks, abi.max_blocks(program.kernel))
        launch = RecordedLaunch(program, executable.names, arguments, packed, self._snapshots)
        self._arguments.append(arguments)
        try:
            run()
        except (KernelError, KernelWarning):  # What it has done so far can still be explained.
            self._keep(launch)
            raise
        self._keep(launch)

    def _keep(self, launch: RecordedLaunch) -> None:
        with self._lock:
            launch.finish()
            launch.number = len(self._history.launches)
            self._history.launches.append(launch)

    def explain(self, array: Any, index: Any) -> Explanation:
        """Follows one element of an argument backwards, from its last store to the inputs."""
        view = View.of(array)
        with self._lock:
            return Explanation(self._history, view, view.checked_index(index))

    def first_nan(self) -> FirstNaN:
        """The op that first made a NaN or an infinity which reached an output."""
        with self._lock:
            return FirstNaN(self._history)

    def mismatch(
        self, array: Any, expected: Any, rtol: float | None = None, atol: float | None = None
    ) -> Mismatch:
        """What the elements that differ from `expected` have in common, and one of them explained.

        The tolerances default to those of `torch.testing.assert_close`. NaN matches NaN.
        """
        view = View.of(array)
        with self._lock:
            return Mismatch(self._history, view, expected, rtol, atol)

    def __repr__(self) -> str:
        names = [launch.program.name for launch in self._history.launches]
        kernels = f" of {', '.join(dict.fromkeys(names))}" if names else ""
        return f"<Recording of {len(names)} launch{'es' * (len(names) != 1)}{kernels}>"


def record() -> Recording:
    """A context manager that records launches, so that their results can be explained."""
    return Recording()
