"""Where an argument's elements lie: NumPy arrays, torch tensors, DLPack and buffer objects."""

import ctypes
import math
import re
import sys
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.errors import InvalidType
from pypto_mlir.runtime.launch import dlpack
from pypto_mlir.runtime.launch.tensors import (
    checked_address,
    fractal_padding,
    is_tensor,
    torch_types,
)


class Array(NamedTuple):
    """The memory of an argument, in the same terms whatever library it comes from."""

    address: int
    shape: tuple[int, ...]
    dtype: str
    """The element type as NumPy and torch both name it, such as `bfloat16`."""
    item_size: int
    contiguous: bool
    writable: bool
    owner: Any
    """The object that keeps the memory alive."""
    is_copy: bool = False
    padding: int = 0
    """Bytes after the elements that a kernel may use too."""

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.item_size + self.padding


_DTYPE_NAMES: dict[Any, str] = {}
_SUB_BYTE = re.compile(r"u?int[1-7]|float[46]_e\dm\d[a-z]*")

NUMPY_DATA = (
    memoryview((ctypes.c_char * (sys.maxsize - sys.maxsize % 8)).from_address(object.__basicsize__))
    .cast("B")
    .cast("Q")
)
"""`NUMPY_DATA[id(array) >> 3]` is `PyArray_DATA(array)`, the first field after the object's header.

That place is part of NumPy's ABI. The ways that Python offers take 4 to 30 times as long.
"""


def _check_numpy_data() -> None:
    """Refuses a NumPy whose arrays are laid out otherwise, before a kernel gets a wild address."""
    probe = np.zeros(2)[1:]
    if NUMPY_DATA[id(probe) >> 3] != probe.ctypes.data:
        raise ImportError(
            f"pypto-mlir cannot find the data of arrays in NumPy {np.__version__} on this Python"
        )


_check_numpy_data()


def is_plain_array(value: Any) -> bool:
    """Whether `value.shape` is sure to be what `as_array` would find."""
    return type(value) is np.ndarray or (type(value) in torch_types and not value.is_nested)


def _whole_bytes(dtype: str) -> str:
    """Refuses a dtype of under 8 bits. Such an array has a byte for each element."""
    if _SUB_BYTE.fullmatch(dtype):
        raise InvalidType(
            f"has dtype {dtype}, whose elements are smaller than a byte, but a kernel takes packed "
            "bytes; pack 4-bit elements two to a uint8, the first in the low half: "
            "b = x.view(np.uint8) & 15; packed = b[..., 0::2] | (b[..., 1::2] << 4)"
        )
    return dtype


def _from_numpy(array: Any) -> Array:
    dtype, flags = array.dtype, array.flags
    if dtype not in _DTYPE_NAMES:
        if dtype.hasobject or not dtype.isnative:
            raise InvalidType(f"has dtype {dtype}, which is not plain little-endian data")
        _DTYPE_NAMES[dtype] = _whole_bytes(dtype.name)
    return Array(
        NUMPY_DATA[id(array) >> 3],
        array.shape,
        _DTYPE_NAMES[dtype],
        dtype.itemsize,
        flags.c_contiguous,
        flags.writeable,
        array,
    )


def _from_torch(tensor: Any) -> Array:
    torch, address = sys.modules["torch"], checked_address(tensor)
    dtype = tensor.dtype
    if dtype not in _DTYPE_NAMES:
        _DTYPE_NAMES[dtype] = _whole_bytes(str(dtype).removeprefix("torch."))
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        torch_types.add(type(tensor))
    return Array(
        address,
        tuple(tensor.shape),
        _DTYPE_NAMES[dtype],
        dtype.itemsize,
        tensor.is_contiguous(),
        True,
        tensor,
        padding=fractal_padding(tensor),
    )


def _from_dlpack(value: Any) -> Array:
    tensor, is_writable, is_copy, capsule = dlpack.export(value)
    return Array(
        (tensor.data or 0) + tensor.byte_offset,
        tensor.shape,
        _whole_bytes(tensor.dtype),
        tensor.bits * tensor.lanes // 8,
        tensor.is_contiguous,
        is_writable,
        capsule,
        is_copy,
    )


def as_array(value: Any) -> Array:
    """Describes the memory of `value`, without copying. Errors complete "argument 'x' ..."."""
    if issubclass(type(value), np.ndarray):  # `isinstance` would believe a proxy's `__class__`.
        if "numpy.ma" in sys.modules and np.ma.isMaskedArray(value) and np.ma.is_masked(value):
            raise InvalidType(
                "has masked elements, which a kernel cannot see; pass .filled(value) or .data"
            )
        return _from_numpy(np.asarray(value))
    if isinstance(value, Array):
        return value
    if is_tensor(value):
        return _from_torch(value)
    # A NumPy scalar offers both protocols, but what a kernel wrote to it would be lost.
    if not isinstance(value, np.generic):
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        try:
            array = np.asarray(memoryview(value))
        except (TypeError, ValueError, BufferError, RuntimeError):
            pass
        else:
            return _from_numpy(array)
    raise InvalidType(
        "must be a NumPy array, a torch tensor, or a DLPack or buffer object, but is of type "
        f"{type(value).__name__}"
    )
