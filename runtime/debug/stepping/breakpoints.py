"""The breakpoints that are set at the prompt. As in pdb, they last as long as the process."""

import os
from dataclasses import dataclass
from itertools import count

from pypto_mlir.frontend.debug_info import Statement


def canonical(file: str) -> str:
    return file if file.startswith("<") and file.endswith(">") else os.path.abspath(file)


@dataclass
class Breakpoint:
    number: int
    file: str
    line: int
    condition: str | None
    is_temporary: bool
    is_enabled: bool = True
    hits: int = 0

    def is_at(self, statement: Statement) -> bool:
        return self.line in statement.lines and self.file == canonical(statement.scope.source.file)

    def __str__(self) -> str:
        return f"breakpoint {self.number} at {self.file}:{self.line}"

    def row(self) -> str:
        """Its lines in pdb's table."""
        state = f"{'del ' if self.is_temporary else 'keep'} {'yes' if self.is_enabled else 'no '}"
        lines = [f"{self.number:<4}breakpoint   {state}   at {self.file}:{self.line}"]
        if self.condition:
            lines.append(f"\tstop only if {self.condition}")
        if self.hits:
            lines.append(f"\tbreakpoint already hit {self.hits} time{'s' * (self.hits > 1)}")
        return "\n".join(lines)


class Breakpoints(dict[int, Breakpoint]):
    """The breakpoints by number."""

    def __init__(self) -> None:
        self._numbers = count(1)

    def add(self, file: str, line: int, condition: str | None, is_temporary: bool) -> Breakpoint:
        number = next(self._numbers)
        self[number] = Breakpoint(number, canonical(file), line, condition, is_temporary)
        return self[number]

    def on_line(self, file: str, line: int) -> list[Breakpoint]:
        return [b for b in self.values() if (b.file, b.line) == (canonical(file), line)]


table = Breakpoints()
