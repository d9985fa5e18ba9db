"""Running an Ascend C program, and saying why it ended if it did not end by itself."""

import linecache
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from pypto_mlir.environment import ASC_REPORT
from pypto_mlir.errors import KernelError, Position
from pypto_mlir.tools.ascendc.build import Build

_SIGNAL_STATUS = 128
_REPORT_FIELDS = 5
"""The number of fields that `write_report` in `host/faults.cpp` writes."""


@contextmanager
def _unwinding_on(number: signal.Signals) -> Iterator[None]:
    """Turns a signal into an exception, so that it stops the program and removes its files."""
    if signal.getsignal(number) is not signal.SIG_DFL:
        yield
        return
    signal.signal(number, lambda *_: sys.exit(_SIGNAL_STATUS + number))
    try:
        yield
    finally:
        signal.signal(number, signal.SIG_DFL)


def _position(file: str, line: int) -> Position:
    text = linecache.getline(file, line)
    return Position(file, line, len(text) - len(text.lstrip()) + 1 if text.strip() else 1)


def _crash_position(build: Build, frames: str) -> Position | None:
    from pypto_mlir.lowering.backend.llvm_tools import source_lines

    for file, line in source_lines(build.executable, frames.split()):
        if build.is_users(file):
            with suppress(ValueError, FileNotFoundError):  # Not in the working folder, or none is.
                file = str(Path(os.path.abspath(file)).relative_to(Path.cwd()))
            return _position(file, line)
    return None


def _reported_error(
    build: Build, message: str, where: str, file: str, line: str, frames: str
) -> KernelError:
    position = _position(file, int(line)) if file else _crash_position(build, frames)
    return KernelError(message, position, [f"  where: {where}"] if where else [])


def execute(build: Build, arguments: Sequence[str]) -> tuple[int, KernelError | None]:
    """The exit status as a shell would give it, and the fault or crash that ended the program."""
    with tempfile.NamedTemporaryFile(dir=build.executable.parent) as report:
        status = subprocess.call(
            [build.path, *arguments],
            executable=build.executable,
            env={**os.environ, ASC_REPORT.name: report.name},
            close_fds=False,
        )
        fields = os.fsdecode(report.read()).split("\0")
    error = None
    if status and len(fields) == _REPORT_FIELDS:
        error = _reported_error(build, *fields)
    elif status < 0 and -status not in (signal.SIGPIPE, signal.SIGINT):
        error = KernelError(f"the program was ended by a signal ({signal.strsignal(-status)})")
    return (status if status >= 0 else _SIGNAL_STATUS - status), error


def run(path: str, arguments: Sequence[str]) -> tuple[int, KernelError | None]:
    """Builds the program in a temporary folder, and executes it."""
    with (
        _unwinding_on(signal.SIGTERM),
        _unwinding_on(signal.SIGHUP),
        tempfile.TemporaryDirectory(prefix="pypto-asc-") as folder,
    ):
        build = Build(path, Path(folder))
        build.make()
        return execute(build, arguments)
