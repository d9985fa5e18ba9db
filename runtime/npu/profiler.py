"""The shim for `torch_npu.profiler`. It lists a script's launches, and has no figures for them."""

import csv
import json
import os
import tempfile
import warnings
from collections.abc import Callable
from enum import Enum
from pathlib import Path
from typing import Any

from pypto_mlir.runtime.npu.refusals import Refusing, RefusingEnumType

NO_FIGURES = (
    "torch_npu.profiler has no figures under pypto-mlir, which runs kernels on the host: it lists "
    "the launches, and gives each duration as nan"
)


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
            table = csv.writer(file)
            table.writerow(("Name", "Type", "Duration(us)", "Block Dim"))
            table.writerows((name, name, "nan", blocks) for name, blocks in profiler.launches)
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
        self.launches: list[tuple[str, int]] = []
        """The kernel's name and the block count of each launch in the latest active steps."""
        self._schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self._on_trace_ready = on_trace_ready
        self._is_running = self._is_recording = False

    def __enter__(self) -> "profile":
        warnings.warn(NO_FIGURES, stacklevel=2)
        self._begin_step()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def start(self) -> None:
        warnings.warn(NO_FIGURES, stacklevel=2)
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
            _observers().remove(self._record)
            if self._on_trace_ready:
                self._on_trace_ready(self)

    def _begin_step(self) -> None:
        self._is_running = True
        # By name, so that `torch.profiler.schedule` serves too.
        if not self._schedule(self.step_num).name.startswith("RECORD"):
            self._save()
        elif not self._is_recording:
            self._is_recording, self.launches = True, []
            _observers().append(self._record)

    def _record(self, name: str, blocks: int) -> None:
        self.launches.append((name, blocks))

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes a Chrome trace, with each launch as an instant whose time stamp is its number."""
        events = [
            {"name": name, "ph": "i", "ts": number, "pid": 0, "tid": 0, "args": {"blocks": blocks}}
            for number, (name, blocks) in enumerate(self.launches)
        ]
        Path(path).write_text(json.dumps(events), encoding="utf-8")


def _observers() -> list[Callable[[str, int], None]]:
    from pypto_mlir.runtime.launch.executable import launch_observers  # It imports the dialects.

    return launch_observers
