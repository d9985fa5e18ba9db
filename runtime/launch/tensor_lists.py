"""Lists of tensors: making a descriptor, and telling a launch which raw addresses it may use."""

import ctypes
import sys
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, compress
from typing import Any, NamedTuple

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.errors import InvalidArgument, InvalidShape, NotSupported
from pypto_mlir.lowering.abi import WORD_BYTES, HostPointer
from pypto_mlir.lowering.abi.tensor_lists import RANK_BITS, BufferTable, KnownBuffer, ListDescriptor
from pypto_mlir.passes.analysis.flow import list_parameters, written_list_entries
from pypto_mlir.releases.forms import NAMES
from pypto_mlir.releases.rows import Support
from pypto_mlir.runtime.launch import live_memory
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.arrays import Array, as_array
from pypto_mlir.runtime.launch.live_memory import Buffer
from pypto_mlir.runtime.launch.tensors import version_bumper
from pypto_mlir.runtime.settings import pinned_release

_NAME = "pl.make_list_tensor_desc"
_NO_SHAPES = 0xFFFF_FFFF
_ROW_WORDS = KnownBuffer.SIZE // WORD_BYTES


def _as_list(value: Any) -> list[Any] | None:
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str) else None


def _is_int(value: Any, lowest: int, stop: int) -> bool:
    is_whole = isinstance(value, int | np.integer) and not isinstance(value, bool)
    return is_whole and lowest <= int(value) < stop


def _shapes(shape: Any, count: int) -> list[list[int]]:
    """The checked shape of each of `count` tensors."""
    items = _as_list(shape) or []
    shapes = [_as_list(item) for item in items]
    if all(each is None for each in shapes):
        shapes = [items] * count
    if len(shapes) != count:
        raise InvalidArgument(
            f"{_NAME} got {len(shapes)} shapes for {count} addresses; give one shape for all, or "
            "one per tensor"
        )
    checked: list[list[int]] = []
    for each in shapes:
        if not each or not all(_is_int(extent, 1, 2**63) for extent in each):
            raise InvalidShape(f"{_NAME} needs shapes of one or more positive ints, not {shape!r}")
        checked.append(list(map(int, each)))
    if len(set(map(len, checked))) > 1:
        raise InvalidShape(f"{_NAME} needs shapes of the same rank, not {shape!r}")
    return checked


def make_list_tensor_desc(addrs: Any, shape: Any = None) -> Any:
    """The descriptor of a list of tensors, which a kernel takes as a `pl.Ptr`.

    `addrs` holds their addresses, from `data_ptr()` or NumPy's `ctypes.data`. `shape` is one shape
    for all, or one for each. The result is an `int64` tensor on the CPU, or a NumPy array if torch
    has not been imported. It does not keep the tensors alive.
    """
    form, release = NAMES[_NAME], pinned_release()
    if release and form.support_in(release) is Support.NO:
        raise NotSupported(form.refusal(release, form.subject))
    if not (addresses := _as_list(addrs)):
        raise InvalidArgument(f"{_NAME} needs a list of at least one address")
    for address in addresses:
        if not _is_int(address, 0, 2**64):
            given = address if isinstance(address, int) else f"a {type(address).__name__}"
            raise InvalidArgument(f"{_NAME} needs addresses from data_ptr(), but got {given}")
    rank, middle = 0, [_NO_SHAPES]
    if shape is not None:
        shapes = _shapes(shape, len(addresses))
        rank, middle = len(shapes[0]), [word for each in shapes for word in (0, *each)][1:]
    header = [ListDescriptor.SIZE + WORD_BYTES * len(middle), (len(addresses) << RANK_BITS) | rank]
    words = np.array([*header, *middle, *map(int, addresses)], np.uint64).astype(np.int64)
    torch = sys.modules.get("torch")
    return torch.from_numpy(words) if torch else words


def _words_of(descriptor: Array) -> Any:
    return (ctypes.c_uint64 * (descriptor.size // WORD_BYTES)).from_address(descriptor.address)


def _addresses_in(descriptor: Array) -> list[int]:
    """The addresses in an argument that starts with a descriptor. The kernel names any damage."""
    if descriptor.size < ListDescriptor.SIZE:
        return []
    words = _words_of(descriptor)
    first = min(words[ListDescriptor.addresses.word] // WORD_BYTES, len(words))
    return words[first : first + (words[ListDescriptor.count_and_rank.word] >> RANK_BITS)]


def merged(buffers: list[Buffer]) -> list[Buffer]:
    """Joins buffers that overlap. One that another holds whole is a view of it, and has no say."""
    joined: list[Buffer] = []
    for new in sorted(buffers, key=lambda buffer: (buffer.start, -buffer.end)):
        if not joined or new.start >= (old := joined[-1]).end:
            joined += [new] if new.start < new.end else []
            continue
        joined[-1] = Buffer(
            old.start,
            max(old.end, new.end),
            old.is_writable and (new.is_writable or new.end <= old.end),
            (old.owner, new.owner),
            [*(old.counters or ()), *(new.counters or ())],
        )
    return joined


def _outside(buffers: list[Buffer], addresses: set[int]) -> set[int]:
    """The addresses that are in none of some merged buffers."""
    starts = [buffer.start for buffer in buffers]
    places = ((address, bisect_right(starts, address)) for address in addresses)
    return {address for address, after in places if not after or address >= buffers[after - 1].end}


def buffer_table(buffers: Sequence[tuple[int, int, bool]]) -> tuple[Words, Words]:
    """A `BufferTable` and the rows that it points at, from each start, size and writability."""
    rows = array("Q", bytes(len(buffers) * KnownBuffer.SIZE))
    fields = (KnownBuffer.start, KnownBuffer.size, KnownBuffer.is_writable)
    for field, column in zip(fields, zip(*sorted(buffers), strict=True), strict=True):
        rows[field.word :: _ROW_WORDS] = array("Q", column)
    table = array("Q", bytes(BufferTable.SIZE))
    record = BufferTable(HostPointer(memoryview(table)))
    record.assign(buffers=rows.buffer_info()[0], count=len(buffers))
    return table, rows


class ListEntry(NamedTuple):
    """A tensor of a list."""

    parameter: int
    number: int
    word: int
    """The address of the descriptor's word that holds its address."""
    address: int
    shape: tuple[int, ...] | None
    buffer: Buffer


class ListUse(NamedTuple):
    """What a kernel does with lists of tensors."""

    arrays: list[int]
    """The positions of its tensors and pointers."""
    descriptors: set[int]
    """The positions of those that may be descriptors."""
    writes: bool

    @staticmethod
    def of(kernel: pl.KernelOp) -> "ListUse | None":
        if (descriptors := list_parameters(kernel)) is None:
            return None
        types = enumerate(kernel.body.block.arg_types)
        arrays = [index for index, type_ in types if isinstance(type_, pl.TensorType | pl.PtrType)]
        return ListUse(arrays, descriptors, bool(written_list_entries(kernel)))

    def _buffers(self, arguments: Sequence[Any]) -> list[Buffer]:
        """All that a launch may reach, after a search for what is listed and not yet known."""
        arrays = {k: as_array(arguments[k]) for k in self.arrays if arguments[k] is not None}
        given = [
            Buffer(a.address, a.address + a.size, a.writable and not a.is_copy, a.owner, [])
            for a in arrays.values()
        ]
        lists = (_addresses_in(arrays[index]) for index in self.descriptors & arrays.keys())
        listed = set(chain.from_iterable(lists)) - {0}  # No search would find an empty tensor's.
        known = live_memory.known_buffers()
        ready = [buffer for buffer in known if buffer.counters is not None or not self.writes]
        if missing := _outside(merged(ready), listed):
            live_memory.search(_outside(merged(given), live_memory.adopt(arguments, missing)))
            known = live_memory.known_buffers()
        return merged(known + given) or [Buffer(0, 0, False, None, None)]

    def entries(self, arguments: Sequence[Any]) -> list[ListEntry]:
        """The listed tensors that are alive."""
        buffers, entries = self._buffers(arguments), list[ListEntry]()
        starts = [buffer.start for buffer in buffers]
        for position in sorted(k for k in self.descriptors if arguments[k] is not None):
            descriptor = as_array(arguments[position])
            words = _words_of(descriptor)
            for number, address in enumerate(_addresses_in(descriptor)):
                buffer = buffers[bisect_right(starts, address) - 1]
                if buffer.start <= address < buffer.end:
                    rank = words[ListDescriptor.count_and_rank.word] % (1 << RANK_BITS)
                    shape = words[ListDescriptor.shapes.word + number * (rank + 1) :][:rank]
                    word = words[ListDescriptor.addresses.word] // WORD_BYTES + number
                    place = descriptor.address + word * WORD_BYTES, address
                    entries.append(
                        ListEntry(position, number, *place, tuple(shape) or None, buffer)
                    )
        return entries

    @contextmanager
    def table(self, arguments: Sequence[Any]) -> Iterator[Words]:
        """A `BufferTable`, whose buffers stay alive in the block. Afterwards autograd is told."""
        buffers = self._buffers(arguments)
        table, rows = buffer_table([(b.start, b.end - b.start, b.is_writable) for b in buffers])
        try:
            yield table
        finally:
            for buffer in compress(buffers, rows[KnownBuffer.may_be_written.word :: _ROW_WORDS]):
                for counter in buffer.counters or ():
                    version_bumper()(counter)
