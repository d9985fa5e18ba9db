"""The sinks for a launch's warnings and printed text."""

import sys
from dataclasses import dataclass, field

from pypto_mlir.environment import Checking
from pypto_mlir.errors import KernelWarning, StrictError
from pypto_mlir.runtime.settings import checking


@dataclass
class Report:
    """Collects the warnings and output of launches. Override its methods to send them elsewhere."""

    warnings: list[KernelWarning] = field(default_factory=list)
    output: str = ""

    def warn(self, warning: KernelWarning) -> None:
        self.warnings.append(warning)

    def write(self, text: str) -> None:
        self.output += text


class _Console(Report):
    def warn(self, warning: KernelWarning) -> None:
        if checking() is Checking.STRICT:
            raise StrictError(warning.message, warning.position, warning.notes)
        warning.issue()

    def write(self, text: str) -> None:
        if (stream := sys.stdout) is not None:
            encoding = getattr(stream, "encoding", None) or "utf-8"
            stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
            stream.flush()


CONSOLE: Report = _Console()
"""The default sink: Python's warning filters, and standard output."""
