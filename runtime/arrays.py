"""Where an argument's elements lie: NumPy arrays, torch tensors, DLPack and buffer objects."""

import ctypes
import math
import sys
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.errors import InvalidType


class Array(NamedTuple):
    address: int
    shape: tuple[int, ...]
    dtype: str
    """The element type as NumPy and torch both name it, such as `bfloat16`."""
    item_size: int
    contiguous: bool
    writable: bool
    owner: Any
    """Keeps the memory alive."""


_DTYPE_NAMES: dict[Any, str] = {}

NUMPY_DATA = (
    memoryview((ctypes.c_char * (sys.maxsize & -8)).from_address(object.__basicsize__))
    .cast("B")
    .cast("Q")
)
"""`NUMPY_DATA[id(array) >> 3]` is `PyArray_DATA(array)`, the first field after the object's header.

That place is part of NumPy's ABI. The ways that Python offers take 4 to 30 times as long.
"""

torch_types: set[type] = set()
"""The classes of torch tensor that have been seen, since torch is never imported here."""


def is_plain_array(value: Any) -> bool:
    """Whether `value.shape` is sure to be what `as_array` would find."""
    return type(value) is np.ndarray or type(value) in torch_types


def is_dense(tensor: Any) -> bool:
    """Whether a torch tensor's values lie in order in host memory."""
    return (
        tensor.is_cpu
        and tensor.layout is sys.modules["torch"].strided
        and tensor.is_contiguous()
        and not tensor.is_neg()
    )


def _from_numpy(array: Any) -> Array:
    dtype, flags = array.dtype, array.flags
    if dtype not in _DTYPE_NAMES:
        if dtype.hasobject or not dtype.isnative:
            raise InvalidType(f"has dtype {dtype}, which is not plain little-endian data")
        _DTYPE_NAMES[dtype] = dtype.name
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
    torch = sys.modules["torch"]
    if not tensor.is_cpu or tensor.layout is not torch.strided:
        raise InvalidType(f"must be a dense CPU tensor, but is {tensor.layout} on {tensor.device}")
    dtype = tensor.dtype
    if dtype not in _DTYPE_NAMES:
        _DTYPE_NAMES[dtype] = str(dtype).removeprefix("torch.")
    if type(tensor) in (torch.Tensor, torch.nn.Parameter):
        torch_types.add(type(tensor))
    return Array(
        tensor.data_ptr(),
        tuple(tensor.shape),
        _DTYPE_NAMES[dtype],
        dtype.itemsize,
        is_dense(tensor),
        True,
        tensor,
    )


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _DLVersioned(ctypes.Structure):
    _fields_ = (("header", ctypes.c_uint64 * 3), ("flags", ctypes.c_uint64), ("tensor", _DLTensor))


_DL_CPU, _DL_READ_ONLY = 1, 1
_DL_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_DL_BOOL = 6

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _from_dlpack(value: Any) -> Array:
    """Reads the capsule itself: `np.from_dlpack` has no BF16 or FP8."""
    try:
        capsule = value.__dlpack__(max_version=(1, 0), copy=False)
    except TypeError:  # An older producer, which takes no keywords.
        capsule = value.__dlpack__()
    name = _capsule_name(capsule)
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor_versioned":
        versioned = _DLVersioned.from_address(pointer)
        tensor, writable = versioned.tensor, not versioned.flags & _DL_READ_ONLY
    else:
        tensor, writable = _DLTensor.from_address(pointer), True
    if tensor.device_type != _DL_CPU:
        raise InvalidType("must be in CPU memory")
    shape = tuple(tensor.shape[: tensor.rank]) if tensor.rank else ()
    contiguous = not tensor.strides or all(
        extent == 1 or tensor.strides[axis] == math.prod(shape[axis + 1 :])
        for axis, extent in enumerate(shape)
    )
    dtype = (
        "bool"
        if tensor.code == _DL_BOOL
        else f"{_DL_FAMILIES.get(tensor.code, 'float')}{tensor.bits}"
    )
    if tensor.lanes != 1:
        dtype += f"x{tensor.lanes}"
    address = (tensor.data or 0) + tensor.byte_offset
    return Array(
        address, shape, dtype, tensor.bits * tensor.lanes // 8, contiguous, writable, capsule
    )


def as_array(value: Any) -> Array:
    """Describes the memory of `value`, without copying. Errors complete "argument 'x' ..."."""
    if issubclass(type(value), np.ndarray):  # `isinstance` would believe a proxy's `__class__`.
        return _from_numpy(value)
    if isinstance(value, Array):
        return value
    if "torch" in sys.modules and isinstance(value, getattr(sys.modules["torch"], "Tensor", ())):
        return _from_torch(value)
    try:
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        if not isinstance(value, np.generic):
            return _from_numpy(np.asarray(memoryview(value)))
    except InvalidType:
        raise
    except (TypeError, ValueError, BufferError, RuntimeError) as error:
        if hasattr(value, "__dlpack__"):
            raise InvalidType(f"cannot be shared through DLPack: {error}") from None
    raise InvalidType(
        "must be a NumPy array, a torch CPU tensor, or a DLPack or buffer object, but is of type "
        f"{type(value).__name__}"
    )
