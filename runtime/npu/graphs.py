"""Graphs: launches that are recorded once, and run as often as a script asks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from pypto_mlir.runtime.launch.irregularities import irregularities
from pypto_mlir.runtime.npu.refusals import Refusing
from pypto_mlir.runtime.npu.streams import Stream, current


class NPUGraph(Refusing):
    """The launches of a capture. It keeps their kernels' code and their tensors alive."""

    def __init__(self) -> None:
        self._launches: list[Callable[[], Any]] | None = None
        """None until a capture has ended."""

    def capture_begin(self, pool: Any = None, capture_error_mode: str = "global") -> None:
        """Makes this thread record its launches, on any stream, and not run them."""
        if current.capture is not None:
            raise RuntimeError("a graph is being captured already; captures do not nest")
        if self._launches is not None:
            raise RuntimeError("this graph has been captured already; reset() it, or make another")
        current.capture = (self, [])
        irregularities.add(self)

    def capture_end(self) -> None:
        if current.capture is None or current.capture[0] is not self:
            raise RuntimeError("this thread is not capturing this graph")
        (_, self._launches), current.capture = current.capture, None
        irregularities.discard(self)

    def replay(self) -> None:
        """Runs the launches in order, on what their tensors hold now."""
        if self._launches is None:
            raise RuntimeError("this graph has no finished capture to replay")
        if current.capture is not None:
            current.capture[1].extend(self._launches)
            return
        for launch in self._launches:
            launch()

    def reset(self) -> None:
        self._launches = None


@contextmanager
def graph(
    npu_graph: NPUGraph,
    stream: Stream | None = None,
    *,
    pool: Any = None,
    capture_error_mode: str = "global",
) -> Iterator[None]:
    """Captures the launches of a `with` block, in which `stream` is the current one."""
    with stream or nullcontext():
        npu_graph.capture_begin()
        try:
            yield
        finally:
            npu_graph.capture_end()


def is_current_stream_capturing() -> bool:
    return current.capture is not None
