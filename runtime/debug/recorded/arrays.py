"""The user's arrays: where their elements lie, what they hold, and how to name some of them.

Every address in this package counts bits, so that 4-bit elements and masks have their own.
"""

import ctypes
import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects.dtypes import DataType, integer
from pypto_mlir.errors import CompileError
from pypto_mlir.runtime.debug.values import Array, from_bytes
from pypto_mlir.runtime.launch.arguments import FLOAT8_DTYPES, HOST_DTYPES
from pypto_mlir.runtime.launch.arrays import as_array
from pypto_mlir.runtime.launch.tensors import is_tensor

_BY_NAME = {
    **{names[0]: dtype for dtype, names in reversed(HOST_DTYPES.items())},
    **{name: dtype for dtype, name in FLOAT8_DTYPES.items()},
}
_MOST_LISTED = 6


def bytes_at(address: int, size: int) -> Array:
    """A view of live memory, at an address in bytes."""
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


class View(NamedTuple):
    """The elements of an array or a tensor, which need not be contiguous."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: DataType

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
        return View(8 * array.address, array.shape, tuple(8 * step for step in strides), dtype)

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
        total = np.full(len(flat), self.address)
        for indices, stride in zip(self._unravel(flat), self.strides, strict=False):
            total += indices * stride
        return total

    def _unravel(self, flat: Array) -> tuple[Array, ...]:
        return np.unravel_index(flat, self.shape or (1,))

    @property
    def span(self) -> tuple[int, int]:
        """The addresses around all its elements."""
        reaches = [(n - 1) * step for n, step in zip(self.shape, self.strides, strict=True)]
        low = self.address + sum(reach for reach in reaches if reach < 0)
        return low, low + sum(map(abs, reaches)) + self.dtype.width

    def values(self) -> Array:
        """What it holds now, with no copy. The array that it was made from must be alive."""
        if 0 in self.shape:
            return from_bytes(np.zeros(0, np.uint8), self.dtype).reshape(self.shape)
        low, high = self.span
        flat = from_bytes(bytes_at(low // 8, (high - low) // 8), self.dtype)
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
        return self.view.address + math.prod(self.view.shape) * self.view.dtype.width

    def numbers(self, addresses: Array) -> Array:
        """The row-major numbers of its elements at some addresses. Others are left out."""
        inside = addresses[(addresses >= self.view.address) & (addresses < self.end)]
        return (inside - self.view.address) // self.view.dtype.width

    def element(self, number: int) -> str:
        return subscript(self.name, np.unravel_index(number, self.view.shape or (1,)))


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
    axes = [np.unique(axis) for axis in indices]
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
