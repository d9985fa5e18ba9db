"""`profile()`, and the launches that it collects."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

from pypto_mlir.chip import DEFAULT_CHIP
from pypto_mlir.errors import NotSupported
from pypto_mlir.runtime.host.files import replace_file
from pypto_mlir.runtime.host.float_environment import in_default_environment
from pypto_mlir.runtime.launch.executable import Executable, launch_profilers
from pypto_mlir.runtime.launch.irregularities import irregularities
from pypto_mlir.runtime.profiling.analysis import analyse
from pypto_mlir.runtime.profiling.comparison import Comparison, compare
from pypto_mlir.runtime.profiling.events import Replay
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.launch import Launch, launches_of
from pypto_mlir.runtime.profiling.program import Program
from pypto_mlir.runtime.profiling.text import profile_text

_SPANS, _SPANS_IN_ALL, _SPANS_OF_LATER_LAUNCHES = 12_000, 500_000, 300
"""The ops that timelines keep, at some hundred bytes each. A script may launch without end."""
_programs = WeakKeyDictionary[Executable, Program]()


class Profile:
    """The launches inside a `with`, on any thread, with their counts and estimated times."""

    def __init__(
        self,
        chip: str = DEFAULT_CHIP,
        warm: bool = False,
        figures: Mapping[str, float] | None = None,
        on_refusal: Callable[[str, int, NotSupported], None] | None = None,
    ) -> None:
        """`on_refusal` is told of a launch that cannot be profiled, which otherwise raises."""
        self.launches = list[Launch]()
        self._figures = Figures.of(chip, {} if figures is None else figures)
        self._is_warm, self._on_refusal = bool(warm), on_refusal
        self._known = WeakKeyDictionary[Program, dict[bytes, Launch]]()
        self._spans = 0

    def __enter__(self) -> Self:
        if self._profile in launch_profilers:
            raise RuntimeError("this profile is already running")
        launch_profilers.append(self._profile)
        irregularities.add(self)
        return self

    def __exit__(self, *_: object) -> None:
        launch_profilers.remove(self._profile)
        irregularities.discard(self)

    def _profile(
        self,
        executable: Executable,
        translate: Callable[..., Any],
        arguments: Sequence[Any],
        blocks: int,
        run: Callable[[], object],
    ) -> None:
        packed, _owners = executable.pack(arguments)
        try:
            if (program := _programs.get(executable)) is None:
                program = _programs[executable] = Program(translate)
        except NotSupported as refusal:
            run()
            return self._refuse(executable.kernel_name, blocks, refusal)
        replay = Replay(program, arguments, packed, blocks)
        run()
        try:
            self.launches.append(in_default_environment(lambda: self._launch_of(program, replay)))
        except NotSupported as refusal:
            self._refuse(program.name, blocks, refusal)

    def _refuse(self, name: str, blocks: int, refusal: NotSupported) -> None:
        if self._on_refusal is None:
            raise refusal
        self._on_refusal(name, blocks, refusal)

    def _launch_of(self, program: Program, replay: Replay) -> Launch:
        events, known = replay.run(self._figures), self._known.setdefault(program, {})
        if (launch := known.get(digest := events.digest())) is None:
            most_spans = _SPANS if self._spans < _SPANS_IN_ALL else _SPANS_OF_LATER_LAUNCHES
            launch = known[digest] = analyse(events, self._figures, self._is_warm, most_spans)
            self._spans += len(launch.timeline.spans)
        return launch

    @property
    def estimated_us(self) -> float:
        """The sum over all launches. The host's time between them is not in it."""
        return sum(launch.estimated_us for launch in self.launches)

    def compare(self, other: "Profile | Launch") -> Comparison:
        """Which of the two is faster and why, or that the model cannot tell."""
        return compare(self.launches, launches_of(other))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes `profile.txt`, `profile.html` and Perfetto's `trace.json` into a folder."""
        from pypto_mlir.runtime.profiling.page import page_text
        from pypto_mlir.runtime.profiling.trace import trace_text

        launches = list(self.launches)
        texts = {
            "profile.txt": f"{profile_text(launches)}\n",
            "profile.html": page_text(launches),
            "trace.json": trace_text(launches),
        }
        os.makedirs(folder, exist_ok=True)
        for name, text in texts.items():
            replace_file(Path(folder, name), text.encode())

    def __str__(self) -> str:
        return profile_text(self.launches)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from pypto_mlir.runtime.profiling.page import notebook_html

        return notebook_html(self.launches)


def profile(
    chip: str = DEFAULT_CHIP, *, warm: bool = False, figures: Mapping[str, float] | None = None
) -> Profile:
    """A context manager that counts what launches do, and estimates their time on the card.

    `chip` is `950PR`, `950PR-small` or `950DT`. With `warm`, a launch finds its data in L2.
    `figures` replaces constants of the model, by their names in docs/timing-figures.md.
    """
    return Profile(chip, warm, figures)
