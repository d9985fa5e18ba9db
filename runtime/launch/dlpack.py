"""Reading a DLPack capsule. `np.from_dlpack` would do, but it has no BF16 or FP8."""

import ctypes
import errno
import math
import mmap
from typing import Any, NamedTuple

from pypto_mlir.errors import InvalidType

_MAJOR_VERSION = 1
_CPU = 1
EXTENSION_DEVICE = 12
"""The device type that torch reads as its PrivateUse1 back end."""
_MS_ASYNC = 1
_READ_ONLY, _IS_COPIED = 1, 2
_FAMILIES = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_FORMATS = {
    6: "bool",
    7: "float8_e3m4",
    8: "float8_e4m3",
    9: "float8_e4m3b11fnuz",
    10: "float8_e4m3fn",
    11: "float8_e4m3fnuz",
    12: "float8_e5m2",
    13: "float8_e5m2fnuz",
    14: "float8_e8m0fnu",
    15: "float6_e2m3fn",
    16: "float6_e3m2fn",
    17: "float4_e2m1fn",
}


class DLTensor(ctypes.Structure):
    """DLPack's struct of this name."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("extents", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.extents[: self.rank]) if self.rank else ()

    @property
    def dtype(self) -> str:
        """The element type, as NumPy and torch name it."""
        family = _FAMILIES.get(self.code, "opaque")
        name = _FORMATS.get(self.code, f"{family}{self.bits}")
        return name if self.lanes == 1 else f"{name}_x{self.lanes}"

    @property
    def is_contiguous(self) -> bool:
        shape = self.shape
        return not self.strides or all(
            extent == 1 or self.strides[axis] == math.prod(shape[axis + 1 :])
            for axis, extent in enumerate(shape)
        )


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", DLTensor),
    )


class Export(NamedTuple):
    """A tensor that an object has shared through DLPack."""

    tensor: DLTensor
    is_writable: bool
    is_copy: bool
    capsule: Any
    """The capsule, which keeps `tensor` and its data alive."""


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_libc = ctypes.CDLL(None, use_errno=True)


def is_mapped(address: int) -> bool:
    """Whether there is memory at an address. A view of freed storage has its offset for one."""
    page = ctypes.c_void_p(address - address % mmap.PAGESIZE)
    failed = _libc.msync(page, ctypes.c_size_t(1), _MS_ASYNC)
    return bool(address) and not (failed and ctypes.get_errno() == errno.ENOMEM)


def relabel(capsule: Any, device_type: int, device_id: int) -> None:
    """Changes the device that an unversioned capsule claims for its memory."""
    tensor = DLTensor.from_address(_capsule_pointer(capsule, b"dltensor"))
    tensor.device_type, tensor.device_id = device_type, device_id


def _capsule(value: Any) -> Any:
    try:
        return value.__dlpack__(max_version=(_MAJOR_VERSION, 1), copy=False)
    except TypeError:  # An older producer, which takes no keywords.
        return value.__dlpack__()


def export(value: Any) -> Export:
    """Asks an object for its tensor. Errors complete "argument 'x' ..."."""
    try:
        name = _capsule_name(capsule := _capsule(value))
    except Exception as error:
        raise InvalidType(f"cannot be shared through DLPack: {error}") from None
    pointer = _capsule_pointer(capsule, name)
    if name == b"dltensor":
        tensor, flags = DLTensor.from_address(pointer), 0
    elif name == b"dltensor_versioned":
        managed = _DLManagedTensorVersioned.from_address(pointer)
        if managed.major != _MAJOR_VERSION:  # All the other fields may then lie elsewhere.
            raise InvalidType(
                f"uses DLPack version {managed.major}.{managed.minor}, but only major version "
                f"{_MAJOR_VERSION} is supported"
            )
        tensor, flags = managed.tensor, managed.flags
    else:
        raise InvalidType(f"gave a capsule named {name!r}, and not an unused DLPack tensor")
    if tensor.device_type != _CPU:
        raise InvalidType("must be in CPU memory")
    if math.prod(tensor.shape) and not is_mapped(tensor.data or 0):
        raise InvalidType("has no memory: its DLPack data pointer is null, or its storage is freed")
    return Export(tensor, not (flags & _READ_ONLY), bool(flags & _IS_COPIED), capsule)
