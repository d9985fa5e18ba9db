"""`pl.pipeline`: kernels whose cross-core events the device's compiler would add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pypto_mlir.errors import InvalidVal
from pypto_mlir.frontend.stages import STAGES


@dataclass(frozen=True)
class PipelineConfig:
    """The settings for `@pl.jit(pipeline=...)`.

    `preload` is how far early stages may run ahead on the device, for all pipelined loops or as a
    list for each. The older `sync_only` means a `preload` of 0.
    Checked mode runs that schedule, and reports where it departs from the order of the source.
    """

    preload: int | Sequence[int] = 2
    sync_only: bool = False

    def __post_init__(self) -> None:
        counts = self.preload if isinstance(self.preload, list | tuple) else [self.preload]
        if not counts or not all(type(count) is int and count >= 0 for count in counts):
            raise InvalidVal(
                f"preload must be an integer >= 0, or a list of them, not {self.preload!r}"
            )


def stage(function: Any) -> Any:
    """Marks a helper as a stage. In a kernel without `pipeline=` it is a plain helper."""
    STAGES.add(function)
    return function
