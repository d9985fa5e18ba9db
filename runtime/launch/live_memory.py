"""The memory of the process that a raw address may lead to: torch's storages and NumPy's arrays.

The `npu` device announces each storage that it makes. Nothing announces the host's own, so those
are sought among Python's objects when an address is first seen. No record here keeps one alive.
"""

import gc
import inspect
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext, suppress
from functools import cache
from itertools import chain, compress, filterfalse
from types import FrameType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakValueDictionary

import numpy as np

from pypto_mlir.errors import CompileError
from pypto_mlir.passes.analysis.flow import reachable
from pypto_mlir.runtime.launch.arrays import NUMPY_DATA
from pypto_mlir.runtime.launch.dlpack import is_mapped
from pypto_mlir.runtime.launch.tensors import checked_address, is_tensor

_DEEPEST_NESTING = 4
_YOUNG, _OLD = (0, 1), (2,)
"""The collector's generations. The young are few, and hold what was made for this launch."""


class _Facts(NamedTuple):
    """What is known of a storage."""

    counters: list[Any] | None = None
    """The version counters of its tensors, once those have been sought."""
    is_borrowed: bool = False
    """Whether the memory is another object's, such as a mapped file, which may be closed."""
    is_writable: bool = True


_NO_FACTS = _Facts()
_storages = WeakKeyDictionary[Any, _Facts]()
_arrays = WeakValueDictionary[int, Any]()


class Buffer(NamedTuple):
    """Some bytes, and an object that keeps them alive."""

    start: int
    end: int
    is_writable: bool
    owner: Any
    counters: list[Any] | None
    """The tensors whose version counters a write must bump, or None if they are not known."""


def announce(storage: Any) -> None:
    _storages[storage] = _NO_FACTS


def _storage_buffer(storage: Any) -> Buffer:
    start, facts = storage.data_ptr(), _storages.get(storage, _NO_FACTS)
    size = storage.nbytes() if (is_mapped(start) if facts.is_borrowed else start) else 0
    return Buffer(start, start + size, facts.is_writable, storage, facts.counters)


def _array_buffer(array: Any) -> Buffer:
    start, flags = NUMPY_DATA[id(array) >> 3], array.flags
    is_usable = (flags.owndata or (flags.forc and is_mapped(start))) and not array.dtype.hasobject
    return Buffer(start, start + is_usable * array.nbytes, flags.writeable, array, [])


def known_buffers() -> list[Buffer]:
    """The live memory that has been announced or found. Some buffers may be empty."""
    storages = [ref() for ref in _storages.keyrefs()]
    arrays = [ref() for ref in _arrays.valuerefs()]
    return [
        *(_storage_buffer(storage) for storage in storages if storage is not None),
        *(_array_buffer(array) for array in arrays if array is not None),
    ]


@cache
def _nothing_on(device: Any) -> Any:
    return sys.modules["torch"].empty(0, device=device)


def _version_counters(tensor: Any) -> list[Any]:
    """An empty tensor that shares any counter. A weak reference would bar `swap_tensors`."""
    if tensor.is_inference() or tensor.is_quantized:
        return []
    with sys.modules["torch"].inference_mode(False):
        counter = tensor.detach()
        counter.data = _nothing_on(tensor.device)
    return [counter]


def _read_only_pages() -> list[range]:
    """The addresses at which a write would end the process. Only Linux tells."""
    with suppress(OSError), open("/proc/self/maps", "rb") as lines:
        spans = (line.split(maxsplit=2) for line in lines)
        ends = (span.split(b"-") for span, rights, _ in spans if b"w" not in rights)
        return [range(int(start, 16), int(stop, 16)) for start, stop in ends]
    return []


def _facts_of(tensor: Any, buffer: Buffer, read_only: Callable[[], list[range]]) -> _Facts:
    """Those of a tensor's storage. Torch forgets that the memory which it borrows is read-only."""
    is_borrowed = tensor.is_cpu and not buffer.owner.resizable()
    is_read_only = is_borrowed and any(
        pages.start < buffer.end and buffer.start < pages.stop for pages in read_only()
    )
    counters = [*(buffer.counters or ()), *_version_counters(tensor)]
    return _Facts(counters, is_borrowed, is_writable=not is_read_only)


def _buffer_of(value: Any) -> Buffer | None:
    """All the memory that a tensor or an array is a view of."""
    if is_tensor(value):
        with suppress(CompileError):
            checked_address(value)
            return _storage_buffer(value.untyped_storage())
    elif issubclass(type(value), np.ndarray):
        while isinstance(value.base, np.ndarray):
            value = value.base
        return _array_buffer(value)
    return None


def adopt(values: Iterable[Any], addresses: set[int]) -> set[int]:
    """Remembers the tensors and arrays that hold any of the addresses, and gives those left."""
    ordered, left = np.array(sorted(addresses), np.uint64), set(addresses)
    torch, read_only = sys.modules.get("torch"), cache(_read_only_pages)
    with torch._C.DisableTorchFunction() if torch else nullcontext():  # Runs no code of a subclass.
        for value in values:
            if (buffer := _buffer_of(value)) is None:
                continue
            first, stop = ordered.searchsorted(np.array(buffer[:2], np.uint64))
            if first == stop:
                continue
            left.difference_update(ordered[first:stop].tolist())
            if is_tensor(value):
                _storages[buffer.owner] = _facts_of(value, buffer, read_only)
            else:
                _arrays[id(buffer.owner)] = buffer.owner
    return left


def _of_types(types: set[type], source: Iterable[Any]) -> list[Any]:
    """Gathers, filters and lets go in one call into C, so that no other thread runs meanwhile.

    One that is building a tuple fails if it finds that somebody else has a reference to it.
    """
    values: list[Any] = []
    gather, let_go = map(values.extend, [source]), map(list.clear, [values])
    chosen = compress(values, map(types.__contains__, map(type, values)))
    return list(chain(filter(None, gather), chosen, filter(None, let_go)))


def _tracked(generations: Iterable[int]) -> Iterator[Any]:
    return chain.from_iterable(map(gc.get_objects, generations))


def _arrays_in(containers: Iterable[Any]) -> list[Any]:
    """The collector tracks neither arrays nor the tuples and dicts that hold nothing else."""
    arrays: list[Any] = []
    for _ in range(_DEEPEST_NESTING):
        inner = filterfalse(gc.is_tracked, chain.from_iterable(map(gc.get_referents, containers)))
        found = _of_types({tuple, dict, np.ndarray}, inner)
        arrays += _of_types({np.ndarray}, found)
        containers = _of_types({tuple, dict}, found)
    return arrays


def _variables(frame: FrameType | None) -> list[Any]:
    """The variables of a running function and its callers, which the collector does not see."""
    values: list[Any] = []
    while frame:
        snapshot, code = frame.f_locals, frame.f_code
        values += snapshot.values()
        # Before Python 3.13 the frame keeps that copy, and with it what the function deletes later.
        is_copy = type(snapshot) is dict and code.co_flags & inspect.CO_OPTIMIZED
        if is_copy and sys.getrefcount(snapshot) <= 3 and frame.f_trace is None:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                snapshot.pop(name, None)
        frame = frame.f_back
    return values


def _tracked_types() -> set[type]:
    """The tensors that have memory of their own, and the arrays that the collector tracks."""
    types = reachable([np.ndarray], type.__subclasses__)
    if torch := sys.modules.get("torch"):
        tensors = reachable([torch.Tensor], type.__subclasses__)
        usual = torch.Tensor.__torch_dispatch__
        types |= {kind for kind in tensors if kind.__torch_dispatch__ is usual}
    return types


def _candidates() -> Iterator[list[Any]]:
    """All tensors and arrays, in batches, the cheapest to find first."""
    types = _tracked_types()
    yield _of_types(types, _tracked(_YOUNG))
    yield _arrays_in(chain([_variables(sys._getframe(1))], _tracked(_YOUNG)))
    # The search itself makes objects grow older, so none is left out here.
    yield _of_types(types, _tracked(_YOUNG + _OLD))
    yield _arrays_in(_tracked(_YOUNG + _OLD))
    own = threading.get_ident()
    yield _arrays_in([_variables(top) for key, top in sys._current_frames().items() if key != own])


def search(addresses: set[int]) -> None:
    """Makes known the tensors and arrays that hold these addresses, as far as there are any."""
    batches = _candidates()
    while addresses and (batch := next(batches, None)) is not None:
        addresses = adopt(batch, addresses)
