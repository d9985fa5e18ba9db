"""The folder in which a program leaves what it has to report, and its places in the source."""

import linecache
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from pypto_mlir.errors import KernelError, Position


def line_position(file: str, line: int) -> Position:
    """The position of a line's first word."""
    text = linecache.getline(file, line)
    return Position(file, line, len(text) - len(text.lstrip()) + 1 if text.strip() else 1)


class Reports(NamedTuple):
    folder: Path
    executable: Path
    source: str
    is_users: Callable[[str], bool]

    def rows(self, name: str, width: int) -> list[list[str]]:
        """The fields that each call of `leave_fields` in `host/faults.cpp` has added to a file."""
        path = self.folder / name
        *fields, _ = os.fsdecode(path.read_bytes() if path.exists() else b"").split("\0")
        return [fields[end - width : end] for end in range(width, len(fields) + 1, width)]

    def positions_of(self, *addresses: int) -> list[Position]:
        """The user's lines for addresses of code, and for the calls that these are inlined at."""
        from pypto_mlir.lowering.backend.llvm_tools import source_lines

        known = [hex(address) for address in addresses if address]
        lines = source_lines(self.executable, known) if known else []
        return [line_position(self._spelled(f), line) for f, line in lines if self.is_users(f)]

    def _spelled(self, file: str) -> str:
        """A file of the line tables, whose names are absolute, as the user would name it."""
        with suppress(ValueError, OSError):  # Not in the working folder, or there is none.
            if os.path.samefile(file, self.source):
                return self.source
            return str(Path(os.path.abspath(file)).relative_to(Path.cwd()))
        return file

    def fault(self) -> KernelError | None:
        """The fault or the crash that has ended the program."""
        for message, where, frames, file, line in self.rows("fault", 5):
            stack = self.positions_of(*(int(frame, 16) for frame in frames.split()))
            position = line_position(file, int(line)) if file else next(iter(stack), None)
            return KernelError(message, position, [f"  where: {where}"] if where else [])
        return None

    def strict_errors(self) -> list[KernelError]:
        """The host's own warnings, which it prints itself unless they count as errors."""
        rows = self.rows("warnings", 3)
        return [KernelError(text, line_position(file, int(line))) for text, file, line in rows]
