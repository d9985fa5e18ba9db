"""Running an Ascend C program, and reporting its findings and what has ended it."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from pypto_mlir.environment import ASC_REPORT, Checking
from pypto_mlir.errors import Finding, KernelError
from pypto_mlir.runtime.reporting.findings import error_for, warnings_for
from pypto_mlir.tools.ascendc.build import Build
from pypto_mlir.tools.ascendc.findings import create_table, read_findings
from pypto_mlir.tools.ascendc.reports import Reports

_SIGNAL_STATUS = 128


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


def _one_error(
    reports: Reports, findings: list[Finding], fault: KernelError | None
) -> KernelError | None:
    """All errors as one. That which has ended the program comes first."""
    errors = [*filter(None, [fault]), *reports.strict_errors()]
    for later in errors[1:]:
        errors[0].notes.append(later.report())
    return error_for(findings, errors[0] if errors else None)


def execute(build: Build, arguments: Sequence[str]) -> tuple[int, KernelError | None]:
    """The exit status as a shell would give it, and the errors. Warnings are printed."""
    with tempfile.TemporaryDirectory(dir=build.executable.parent) as folder:
        reports = Reports(Path(folder), build.executable, build.path, build.is_users)
        create_table(reports.folder)
        status = subprocess.call(
            [build.path, *arguments],
            executable=build.executable,
            env={**os.environ, ASC_REPORT.name: folder},
            close_fds=False,
        )
        fault = reports.fault() if status else None
        if not fault and status < 0 and -status not in (signal.SIGPIPE, signal.SIGINT):
            fault = KernelError(f"the program was ended by a signal ({signal.strsignal(-status)})")
        findings = read_findings(reports, build.problems)
        if build.checking is Checking.STRICT:
            findings = [replace(finding, severity="error") for finding in findings]
        error = _one_error(reports, findings, fault)
    for warning in warnings_for(findings):
        print(warning.report(), file=sys.stderr)
    return (status if status >= 0 else _SIGNAL_STATUS - status) or int(error is not None), error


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
