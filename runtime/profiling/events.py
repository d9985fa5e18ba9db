"""The events of one launch, from a replay of its instrumented kernel."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from pypto_mlir.chip import VECTOR_CORES
from pypto_mlir.dialects import pl
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.profile import Event, Header, Log
from pypto_mlir.runtime.launch import stopping
from pypto_mlir.runtime.launch.arguments import Words
from pypto_mlir.runtime.launch.replaying import Reach, Relocation, bytes_at
from pypto_mlir.runtime.launch.tensors import is_tensor
from pypto_mlir.runtime.launch.thread_pool import BLOCK_COUNT, Team
from pypto_mlir.runtime.profiling.figures import Figures
from pypto_mlir.runtime.profiling.program import Program
from pypto_mlir.runtime.profiling.tables import Array, dtype_of, ranges

MAX_EVENTS, MAX_WORDS = 1 << 25, 1 << 27
"""An event takes about 100 bytes by the time it is simulated, and a word of a form 16."""
_ALLOCATION_BYTES = 512
"""The device's tensors start at multiples of this."""
_HEADER_WORDS = Header.SIZE // abi.WORD_BYTES


class _Reader(stopping.Watcher):
    """Takes each chunk out of the log."""

    def __init__(self, program: Program) -> None:
        super().__init__(Log.tallies.end(len(program.sites)))
        self.log, self._program = Log(self.pages.start), program
        self.log.site_count.store(len(program.sites))
        self.events, self.words, self.ends = bytearray(), bytearray(), bytearray()

    def look(self, core: abi.Core, address: int) -> None:
        self.drain()

    def drain(self) -> None:
        log, taken = self.log, len(self.words) // abi.WORD_BYTES
        ends = log.ends.ptr.bytes(log.end_count.exchange(0) * abi.WORD_BYTES)
        self.ends += (np.frombuffer(ends, np.int64) + taken).data
        self.events += log.events.ptr.bytes(log.event_count.exchange(0) * Event.SIZE)
        self.words += log.words.ptr.bytes(log.word_count.exchange(0) * abi.WORD_BYTES)
        log.form_start.store(-1)
        if len(self.events) > MAX_EVENTS * Event.SIZE:
            raise self._program.refusal(
                f"has over {MAX_EVENTS:,} ops and syncs; profile a smaller one"
            )
        if len(self.words) > MAX_WORDS * abi.WORD_BYTES:
            raise self._program.refusal(
                f"has over {MAX_WORDS:,} trips and rows in ops that differ; profile a smaller one"
            )


class Replay:
    """A launch that is about to run. If data steers it, this copies what it will overwrite."""

    def __init__(
        self, program: Program, arguments: Sequence[Any], packed: Words, blocks: int
    ) -> None:
        if program.grid:  # The host has chosen its cores by its own threads.
            blocks = math.prod(arguments[position] for position in program.grid)
        packed[BLOCK_COUNT] = min(blocks, program.max_blocks)
        self._program, self._reach = program, Reach(program.kernel, arguments, packed)
        copies = [bytes_at(start, end - start) for start, end, _ in self._reach.spans]
        for index, span in enumerate(self._reach.spans):
            if program.needs_data and self._reach.must_copy(span):
                copies[index] = copies[index].copy()
        self._relocation = Relocation(self._reach, packed, copies)
        if program.needs_data:
            self._relocation.redirect_lists()
        self._ranks = {packed[word]: k for k, word in self._reach.address_words.items()}
        self._offsets = {
            packed[word]: arguments[k].storage_offset() * arguments[k].element_size()
            for k, word in self._reach.address_words.items()
            if is_tensor(arguments[k])
        }
        """How far each torch tensor starts into its storage."""

    def run(self, figures: Figures) -> "Events":
        program, packed = self._program, self._relocation.packed
        reader, team = _Reader(program), Team()
        reader.log.least_indexed_degree.store(figures["vf.indexed.hold"])
        program.code.prepare(team, packed)
        if any(outcome.fault for outcome in program.code.replay(team, packed, reader)):
            raise program.refusal(
                "fails when it is replayed, as a kernel may that has a race or reads garbage; run "
                "it with PYPTO_CHECK=1"
            )
        reader.drain()
        events = Events(program, packed[BLOCK_COUNT], reader)
        self._place_on_device(events)
        return events

    def _place_on_device(self, events: "Events") -> None:
        """Gives each buffer the address that an allocation would have, whatever the host's is."""
        moves, end = [(0, 0, 0)], _ALLOCATION_BYTES
        pairs = list(zip(self._reach.spans, self._relocation.copies, strict=True))
        # In the order of the parameters, so that launches on other arrays can be told to be alike.
        for span, copy in sorted(pairs, key=lambda pair: self._ranks.get(pair[0].start, math.inf)):
            start = end + self._offsets.get(span.start, 0) % _ALLOCATION_BYTES
            moves.append((copy.ctypes.data, start, len(copy)))
            end = abi.round_up(start + len(copy), _ALLOCATION_BYTES)
        hosts, starts, sizes = np.array(sorted(moves)).T
        in_memory = np.array([touches_memory(site) for site in self._program.sites])
        chosen = np.flatnonzero(in_memory[events.headers["site"]][events.form])
        addresses = events.subject[chosen]
        index = hosts.searchsorted(addresses, "right") - 1
        offsets = addresses - hosts[index]
        events.subject[chosen] = np.where(offsets < sizes[index], starts[index] + offsets, 0)
        events.memory_bytes = end


def touches_memory(site: Any) -> bool:
    """Whether the subject of a site's events is an address in global memory."""
    on_element = isinstance(site, pl.ElementOp) and isinstance(site.container_type, pl.TensorType)
    return on_element or isinstance(site, pl.TransferOp | pl.LoadConvOp | pl.InitOutputOp)


def tile_operands(op: Any) -> list[Any]:
    return [value for value in op.operands if isinstance(value.type, pl.TileType)]


class Events:
    """All events, core by core and in program order; see `lowering.abi.profile`."""

    def __init__(self, program: Program, blocks: int, reader: _Reader) -> None:
        self.program, self.blocks, self.memory_bytes = program, blocks, 0
        raw, reader.events = np.frombuffer(reader.events, dtype_of(Event)), bytearray()
        cores = raw["core"].astype(np.uint8)
        order = np.argsort(cores, kind="stable")
        self.core, self.subject = cores[order], raw["subject"][order]
        self.form = raw["form"].astype(np.int32)[order]
        self.core_count = blocks * len(program.members)
        self.firsts = self.core.searchsorted(np.arange(self.core_count + 1, dtype=np.uint8))
        """Where each core's events start, and last where they end."""
        self.words, self.ends = (np.frombuffer(b, np.int64) for b in (reader.words, reader.ends))
        self.starts = np.r_[0, self.ends[:-1]]
        header_words = self.words[self.starts[:, None] + np.arange(_HEADER_WORDS)]
        self.headers = header_words.view(dtype_of(Header))[:, 0]
        size = len(program.sites) * VECTOR_CORES * abi.WORD_BYTES
        tallies = np.frombuffer(reader.log.tallies.ptr.bytes(size), np.int64)
        self.tallies = tallies.reshape(-1, VECTOR_CORES).copy()

    def digest(self) -> bytes:
        """What two launches of a program share just if they did the same."""
        digest = xxhash.xxh3_128()
        for array in (self.firsts, self.form, self.subject, self.words, self.tallies):
            digest.update(array.data)
        return digest.digest()

    @cached_property
    def runs(self) -> Array:
        """The number of events of each form."""
        return np.bincount(self.form, minlength=len(self.headers))

    @cached_property
    def forms_by_site(self) -> dict[Any, Array]:
        """The sites that have events, in order, and the forms of each."""
        order = np.argsort(self.headers["site"], kind="stable")
        numbers, firsts = np.unique(self.headers["site"][order], return_index=True)
        sites = (self.program.sites[number] for number in numbers.tolist())
        return dict(zip(sites, np.split(order, firsts[1:]), strict=True))

    def site_of(self, form: int) -> Any:
        return self.program.sites[self.headers["site"][form]]

    def addresses(self, op: Any) -> Iterator[tuple[Any, Array]]:
        """Each tile operand of an op, and its address in each of the op's forms."""
        first = self.starts[self.forms_by_site[op]] + _HEADER_WORDS
        return ((tile, self.words[first + k]) for k, tile in enumerate(tile_operands(op)))

    def tail_bounds(self, op: Any) -> tuple[Array, Array]:
        forms = self.forms_by_site[op]
        return self.starts[forms] + _HEADER_WORDS + len(tile_operands(op)), self.ends[forms]

    def tails(self, op: Any) -> tuple[Array, Array]:
        """The tails of an op's forms in one array, and the length of each."""
        starts, ends = self.tail_bounds(op)
        return self.words[ranges(starts, ends)], ends - starts
