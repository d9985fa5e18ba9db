"""Device memory: `npu` tensors that own host memory, and CPU tensors that borrow it back.

Memory never moves. A tensor that has to grow gets a new storage, so no address can dangle.
"""

import math
from importlib import import_module
from typing import Any

from pypto_mlir.runtime.launch import dlpack, live_memory
from pypto_mlir.runtime.launch.tensors import Matrices, fractal_matrices
from pypto_mlir.runtime.npu.refusals import NoShim

torch: Any = import_module("torch")
aten = torch.ops.aten

UNWRITTEN = 0xFF
"""The byte that fills fresh memory. Floats then read NaN."""
CPU = torch.device("cpu")
CPU_KERNEL = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU)
"""The dispatch keys with which `redispatch` skips autograd, for a kernel on metadata alone."""
_BLOCK_ROWS, _BLOCK_BYTES = 16, 32
_restride = aten.as_strided_.default.redispatch
_set_storage = aten.set_.source_Storage_storage_offset.redispatch


def _bytes_of(storage: Any) -> Any:
    return torch.empty(0, dtype=torch.uint8, device=CPU).set_(storage)


def _borrow(storage: Any) -> Any:
    """A CPU storage of the same bytes, valid while the device's storage lives."""
    return torch._C._construct_storage_from_data_pointer(storage.data_ptr(), CPU, storage.nbytes())


def capacity(storage: Any) -> int:
    """The bytes that can hold elements, which the padding of the NZ format cannot."""
    return math.prod(fractal_matrices(storage) or (storage.nbytes(),))


def host_storage(storage: Any) -> Any:
    """A CPU storage for an operator: the same memory, or a row-major copy of NZ data.

    If the operator writes to it, `update` must follow.
    """
    if (matrices := fractal_matrices(storage)) is None:
        return _borrow(storage)
    # Of the padded size, since torch saves and copies a storage whole.
    copy = torch.zeros(storage.nbytes(), dtype=torch.uint8, device=CPU).untyped_storage()
    _rows(copy, matrices).copy_(
        _strips(storage, matrices).flatten(2)[:, : matrices[1], : matrices[2]]
    )
    return copy


def _write_back(storage: Any, host: Any) -> None:
    if matrices := fractal_matrices(storage):
        strips, (_, rows, width) = _strips(storage, matrices), matrices
        padding = (0, _padding(width, _BLOCK_BYTES), 0, _padding(rows, _BLOCK_ROWS))
        strips.copy_(torch.constant_pad_nd(_rows(host, matrices), padding).view(strips.shape))
    elif host.data_ptr() != storage.data_ptr():
        _borrow(storage).copy_(host)


def _padding(extent: int, multiple: int) -> int:
    return (-extent) % multiple


def _strip_shape(count: int, rows: int, width: int) -> tuple[int, ...]:
    strips = (width + _padding(width, _BLOCK_BYTES)) // _BLOCK_BYTES
    return count, strips, rows + _padding(rows, _BLOCK_ROWS), _BLOCK_BYTES


def _strips(storage: Any, matrices: Matrices) -> Any:
    """NZ bytes, indexed by matrix, row, strip and byte."""
    return _bytes_of(_borrow(storage)).view(_strip_shape(*matrices)).transpose(1, 2)


def _rows(host: Any, matrices: Matrices) -> Any:
    return _bytes_of(host)[: math.prod(matrices)].view(matrices)


def on_host(tensor: Any, storage: Any) -> Any:
    """A CPU tensor of the same form, over a CPU storage."""
    host = torch.empty(0, dtype=tensor.dtype, device=CPU)
    host.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())
    return _with_lazy_bits(host, tensor)


def _with_lazy_bits(tensor: Any, source: Any) -> Any:
    if source.is_conj():
        torch._C._set_conj(tensor, True)
    if source.is_neg():
        torch._C._set_neg(tensor, True)
    return tensor


def on_device(host: Any, index: int) -> Any:
    """An `npu` tensor that takes over the memory of a CPU tensor."""
    if host.layout is not torch.strided or host.is_quantized:
        raise NoShim.of("A sparse or quantized tensor on the npu device")
    count = host.untyped_storage().nbytes() // host.itemsize
    is_whole = host.numel() == count and host.is_contiguous()
    capsule = torch._C._to_dlpack(host if is_whole else host.as_strided((count,), (1,), 0))
    dlpack.relabel(capsule, dlpack.EXTENSION_DEVICE, index)
    tensor = torch._C._from_dlpack(capsule)
    live_memory.announce(tensor.untyped_storage())
    if tensor.dtype is not host.dtype:  # DLPack has no name for it.
        tensor = aten.view.dtype.redispatch(CPU_KERNEL, tensor, host.dtype)
    if not is_whole or tensor.stride() != host.stride():
        _restride(CPU_KERNEL, tensor, host.shape, host.stride(), host.storage_offset())
    # Autograd has a worker thread for one device at most, and for none if it has run before.
    torch._C._set_multithreading_enabled(False)
    return _with_lazy_bits(tensor, host)


def storage_on_device(host: Any, index: int) -> Any:
    return on_device(_bytes_of(host), index).untyped_storage()


def unwritten(host: Any, index: int) -> Any:
    """An `npu` tensor that takes over the result of `torch.empty`, filled with `UNWRITTEN`."""
    host.untyped_storage().fill_(UNWRITTEN)
    return on_device(host, index)


def update(tensor: Any, host: Any) -> None:
    """Makes an `npu` tensor what an operator has made of its CPU alias."""
    storage, written = tensor.untyped_storage(), host.untyped_storage()
    is_resized = host.shape != tensor.shape
    if written.nbytes() > storage.nbytes() or (is_resized and fractal_matrices(storage)):
        adopt(tensor, host)
    else:
        _write_back(storage, written)
        if is_resized or host.stride() != tensor.stride():
            _restride(CPU_KERNEL, tensor, host.shape, host.stride())
    torch._C._set_conj(tensor, host.is_conj())


def adopt(tensor: Any, host: Any) -> None:
    """Gives an `npu` tensor the memory and the shape of a CPU tensor."""
    storage = storage_on_device(host.untyped_storage(), tensor.device.index)
    _set_storage(CPU_KERNEL, tensor, storage, host.storage_offset(), host.shape, host.stride())


def matrices_of(tensor: Any) -> Matrices:
    """A tensor's matrices, rows and bytes per row. One with under two axes is one row."""
    *batches, rows, columns = (1, 1, *tensor.shape)
    return math.prod(batches), rows, columns * tensor.itemsize


def fractal_like(tensor: Any) -> Any:
    """An `npu` tensor of zeros in the NZ format, with the shape and dtype of another."""
    matrices = matrices_of(tensor)
    padded = torch.zeros(math.prod(_strip_shape(*matrices)), dtype=torch.uint8, device=CPU)
    host = torch.empty(0, dtype=tensor.dtype, device=CPU)
    result = on_device(host.set_(padded.untyped_storage(), 0, tensor.shape), tensor.device.index)
    result.untyped_storage().npu_matrices = matrices
    return result


def clone_storage(storage: Any) -> Any:
    copy = storage_on_device(_borrow(storage).clone(), storage.device.index)
    copy.npu_matrices = fractal_matrices(storage)
    return copy
