"""NumPy's view of the records that native code reads, and calls of that code."""

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from pypto_mlir.lowering.abi import records, timing
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.host.lifetimes import keep_for_ever
from pypto_mlir.runtime.launch.thread_pool import NativeFunction

Array: TypeAlias = np.ndarray[Any, Any]


def _format(field: records.Field[Any]) -> Any:
    if isinstance(field, records.Array):
        return _format(field.item), (field.length,)
    return "f8" if isinstance(field, timing.Real) else f"i{field.size}"


@cache
def dtype_of(record: type[records.Record]) -> np.dtype[Any]:
    names, fields = list(record.FIELDS), record.FIELDS.values()
    formats, offsets = list(map(_format, fields)), [field.offset for field in fields]
    layout: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": record.SIZE}
    return np.dtype(layout)


def table(record: type[records.Record], length: int) -> Array:
    return np.zeros(length, dtype_of(record))


@cache
def _functions() -> dict[str, Callable[[Any], None]]:
    keep_for_ever(code := native_code.timing_code())
    return {symbol: NativeFunction(address) for symbol, address in code.addresses.items()}


class Context:
    """One record, which functions of the timing model take. It keeps its tables alive."""

    def __init__(self, record: type[records.Record], **fields: Any) -> None:
        self._record, self._tables = table(record, 1), fields
        for name, value in fields.items():
            self._record[name] = value.ctypes.data if isinstance(value, np.ndarray) else value

    def __getitem__(self, name: str) -> Any:
        """A table, or a number."""
        given = self._tables.get(name)
        return given if isinstance(given, np.ndarray) else self._record[name].item()

    def call(self, symbol: str) -> None:
        address = ctypes.c_void_p(self._record.ctypes.data)
        _functions()[symbol](ctypes.byref(ctypes.c_void_p(ctypes.addressof(address))))


def ranges(starts: Array, ends: Array) -> Array:
    """The concatenation of `range(start, end)` for each pair."""
    lengths = ends - starts
    return np.arange(lengths.sum()) + np.repeat(ends - np.cumsum(lengths), lengths)


def ranks(keys: Array) -> Array:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    found = np.empty(len(keys), np.int64)
    found[order] = np.arange(len(keys)) - (ordered := keys[order]).searchsorted(ordered)
    return found
