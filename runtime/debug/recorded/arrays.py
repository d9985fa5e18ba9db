"""The user's arrays: where their elements lie, what they hold, and how to name some of them.

Every address in this package counts bits, so that 4-bit elements and masks have their own.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType, integer
from pypto_mlir.errors import CompileError
from pypto_mlir.lowering.abi import round_up
from pypto_mlir.runtime.debug.values import Array, from_bytes
from pypto_mlir.runtime.launch.arguments import FLOAT8_DTYPES, HOST_DTYPES
from pypto_mlir.runtime.launch.arrays import as_array
from pypto_mlir.runtime.launch.replaying import bytes_at
from pypto_mlir.runtime.launch.tensors import fractal_matrices, is_tensor

_BY_NAME = {
    **{names[0]: dtype for dtype, names in reversed(HOST_DTYPES.items())},
    **{name: dtype for dtype, name in FLOAT8_DTYPES.items()},
}
_MOST_LISTED = 6
_STRIP = 8 * pl.BLOCK_BYTES


class _Fractal(NamedTuple):
    """The NZ format of an `npu` tensor: matrices of `rows` by `width` bits, in strips."""

    rows: int
    width: int

    @property
    def _padded(self) -> tuple[int, int]:
        return round_up(self.rows, pl.FRACTAL_ROWS), round_up(self.width, _STRIP)

    def stored(self, offsets: Any) -> Any:
        """Where the bits lie that torch sees at some offsets."""
        (rows, width), (lines, columns) = self._padded, np.divmod(offsets, self.width)
        matrices, lines = np.divmod(lines, self.rows)
        return (
            (matrices * width + columns - columns % _STRIP) * rows
            + lines * _STRIP
            + columns % _STRIP
        )

    def seen(self, offsets: Array) -> Array:
        """The inverse, which leaves out padding."""
        rows, width = self._padded
        matrices, strips, lines, within = np.unravel_index(
            offsets, (1 << 20, width // _STRIP, rows, _STRIP)
        )
        columns = strips * _STRIP + within
        found = (matrices * self.rows + lines) * self.width + columns
        return found[(lines < self.rows) & (columns < self.width)]


class View(NamedTuple):
    """The elements of an array or a tensor, which need not be contiguous."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DataType
    fractal: _Fractal | None = None

    @staticmethod
    def of(value: Any, role: str = "the array") -> "View":
        try:
            array = as_array(value)
        except CompileError as error:
            raise TypeError(f"{role} {error.message}") from None
        size = array.item_size
        if size not in (1, 2, 4, 8):
            raise TypeError(f"{role} has the dtype {array.dtype}, which no kernel computes with")
        if array.contiguous:
            strides = [size * math.prod(array.shape[k + 1 :]) for k in range(len(array.shape))]
        elif isinstance(array.owner, np.ndarray):
            strides = array.owner.strides
        elif is_tensor(value):
            strides = [size * stride for stride in value.stride()]
        else:
            raise TypeError(f"{role} is not contiguous; pass it as a NumPy array or a tensor")
        dtype = _BY_NAME.get(array.dtype) or integer(8 * size, signed=False)
        matrices = fractal_matrices(value.untyped_storage()) if is_tensor(value) else None
        fractal = _Fractal(matrices[1], 8 * matrices[2]) if matrices else None
        return View(8 * array.address, array.shape, tuple(8 * k for k in strides), dtype, fractal)

    def checked_index(self, index: Any) -> tuple[int, ...]:
        """The index of one element, with none of its parts negative."""
        items = index.tolist() if hasattr(index, "tolist") else index
        try:
            parts = list(map(operator.index, items if isinstance(items, Sequence) else [items]))
        except TypeError:
            raise TypeError(f"an index is an int for each axis, not {index!r}") from None
        pairs = list(zip(parts, self.shape, strict=False))
        if len(parts) != len(self.shape) or not all(-n <= k < n for k, n in pairs):
            raise IndexError(f"an array of shape {self.shape} has no element {tuple(parts)}")
        return tuple(k % n for k, n in pairs)

    def addresses(self, flat: Array) -> Array:
        """The addresses of the elements that have these numbers in row-major order."""
        total = np.zeros(len(flat), int)
        for indices, stride in zip(
            np.unravel_index(flat, self.shape or (1,)), self.strides, strict=False
        ):
            total += indices * stride
        return self.address + (self.fractal.stored(total) if self.fractal else total)

    @property
    def span(self) -> tuple[int, int]:
        """The addresses around all its elements."""
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        last = sum(map(abs, reaches))
        return low, low + int(
            self.fractal.stored(last) if self.fractal else last
        ) + self.dtype.width

    def values(self) -> Array:
        """What it holds now. The array that it was made from must be alive."""
        if 0 in self.shape:
            return from_bytes(np.zeros(0, np.uint8), self.dtype).reshape(self.shape)
        low, high = self.span
        flat = from_bytes(bytes_at(low // 8, (high - low) // 8), self.dtype)
        if self.fractal:
            offsets = self.addresses(np.arange(math.prod(self.shape))) - low
            return flat[offsets // self.dtype.width].reshape(self.shape)
        steps = [stride // self.dtype.width * flat.itemsize for stride in self.strides]
        first = flat[(self.address - low) // self.dtype.width :]
        return np.lib.stride_tricks.as_strided(first, self.shape, steps, writeable=False)


class Argument(NamedTuple):
    """An array that a launch was given."""

    name: str
    view: View
    is_written: bool

    @property
    def end(self) -> int:
        view, size = self.view, math.prod(self.view.shape) * self.view.dtype.width
        return view.span[1] if view.fractal else view.address + size

    def numbers(self, addresses: Array) -> Array:
        """The row-major numbers of its elements at some addresses. Others are left out."""
        view = self.view
        offsets = addresses[(addresses >= view.address) & (addresses < self.end)] - view.address
        return (view.fractal.seen(offsets) if view.fractal else offsets) // view.dtype.width

    def element_at(self, address: int) -> str:
        numbers = self.numbers(np.array([address]))
        return self.element(numbers[0]) if len(numbers) else f"the padding of {self.name}"

    def element(self, number: int) -> str:
        return subscript(self.name, np.unravel_index(number, self.view.shape or (1,)))


def distinct(numbers: Array) -> Array:
    """`np.unique`, whose hash table is several times slower on numbers that are nearly in order."""
    if len(numbers) < 2 or (numbers[1:] > numbers[:-1]).all():
        return numbers
    numbers = np.sort(numbers)
    return numbers[np.concatenate([[True], numbers[1:] != numbers[:-1]])]


def subscript(name: str, index: Sequence[Any]) -> str:
    return f"{name}[{', '.join(map(str, index))}]"


def as_slice(indices: Array) -> str | None:
    """Sorted, distinct indices as Python writes them, if that is short."""
    if len(indices) == 1:
        return str(indices[0])
    steps = np.diff(indices)
    if (steps == steps[0]).all() and (steps[0] == 1 or len(indices) > 2):
        return f"{indices[0]}:{indices[-1] + 1}" + (f":{steps[0]}" if steps[0] > 1 else "")
    return str(indices.tolist()) if len(indices) <= _MOST_LISTED else None


def describe_elements(name: str, shape: tuple[int, ...], numbers: Array) -> str:
    """Some elements of an array, by their sorted, distinct numbers: `x[6, 0:64]`."""
    indices = np.unravel_index(numbers, shape or (1,))
    axes = [distinct(axis) for axis in indices]
    slices = list(map(as_slice, axes))
    has_lists = sum(text is not None and text.startswith("[") for text in slices) > 1
    if math.prod(map(len, axes)) == len(numbers) and None not in slices and not has_lists:
        return subscript(name, slices)
    if len(numbers) <= _MOST_LISTED:
        return ", ".join(subscript(name, index) for index in zip(*indices, strict=True))
    box = [as_slice(np.arange(axis[0], axis[-1] + 1)) for axis in axes]
    return f"{len(numbers):,} elements of {subscript(name, box)}"


def is_float(values: Array) -> bool:
    return "float" in values.dtype.name


def number_text(value: Any) -> str:
    """A NumPy scalar, with as many digits as tell it from its neighbours."""
    return str(value) if value.dtype.kind in "biuf" or not is_float(value) else f"{value:.5g}"
