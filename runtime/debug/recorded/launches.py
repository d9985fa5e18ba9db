"""What a recording keeps of a launch: its words, and its memory before and after."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.walking import ops_of_type
from pypto_mlir.runtime.debug.recorded.arrays import Argument, View
from pypto_mlir.runtime.debug.recorded.program import Program
from pypto_mlir.runtime.debug.values import Array
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.replaying import Reach, bytes_at
from pypto_mlir.runtime.launch.tensor_lists import ListEntry


class Snapshots:
    """Copies of memory. One that is as it was last time is not made again."""

    _PIECE = 1 << 20

    def __init__(self) -> None:
        self._latest: dict[tuple[int, int], Array] = {}

    def take(self, start: int, end: int) -> Array:
        live, old = bytes_at(start, end - start), self._latest.get((start, end))
        pieces = (slice(k, k + self._PIECE) for k in range(0, len(live), self._PIECE))
        if old is None or not all(np.array_equal(live[piece], old[piece]) for piece in pieces):
            old = self._latest[start, end] = live.copy()
        return old


@dataclass
class Region:
    """Memory that one or more arguments share. `start` is in bytes."""

    start: int
    before: Array
    after: Array
    is_written: bool

    @property
    def end(self) -> int:
        return self.start + len(self.before)

    def holds(self, addresses: Array) -> Array:
        return (addresses >= 8 * self.start) & (addresses < 8 * self.end)


class RecordedLaunch:
    """A launch that can be replayed. Making one copies its memory, so it must not have run yet."""

    def __init__(
        self,
        program: Program,
        names: Sequence[str],
        arguments: Sequence[Any],
        packed: Words,
        snapshots: Snapshots,
    ) -> None:
        self.program, self.names, self.packed, self._snapshots = program, names, packed, snapshots
        self.number = 0
        """Its place among the recording's launches."""
        kernel, types = program.kernel, program.kernel.body.block.arg_types
        self.reach = reach = Reach(kernel, arguments, packed)
        self.arguments = {
            k: Argument(names[k], _as_declared(View.of(arguments[k]), types[k]), k in reach.written)
            for k in reach.address_words
        }
        """The arrays, by the positions of their parameters. Lists of tensors add further ones."""
        for entry in reach.listed:
            name, view = f"{names[entry.parameter]}[{entry.number}]", _listed_view(kernel, entry)
            argument = Argument(name, view, reach.writes(entry.buffer))
            self.arguments[len(types) + len(self.arguments)] = argument
        self.regions = list[Region]()
        for start, end, is_written in reach.spans:
            before = snapshots.take(start, end)
            self.regions.append(Region(start, before, before, is_written))

    def finish(self) -> None:
        """Copies what the launch has left."""
        for region in self.regions:
            if region.is_written:
                region.after = self._snapshots.take(region.start, region.end)

    def contents(self, addresses: Array, width: int, *, after: bool) -> Array:
        """A row of bytes for each of some elements; zeros for one that is in no region."""
        found = np.zeros((len(addresses), max(width // 8, 1)), np.uint8)
        for region in self.regions:
            inside = region.holds(addresses) & region.holds(addresses + (width - 1))
            places = (addresses[inside, None] >> 3) - region.start + np.arange(found.shape[1])
            found[inside] = (region.after if after else region.before)[places]
        return found

    def may_write(self, addresses: Array) -> Array:
        found = np.zeros(len(addresses), bool)
        for region in self.regions:
            if region.is_written:
                found |= region.holds(addresses)
        return found

    def argument_at(self, address: int, name: str = "") -> Argument | None:
        """An argument that holds an address, by preference the one of that name."""
        holders = [a for a in self.arguments.values() if a.view.address <= address < a.end]
        return next((a for a in holders if a.name == name), next(iter(holders), None))


def _as_declared(view: View, type_: Any) -> View:
    """Gives raw bytes, such as those of HF8, the dtype that the kernel takes them for."""
    is_same_size = isinstance(type_, pl.TensorType) and type_.dtype.width == view.dtype.width
    return view._replace(dtype=type_.dtype) if is_same_size else view


def _listed_view(kernel: pl.KernelOp, entry: ListEntry) -> View:
    """A tensor of a list. Unless the descriptor and the kernel say what it is, that is bytes."""
    pointers: list[Any] = [op.result for op in ops_of_type(kernel, pl.DynamicInputPtrOp)]
    dtype, *others = {pointer.type.dtype for pointer in pointers}
    dtype = DataType.UINT8 if others or dtype.width < 8 else dtype
    room = (entry.buffer.end - entry.address) // dtype.size
    fits = entry.shape and not others and math.prod(entry.shape) <= room
    return View(8 * entry.address, entry.shape if fits and entry.shape else (room,), (), dtype)
