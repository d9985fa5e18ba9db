"""Counters that a core adds to in a copy of its own; see `simt-privatize-atomics`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import hints, pl
from pypto_mlir.lowering.emit.atomics import atomic_add
from pypto_mlir.lowering.emit.builder import Val, address_of, int_type
from pypto_mlir.lowering.simt.context import Buffer, WarpContext

_MOST_BYTES = 1 << 16
"""The largest buffer that is copied. In a larger one, cores seldom meet in a cache line."""


@contextmanager
def private_copies(cx: WarpContext) -> Iterator[None]:
    """Puts zeros in place of each such tensor while the threads run, and then adds them to it."""
    originals = dict(cx.buffers)
    chosen = [
        parameter
        for parameter in originals
        if isinstance(parameter.type, pl.TensorType) and hints.ONLY_ADDED_TO.holds_for(parameter)
    ]
    for parameter in chosen:
        cx.buffers[parameter] = _copy(cx, parameter, originals)
    yield
    for parameter in chosen:
        _merge(cx, cx.buffers[parameter], originals[parameter], _size(parameter))


def _size(parameter: SSAValue[Any]) -> int:
    return parameter.type.dtype.size


def _copy(cx: WarpContext, parameter: SSAValue, buffers: dict[SSAValue, Buffer]) -> Buffer:
    def span(value: SSAValue) -> tuple[Val, Val]:
        start = address_of(buffers[value].base)
        return start, start + buffers[value].capacity * _size(value)

    start, end = span(parameter)
    pays = (end - start <= _MOST_BYTES) & (start & (_size(parameter) - 1)).eq(0)
    for other in buffers:
        if other is not parameter and isinstance(other.type, pl.TensorType):
            other_start, other_end = span(other)
            pays &= (other_end <= start) | (end <= other_start)
    zeros, buffer = cx.stack(_MOST_BYTES), buffers[parameter]
    cx.if_(pays, lambda: cx.clear(zeros, end - start))
    return buffer._replace(base=pays.select(zeros, buffer.base), is_private=pays)


def _merge(cx: WarpContext, copy: Buffer, original: Buffer, size: int) -> None:
    def add(index: Val) -> None:
        total = copy.base.at(index * size).load(int_type(8 * size))

        def flush() -> None:
            atomic_add(original.base.at(index * size), total)

        cx.if_(total.ne(0), flush)

    cx.for_(0, copy.is_private.select(copy.capacity, 0), 1, add, plain=True)
