"""`--mlir-timing`: nested wall-clock timers, and their report in MLIR's layout."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_RULE = f"==={'-' * 73}==="


@dataclass
class _Row:
    """One line of the report."""

    name: str
    depth: int = 0
    seconds: float = 0.0


class Timers:
    """The timers of one run, which starts when this is made."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._rows: list[_Row] = []
        self._depth = 0

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        self._rows.append(row := _Row(name, self._depth))
        self._depth += 1
        start = time.perf_counter()
        try:
            yield
        finally:
            row.seconds = time.perf_counter() - start
            self._depth -= 1

    def report(self) -> str:
        total = time.perf_counter() - self._start
        rest = total - sum(row.seconds for row in self._rows if row.depth == 0)
        lines = [
            _RULE,
            "... Execution time report ...".center(len(_RULE)).rstrip(),
            _RULE,
            f"  Total Execution Time: {total:.4f} seconds",
            "",
            "  ----Wall Time----  ----Name----",
        ]
        for row in (*self._rows, _Row("Rest", seconds=rest), _Row("Total", seconds=total)):
            indent = "  " * row.depth
            lines.append(f"  {row.seconds:8.4f} ({row.seconds / total:6.1%})  {indent}{row.name}")
        return "\n".join(lines)
