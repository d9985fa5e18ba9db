"""Runs the text of a kernel as plain Python, once for each core, and feeds the timing model.

It stands in for as much of `pl` and `vf` as `timed_programs` uses. It computes no data, so that
must not steer the kernel.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import NamedTuple

import pypto_mlir.language as pl
from reference import timing
from support.kernels import load

DTYPES = {
    pl.DT_FP32: ("f32", 4),
    pl.DT_FP16: ("f16", 2),
    pl.DT_FP8E4M3FN: ("fp8", 1),
    pl.DT_INT64: ("i64", 8),
    pl.DT_INT32: ("i32", 4),
    pl.DT_UINT32: ("u32", 4),
    pl.DT_INT8: ("i8", 1),
    pl.DT_UINT8: ("u8", 1),
}


class Tensor(NamedTuple):
    name: str
    shape: tuple
    width: int


@dataclass
class Tile:
    shape: list
    dtype: str
    width: int
    space: str
    layout: object
    compact: int
    valid: list
    address: int = 0
    ids: tuple = ()

    @property
    def elements(self):
        return self.valid[0] * self.valid[1]

    @property
    def adjoins(self):
        return self.valid[0] == 1 or self.valid[1] == self.shape[1]

    def __add__(self, offset):
        return replace(self, address=self.address + offset * self.width)


class Group(list):
    cursor = -1

    def next(self):
        self.cursor += 1
        return self.current()

    def current(self):
        return self[self.cursor % len(self)]


class Clamped(int):
    """A scalar that has gone through `pl.min`, `pl.max`, a division or a remainder."""


class Index(int):
    """The variable of a loop in a vector function."""

    def __floordiv__(self, other):
        return Clamped(int(self) // other)

    def __mod__(self, other):
        return Clamped(int(self) % other)


class Register(timing.Value):
    """`lanes` is known only for indices, which come from `arange` and `muls`."""

    def __init__(self, dtype, lanes=None):
        super().__init__(is_mask=dtype == "mask")
        self.dtype, self.lanes = dtype, lanes


class Vf:
    def __init__(self):
        self.body = None

    def _emit(self, name, dtype, operands, results=(), addresses=()):
        reads = tuple(operand for operand in operands if isinstance(operand, Register))
        writes = tuple(map(Register, results))
        self.body.append(timing.Op(name, dtype, reads, writes, tuple(addresses)))
        return writes[0] if len(writes) == 1 else writes

    def __getattr__(self, name):
        def op(*operands, datablock=False):
            dtype = operands[0].dtype
            results = ["mask" if name in ("eq", "ne", "lt", "le", "gt", "ge") else dtype]
            results *= 2 if name in ("interleave", "de_interleave", "mull") else 1
            results = ["mask", dtype] if name in ("addc", "subc") else results
            return self._emit("reduce_blocks" if datablock else name, dtype, operands, results)

        return op

    def create_mask(self, dtype):
        return self._emit("create_mask", "mask", (), ["mask"])

    def update_mask(self, count, dtype):
        name = "update_mask_slowly" if isinstance(count, Clamped) else "update_mask"
        return self._emit(name, "mask", (), ["mask"])

    def full(self, source, mask=None, dtype=pl.DT_FP32):
        name = "full_of_lane" if isinstance(source, Register) else "full"
        return self._emit(name, DTYPES[dtype][0], (source, mask), [DTYPES[dtype][0]])

    def arange(self, start, dtype):
        result = self._emit("arange", DTYPES[dtype][0], (), [DTYPES[dtype][0]])
        result.lanes = range(start, start + 64)
        return result

    def muls(self, source, factor, mask):
        result = self._emit("muls", source.dtype, (source, mask), [source.dtype])
        result.lanes = source.lanes and [lane * factor for lane in source.lanes]
        return result

    def unsqueeze(self, mask, dtype):
        return self._emit("unsqueeze", DTYPES[dtype][0], [mask], [DTYPES[dtype][0]])

    def astype(self, source, mask, dtype):
        target = DTYPES[dtype][0]
        return self._emit("astype", f"{source.dtype} to {target}", (source, mask), [target])

    def load_align(self, tile, at=0, dist=None, block_stride=None, data_copy_mode=None):
        if data_copy_mode is not None:
            blocks = [tile.address + 32 * block_stride * k for k in range(8)]
            return self._emit("load_blocks", tile.dtype, [at], [tile.dtype], blocks)
        if dist is pl.LoadDist.DINTLV_B32:
            return self._emit("load_pair", tile.dtype, (), [tile.dtype] * 2)
        name = "load_ds" if dist is pl.LoadDist.DS_B16 else "load"
        return self._emit(name, tile.dtype, (), [tile.dtype])

    def store_align(self, tile, *operands, dist=None, block_stride=None, data_copy_mode=None):
        if data_copy_mode is not None:
            blocks = [tile.address + 32 * block_stride * k for k in range(8)]
            self._emit("store_blocks", tile.dtype, operands, (), blocks)
        else:
            name = "store_pair" if dist is pl.StoreDist.INTLV_B32 else "store"
            self._emit(name, tile.dtype, operands)

    def gather(self, source, index, mask=None):
        if isinstance(source, Register):
            return self._emit("gather_lanes", source.dtype, (source, index), [source.dtype])
        addresses = [(source + lane).address for lane in index.lanes]
        return self._emit("gather", source.dtype, (index, mask), [source.dtype], addresses)

    def scatter(self, tile, source, index, mask):
        addresses = [(tile + lane).address for lane in index.lanes]
        self._emit("scatter", tile.dtype, (source, index, mask), (), addresses)

    def mem_bar(self, mode):
        self.body.append(timing.Barrier(mode.name))


class System:
    def __init__(self, core):
        self.core, self.bar_all = core, core.barrier_all
        for pipe in ("MTE1", "MTE2", "MTE3", "M", "FIX"):
            setattr(self, f"bar_{pipe.lower()}", partial(core.barrier, pipe))

    def sync_src(self, set_pipe, wait_pipe, event_id):
        self.core.set_flag(set_pipe.name, wait_pipe.name, event_id)

    def sync_dst(self, set_pipe, wait_pipe, event_id):
        self.core.wait_flag(set_pipe.name, wait_pipe.name, event_id)

    def mutex_lock(self, pipe, mutex_id):
        self.core.lock(pipe.name, mutex_id)

    def mutex_unlock(self, pipe, mutex_id):
        self.core.unlock(pipe.name, mutex_id)

    def set_cross_core(self, pipe, event_id, sync_mode=pl.CrossCoreSyncMode.INTRA_BLOCK):
        self.core.set_event(pipe.name, event_id, sync_mode.name)

    def wait_cross_core(self, pipe, event_id, sync_mode=pl.CrossCoreSyncMode.INTRA_BLOCK):
        self.core.wait_event(pipe.name, event_id, sync_mode.name)

    def sync_all(self, core_type=pl.SyncCoreType.MIX):
        kinds = {"AIV_ONLY": ("vector",), "AIC_ONLY": ("cube",), "MIX": ("cube", "vector")}
        self.core.sync_all(kinds[core_type.name])


ELEMENTWISE = "add sub mul maximum minimum and_ abs neg relu expands lt gt select".split()  # noqa: SIM905
SPECIAL = {"exp": 2, "log": 2, "sqrt": 2, "recip": 2, "div": 2, "rsqrt": 4}
"""The cost for each register of F32. One of F16 costs twice as much."""


class Language:
    """What it lacks, such as dtypes and enums, it takes from the real one."""

    def __init__(self):
        self.Vf, self.auto_mutex = Vf(), True
        self.bytes, self.totals = Counter(), Counter()

    def enter(self, core, is_mixed):
        self.core, self.system = core, System(core)
        self.halves = 2 if is_mixed and core.kind == "vector" else 1

    def __getattr__(self, name):
        if name in ELEMENTWISE or name in SPECIAL:
            return partial(self._elementwise, name)
        return getattr(pl, name)

    def jit(self, function=None, auto_mutex=True):
        self.auto_mutex = auto_mutex
        return function or (lambda function: function)

    def section_cube(self):
        return self.core.kind == "cube"

    def section_vector(self):
        return self.core.kind == "vector"

    def get_block_idx(self):
        return self.core.block * self.halves + self.core.half

    def get_subblock_idx(self):
        return self.core.half

    def min(self, *scalars):
        return Clamped(min(scalars))

    def max(self, *scalars):
        return Clamped(max(scalars))

    def range(self, *bounds):
        if (outer := self.Vf.body) is None:
            yield from range(*bounds)
            return
        outer.append(loop := timing.Loop([]))
        for index in range(*bounds):
            self.Vf.body = []
            loop.trips.append(self.Vf.body)
            yield Index(index)
        self.Vf.body = outer

    def vector_function(self, function):
        def call(*arguments):
            self.Vf.body = body = []
            function(*arguments)
            self.Vf.body = None
            self.totals["register_ops"] += len(list(timing.ops_of(body)))
            self.core.run("V", timing.call_cycles(body), self._ids(*arguments))

        return call

    def TileType(self, shape, dtype, target_memory=pl.MemorySpace.Vec, layout=None, compact=0):
        return Tile(shape, *DTYPES[dtype], target_memory.name, layout, compact, shape)

    def make_tile(self, kind, addr):
        return replace(kind, address=addr)

    def make_tile_group(self, type, addrs, mutex_ids):
        step = type.elements * type.width
        slots = enumerate(mutex_ids)
        return Group(replace(type, address=addrs + k * step, ids=(id_,)) for k, id_ in slots)

    def set_validshape(self, target, shape):
        for tile in target if isinstance(target, Group) else [target]:
            tile.valid = shape

    def _ids(self, *operands):
        tiles = [operand for operand in operands if isinstance(operand, Tile)]
        return {id_ for tile in tiles for id_ in tile.ids} if self.auto_mutex else ()

    def _phase(self, acc, phase):
        return phase and (acc.address, phase.name == "Final")

    def _element(self, container, offset, reads):
        if isinstance(container, Tile):
            self.core.tile_element(self._ids(container))
        else:
            self.bytes["GM to scalar" if reads else "scalar to GM"] += container.width
            self.core.gm_element(container.name, offset * container.width, reads)
        return 0.0

    def getval(self, container, offset):
        return self._element(container, offset, reads=True)

    def setval(self, container, offset, value):
        self._element(container, offset, reads=False)

    def _transfer(self, tensor, offsets, shape, **kind):
        width, pitch = tensor.width, tensor.shape[1] * tensor.width
        first = offsets[0] * pitch + offsets[1] * width
        return timing.Transfer(tensor.name, first, shape[0], pitch, shape[1] * width, **kind)

    def load(self, tile, tensor, offsets, order=None):
        shape = tile.valid[::-1] if order == [1, 0] else tile.valid
        self.bytes[f"GM to {tile.space}"] += tile.elements * tensor.width
        transfer = self._transfer(tensor, offsets, shape, loads=True, stores=False)
        self.core.transfer("MTE2", transfer, self._ids(tile))

    def store(self, tensor, tile, offsets, atomic=None, phase=None):
        self.bytes[f"{tile.space} to GM"] += tile.elements * tensor.width
        transfer = self._transfer(tensor, offsets, tile.valid, loads=bool(atomic), stores=True)
        pipe = "FIX" if tile.space == "Acc" else "MTE3"
        self.core.transfer(pipe, transfer, self._ids(tile), self._phase(tile, phase))

    def move(self, target, source, offset=None, acc_to_vec_mode=None, phase=None):
        if source.space != "Mat":
            elements = source.elements
        else:
            elements = target.elements if target.compact else target.shape[0] * target.shape[1]
        self.bytes[f"{source.space} to {target.space}"] += (size := elements * target.width)
        if source.space == target.space:
            return self._tile_op(1, source, target)
        is_dual = acc_to_vec_mode is not None and "Dual" in acc_to_vec_mode.name
        options = {"is_dual": is_dual, "transposes": target.layout is pl.DN}
        cycles = timing.move_cycles(source.space, target.space, elements, size, **options)
        pipe = {"Mat": "MTE1", "Vec": "MTE3", "Acc": "FIX"}[source.space]
        pipe = "FIX" if target.space == "Scaling" else pipe
        self.core.run(pipe, cycles, self._ids(target, source), self._phase(source, phase))

    insert = move

    def _product(self, acc, left, right, others, phase):
        (m, k), n = left.valid, right.valid[1]
        self.totals.update(products=1, multiply_adds=m * n * k)
        cycles = timing.product_cycles(m, n, k, left.width)
        self.core.run("M", cycles, self._ids(acc, left, right, *others), self._phase(acc, phase))

    def matmul(self, acc, left, right, *others, phase=None):
        self._product(acc, left, right, others, phase)

    def matmul_acc(self, acc, start, left, right, *others, phase=None):
        self._product(acc, left, right, (start, *others), phase)

    def _tile_op(self, costs, governing, *others, by_rows=False, extra=0):
        """`costs` has one for each step of a fused op. It covers the valid shape of `governing`."""
        tiles = [tile for tile in (governing, *others) if isinstance(tile, Tile)]
        (rows, columns), width = governing.valid, max(tile.width for tile in tiles)
        adjoins = not by_rows and all(tile.adjoins for tile in tiles)
        steps = costs if isinstance(costs, list) else [costs]
        cycles = sum(timing.tile_op_cycles(cost, rows, columns, width, adjoins) for cost in steps)
        self.core.run("V", cycles + extra, self._ids(*tiles))

    def _elementwise(self, name, out, *sources):
        cost = min(max(sum(isinstance(source, Tile) for source in sources), 1), 2)
        if name in SPECIAL:
            cost = SPECIAL[name] * 4 // out.width
        if name in ("lt", "gt"):
            return self._tile_op(2, *sources, out)
        self._tile_op(cost, out, *sources)

    def cast(self, out, source):
        self._tile_op(12 if out.dtype == "fp8" else 4 if source.dtype == "fp8" else 1, out, source)

    def add_relu(self, out, *sources):
        self._tile_op([2, 1], out, *sources)

    def fused_mul_add(self, out, *sources):
        self._tile_op([2, 2], out, *sources)

    def expand_mul(self, out, *sources, dim):
        self._tile_op(1, out, *sources, by_rows=True)

    def sum(self, out, source, scratch, dim):
        self._tile_op(1, source, out, scratch, by_rows=True, extra=30)

    def argmax(self, out, source, scratch, dim):
        self._tile_op(3, source, out, scratch, by_rows=True, extra=30)

    def transpose(self, out, source):
        self._tile_op(8, source, out)


def modelled(source, blocks, arguments, chip="950PR", warm=False):
    """What the model makes of a launch of `main`, which `source` defines."""
    kinds = [kind for kind in ("cube", "vector") if f"pl.section_{kind}()" in source]
    kinds += ["vector"] * (len(kinds) - 1)
    language, launch = Language(), timing.Launch(kinds, blocks, chip, warm)
    source = re.sub(r"with (?=pl\.section_)", "if ", source)
    # These also read the variable that they assign.
    source = re.sub(r"(\w+) = vf\.(mul_add_dst|mul_dst_add|axpy)\(", r"\g<0>\1, ", source)
    main = load(source, pl=language).main
    arguments = [
        value if isinstance(value, int) else Tensor(str(k), value.shape, value.itemsize)
        for k, value in enumerate(arguments)
    ]
    for core in launch.cores:
        language.enter(core, is_mixed=len(kinds) > 1)
        main(*arguments)
    cycles, busy = launch.cycles(), {"GM": launch.memory.busy}
    if blocks <= launch.places:
        for name in ("vector V", "cube M", "cube MTE1"):
            busy[name] = max(core.busy[name.split()[1]] for core in launch.cores)
    return SimpleNamespace(cycles=cycles, busy=busy, bytes=language.bytes, totals=language.totals)
