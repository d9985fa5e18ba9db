"""The shim for `torch_npu.profiler`. Its figures are the estimates of `pypto_mlir.profile`."""

import csv
import os
import tempfile
import warnings
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

from pypto_mlir.errors import Diagnostic
from pypto_mlir.runtime.npu.refusals import Refusing, RefusingEnumType

ESTIMATES = (
    "torch_npu.profiler gives estimates under pypto-mlir, which runs kernels on the host: each "
    "duration comes from a model of the card, and none is measured"
)
_COLUMNS = ("Name", "Type", "Duration(us)", "Block Dim", "Note")
_ESTIMATED = "estimated by pypto-mlir, not measured on a device"


class _Choice(Enum, metaclass=RefusingEnumType):
    pass


class ProfilerActivity(_Choice):
    CPU, NPU = range(2)


class ProfilerLevel(_Choice):
    Level_none, Level0, Level1, Level2 = range(4)


class AiCMetrics(_Choice):
    AiCoreNone, PipeUtilization, ArithmeticUtilization, ResourceConflictRatio = range(4)
    Memory, MemoryL0, MemoryUB, MemoryAccess, L2Cache = range(4, 9)


class ExportType(_Choice):
    Text, Db = range(2)


class ProfilerAction(_Choice):
    NONE, WARMUP, RECORD, RECORD_AND_SAVE = range(4)


class _ExperimentalConfig(Refusing):
    """The choice among the card's counters, of which there are none here."""

    def __init__(self, *settings: Any, **named_settings: Any) -> None:
        pass


def schedule(
    wait: int = 0, active: int = 1, warmup: int = 0, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], ProfilerAction]:
    """Makes the function that gives each step's action, as `torch.profiler.schedule` does."""
    if active < 1 or min(wait, warmup, repeat, skip_first) < 0:
        raise ValueError("a profiler's schedule needs an active step, and no negative count")
    cycle = wait + warmup + active

    def action(step: int) -> ProfilerAction:
        done, place = divmod(step - skip_first, cycle)
        if done < 0 or 0 < repeat <= done or place < wait:
            return ProfilerAction.NONE
        if place < wait + warmup:
            return ProfilerAction.WARMUP
        return ProfilerAction.RECORD if place < cycle - 1 else ProfilerAction.RECORD_AND_SAVE

    return action


def tensorboard_trace_handler(
    dir_name: str | os.PathLike[str] | None = None,
    worker_name: str | None = None,
    analyse_flag: bool = True,
    async_mode: bool = False,
) -> Callable[["profile"], None]:
    """Writes `kernel_details.csv` and `trace_view.json` to a new folder inside `dir_name`."""

    def write(profiler: profile) -> None:
        os.makedirs(parent := dir_name or ".", exist_ok=True)
        run = tempfile.mkdtemp("_ascend_pt", f"{worker_name or 'host'}_", parent)
        (folder := Path(run, "ASCEND_PROFILER_OUTPUT")).mkdir()
        with open(folder / "kernel_details.csv", "w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([_COLUMNS, *profiler._rows()])
        profiler.export_chrome_trace(folder / "trace_view.json")

    return write


class profile(Refusing):
    """A profiler like `torch.profiler.profile`. Its options for what to measure have no effect."""

    def __init__(
        self,
        *,
        schedule: Callable[[int], ProfilerAction] | None = None,
        on_trace_ready: Callable[["profile"], None] | None = None,
        **options: Any,
    ) -> None:
        self.step_num = 0
        self._profile: Any = None
        """That of the latest active steps."""
        self._refused: list[tuple[int, tuple[Any, ...]]] = []
        """The row of each launch that it lacks, and how many launches come before that."""
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready
        self._is_running = self._is_recording = False

    def __enter__(self) -> "profile":
        warnings.warn(ESTIMATES, stacklevel=2)
        self._begin_step()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        warnings.warn(ESTIMATES, stacklevel=2)
        self._begin_step()

    def step(self) -> None:
        if self._schedule(self.step_num).name == "RECORD_AND_SAVE":
            self._save()
        self.step_num += 1
        if self._is_running:
            self._begin_step()

    def stop(self) -> None:
        self._is_running = False
        self._save()

    def _save(self) -> None:
        if self._is_recording:
            self._is_recording = False
            self._profile.__exit__()
            if self._on_trace_ready:
                self._on_trace_ready(self)

    def _begin_step(self) -> None:
        self._is_running = True
        # By name, so that `torch.profiler.schedule` serves too.
        if not self._schedule(self.step_num).name.startswith("RECORD"):
            self._save()
        elif not self._is_recording:
            # Only now, since the profiler imports the compiler.
            from pypto_mlir.runtime.profiling.session import Profile

            self._profile, self._refused = Profile(on_refusal=self._note_refusal).__enter__(), []
            self._is_recording = True

    def _note_refusal(self, name: str, blocks: int, refusal: Diagnostic) -> None:
        row = name, name, "nan", blocks, f"no estimate: {refusal.message}"
        self._refused.append((len(self._profile.launches), row))

    def _rows(self) -> list[tuple[Any, ...]]:
        rows = list[tuple[Any, ...]]()
        for launch in self._profile.launches:
            untimed, time = " and ".join(launch.estimate.untimed), f"{launch.estimated_us:.3f}"
            note = f"no estimate: the model does not time {untimed}" if untimed else _ESTIMATED
            rows.append((launch.name, launch.name, "nan" if untimed else time, launch.blocks, note))
        for position, row in reversed(self._refused):
            rows.insert(position, row)
        return rows

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the estimated timeline of the latest active steps."""
        from pypto_mlir.runtime.profiling.trace import trace_text

        launches = self._profile.launches if self._profile else []
        Path(path).write_text(trace_text(launches), encoding="utf-8")
