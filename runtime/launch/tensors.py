"""Torch tensors as arguments: whether there is memory behind one, and autograd's version counter.

Torch is never imported here: whoever has a tensor has imported it.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from pypto_mlir.errors import ArgumentMismatch, InvalidType
from pypto_mlir.runtime.npu import device as npu

Matrices = tuple[int, int, int]
"""The matrices of an NZ tensor: their number, the rows of each, and the bytes of a row."""

torch_types: set[type] = set()
"""`Tensor` and `Parameter`, once seen. Subclasses may override anything, so get no fast path."""

_NO_MEMORY = (
    "has no memory of its own, as is so of a FakeTensor, a wrapper subclass, a zero tensor, or a "
    "tensor under vmap, grad or functionalize; pass a plain tensor that holds the data"
)


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), getattr(sys.modules.get("torch"), "Tensor", ()))


def fractal_matrices(storage: Any) -> Matrices | None:
    """The matrices that a storage holds, if it is in the NZ format."""
    return getattr(storage, "npu_matrices", None)


def fractal_padding(tensor: Any) -> int:
    """The bytes that an NZ tensor has beyond its elements. Errors complete "argument 'x' ..."."""
    if tensor.is_cpu or not (matrices := fractal_matrices(storage := tensor.untyped_storage())):
        return 0
    (count, rows, width), offset = matrices, tensor.storage_offset() * tensor.itemsize
    if offset and (offset % (rows * width) or storage.nbytes() > count * rows * width):
        raise ArgumentMismatch(
            "is a part of an NZ tensor whose bytes do not start at its address; slice the tensor "
            "before npu_format_cast"
        )
    return storage.nbytes() - offset - tensor.nbytes


def foreign_device(arguments: Sequence[Any]) -> tuple[int, str] | None:
    """The position of the first tensor on a second card, and the end of "argument 'x' ..."."""
    first = None
    for index, value in enumerate(arguments):
        if is_tensor(value) and not value.is_cpu:
            first = first or value.device
            if value.device != first:
                return index, f"is on {value.device}, but an earlier one is on {first}"
    return None


def checked_address(tensor: Any) -> int:
    """Where a tensor's values lie in host memory. Errors complete "argument 'x' ..."."""
    try:
        return _checked_address(tensor)
    except (InvalidType, ArgumentMismatch):
        raise
    except (RuntimeError, ValueError, TypeError):
        raise InvalidType(_NO_MEMORY) from None


def _checked_address(tensor: Any) -> int:
    if tensor.is_nested:
        raise InvalidType("is a nested tensor; pass its .values(), or pad it to a dense tensor")
    is_here = tensor.is_cpu or (npu._is_named() and tensor.is_npu)  # The vendor's is not.
    if not is_here or tensor.layout is not sys.modules["torch"].strided:
        raise InvalidType(
            f"must be a dense CPU tensor, or one on pypto-mlir's npu device, but is "
            f"{tensor.layout} on {tensor.device}"
        )
    if tensor.is_conj():
        raise ArgumentMismatch("has its conjugate bit set; pass .resolve_conj()")
    if tensor.is_neg():
        raise ArgumentMismatch("has its negative bit set; pass .resolve_neg()")
    storage = tensor.untyped_storage()
    if type(tensor) not in torch_types and storage.device.type == "meta":  # A FakeTensor's is.
        raise InvalidType(_NO_MEMORY)
    address, start, size = tensor.data_ptr(), storage.data_ptr(), tensor.nbytes
    end = address - start + size
    if size and end > storage.nbytes() and tensor.is_contiguous():
        raise ArgumentMismatch(
            f"needs {end} bytes of storage but has {storage.nbytes()}: its memory has been freed "
            "or shrunk, so restore it before the launch"
        )
    if size and not start:
        raise InvalidType(_NO_MEMORY)
    return address


@cache
def version_bumper() -> Callable[[Any], None]:
    """The function that tells autograd of a write, so that it refuses the values it has saved."""
    return sys.modules["torch"].autograd.graph.increment_version
