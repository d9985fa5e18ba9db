"""What the parts of a launch's page share: anchors for its lines, and a limit on its size."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, Any

from pypto_mlir.runtime.profiling.page.markup import Html, clipped, table, tag
from pypto_mlir.runtime.profiling.results import Line

if TYPE_CHECKING:
    from pypto_mlir.runtime.profiling.launch import Launch

_MOST_ROWS = 200


class View:
    def __init__(self, launch: "Launch", anchor: str, scale: float) -> None:
        """`scale` is below 1 for a launch that would otherwise make the page too large."""
        self.launch, self.anchor, self._scale = launch, anchor, scale
        self._files = dict[str, int]()

    def most(self, count: int) -> int:
        """How many to show of what would usually be limited to `count`."""
        return int(count * self._scale)

    def anchor_of(self, line: Line) -> str:
        return f"{self.anchor}-{self._files.setdefault(line.file, len(self._files))}-{line.number}"

    def link(self, line: Line, *, names_file: bool = False) -> Html:
        """By default it names only a file other than the kernel's."""
        is_short = line.file == self.launch.line.file and not names_file
        text, statement = f"line {line.number}" if is_short else place(line), clipped(line.text)
        return tag("a.place", text, href=f"#{self.anchor_of(line)}", title=statement or None)

    def table(self, headings: Sequence[str], rows: Sequence[Any], most: int = _MOST_ROWS) -> Html:
        return table(headings, rows[: self.most(most)], len(rows) - self.most(most))


def place(line: Line) -> str:
    return f"{PurePath(line.file).name}:{line.number}"
