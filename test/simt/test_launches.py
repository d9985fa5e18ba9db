"""Launching threads: entries from a vector section, and whole kernels from the host."""

import math

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.language import simt
from pypto_mlir.runtime.launch import executable
from pypto_mlir.runtime.specialization_keys import TilingKeyField
from support.data import numbers
from support.kernels import load, tile
from support.releases import pinned, portability_warnings

I32, I64 = pl.DT_INT32, pl.DT_INT64


def coordinates(number, sizes):
    x, y, _ = sizes
    return [number % x, number // x % y, number // (x * y)]


def write_positions(out, row):
    thread, size = simt.thread_idx(), simt.block_dim()
    block, grid = simt.block_idx(), simt.grid_dim()
    every = (thread, size, block, grid)
    for k in pl.range(4):
        out[row, 3 * k] = every[k].x
        out[row, 3 * k + 1] = every[k].y
        out[row, 3 * k + 2] = every[k].z


def positions(grid, shape):
    """What `write_positions` gives for each thread of a grid."""
    return [
        [*coordinates(thread, shape), *shape, *coordinates(block, grid), *grid]
        for block, thread in np.ndindex(math.prod(grid), math.prod(shape))
    ]


@simt.function(max_threads=64)
def note_positions(out, first):
    write_positions(out, first + simt.linear_thread_idx())


def test_every_form_of_launch_and_the_blocks_of_a_mixed_kernel():
    def from_a_helper(out, first):
        note_positions[5, 2](first=first, out=out)

    @pl.jit
    def main(out: pl.Tensor[[4 * 80, 12], I32]):
        with pl.section_cube():
            pass
        with pl.section_vector():
            first = 80 * pl.get_block_idx()
            simt.launch(note_positions, threads=(3, 4, 3), args=(out, first))
            from_a_helper(out, first + 36)
            for k in pl.range(3):
                if k == 1:
                    simt.launch(note_positions, threads=33, args=(out, first + 46))
            note_positions[1](out, first + 79)

    out = np.zeros((4, 80, 12), np.int32)
    main[2](out.reshape(-1, 12))
    shapes = [(3, 4, 3), (5, 2, 1), (33, 1, 1), (1, 1, 1)]
    parts = [np.reshape(positions((4, 1, 1), shape), (4, -1, 12)) for shape in shapes]
    np.testing.assert_array_equal(out, np.concatenate(parts, axis=1))


def test_one_function_serves_each_set_of_types_and_thread_shape():
    @pl.jit
    def main(out: pl.Tensor[[64, 12], I32], n: I32):
        with pl.section_vector():
            note_positions[8](out, 1)
            note_positions[8, 1](out, out[0, 0] + 2)
            note_positions[8](out, n)
            note_positions[4, 2](out, n)

    assert pypto_mlir.to_text(pypto_mlir.translate(main)).count("simt.func") == 3


def test_tiles_views_and_scalars_as_arguments():
    @pl.vector_function(mode="simt", max_threads=32)
    def add(shared: pl.Tile[[1, 1], I64], view: pl.Tensor[[1], I64], amount: I32):
        row, column = simt.thread_idx().y, simt.thread_idx().x
        amount += column
        if row < shared.valid_shape[0] and column < shared.valid_shape[1]:
            shared[row, column] = view[row, column] + amount
        else:  # The difference of two UINT32 values wraps.
            shared[row, column] = (shared.valid_shape[0] - shared.valid_shape[1]) >> 30

    @pl.vector_function(mode="simt", max_threads=32)
    def copy(out, place, first, second):
        source = first if simt.lane_id() % 2 == 0 else second
        out[place, simt.lane_id()] = source[simt.lane_id() // 8, simt.lane_id() % 8]

    @pl.jit
    def main(x: pl.Ptr[I32], out: pl.Tensor[[2, 32], I64]):
        with pl.section_vector():
            kind = pl.TileType(shape=[4, 8], dtype=I64)
            ring = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
            for k in pl.range(2):
                slot = ring.next()
                pl.set_validshape(slot, [3 + k, 5])
                add[8, 4](slot, pl.make_tensor(x + k, [4, 8], [20, 2]), 1 << 40)
            copy[32](out, 0, ring[0], ring[1])
            copy[32](out, 1, ring[1], ring[0])

    x, out = numbers(4, 20), np.zeros((2, 32), np.int64)
    main(x, out)
    slots = np.full((2, 4, 8), 3)
    for k in range(2):
        slots[k, : 3 + k, :5] = x[: 3 + k, k : k + 10 : 2] + np.arange(5) + (1 << 40)
    first, second = slots.reshape(2, 32)
    even = np.arange(32) % 2 == 0
    np.testing.assert_array_equal(out, np.where(even, [first, second], [second, first]))


def test_an_entry_sees_the_names_of_keys():
    text = """
        class Key:
            WIDTH = TilingKeyField(bits=4, values=[3, 5])

        @pl.vector_function(mode="simt", max_threads=8)
        def fill(out):
            value: element = WIDTH * 100
            if pl.constexpr(WIDTH == 5):
                value += 1
            out[pl.simt.thread_idx().x] = value

        @pl.jit(tiling_key=Key, datatype={"x": "element"})
        def main(x: pl.Ptr[pl.DT_INT8], out: pl.Tensor[[6], pl.DT_INT32]):
            with pl.section_vector():
                fill[WIDTH](out)
    """
    main = load(text, TilingKeyField=TilingKeyField).main
    for width, dtype, value in ((3, pl.DT_INT8, 300 - 256), (5, I32, 501)):
        out = np.zeros(6, np.int32)
        main[None, 1, {"WIDTH": width}, {"x": dtype}](None, out)
        assert out.tolist() == [value] * width + [0] * (6 - width)


def test_a_changed_helper_entry_or_constant_is_compiled_anew():
    helper = "@pl.simt.function\ndef helper(value):\n    return value {} STEP\n"
    entry = "@pl.simt.function(max_threads={})\ndef entry(out):\n    out[0] = helper(10)\n"
    text = """
@pl.jit
def main(out: pl.Tensor[[1], pl.DT_INT32]):
    with pl.section_vector():
        entry[2](out)
"""
    main = load(helper.format("+") + entry.format(2) + text, STEP=1).main
    names, out = main.__wrapped__.__globals__, np.zeros(1, np.int32)

    def result():
        main(out)
        return out[0]

    assert [result(), result()] == [11, 11]
    names["STEP"] = 2
    assert result() == 12
    names["helper"] = load(helper.format("*"), STEP=3).helper
    assert result() == 30
    names["entry"] = load(entry.format(1), helper=names["helper"]).entry
    with pytest.raises(ValueError, match="exceeds max_threads"):
        result()


def test_launches_in_the_stages_of_a_pipeline():
    @pl.vector_function(mode="simt", max_threads=16)
    def gather(out, product, task):
        out[task, pl.simt.thread_idx().x] = product[0, 15 - pl.simt.thread_idx().x]

    @pl.pipeline.stage
    def multiply(shared, x, task):
        staged = tile([16, 16], pl.DT_FP16, pl.MemorySpace.Mat)
        left = tile([16, 16], pl.DT_FP16, pl.MemorySpace.Left)
        right = tile([16, 16], pl.DT_FP16, pl.MemorySpace.Right)
        total = tile([16, 16], pl.DT_FP32, pl.MemorySpace.Acc)
        pl.load(staged, x, [16 * task, 0])
        pl.move(left, staged)
        pl.move(right, staged)
        pl.matmul(total, left, right)
        slot = shared.next()
        pl.move(slot, total, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)

    @pl.pipeline.stage
    def reverse(shared, out, task):
        slot = shared.next()
        gather[16](out, slot, 2 * task + pl.get_subblock_idx())

    @pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=1))
    def main(x: pl.Tensor[[48, 16], pl.DT_FP16], out: pl.Tensor[[6, 16], pl.DT_FP32]):
        kind = pl.TileType(shape=[8, 16], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec)
        shared = pl.make_tile_group(
            type=kind, addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=[2, 3]
        )
        for task in pl.range(3):
            with pl.section_cube():
                multiply(shared, x, task)
            with pl.section_vector():
                reverse(shared, out, task)

    x = np.random.default_rng(0).integers(-3, 4, (3, 16, 16)).astype(np.float16)
    out = np.zeros((6, 16), np.float32)
    main(x.reshape(48, 16), out)
    np.testing.assert_array_equal(out, (x @ x)[:, ::8, ::-1].reshape(6, 16))


@pytest.mark.parametrize(
    "line", ["out[simt.block_idx().x] += 1", "simt.atomic_add(out[0], 1)"], ids=["index", "atomic"]
)
def test_blocks_whose_threads_tell_them_apart_are_no_repeats(line):
    text = f"""
        @pl.vector_function(mode="simt", max_threads=1)
        def entry(out):
            {line}
        @pl.jit
        def main(out: pl.Tensor[[3], pl.DT_INT32]):
            with pl.section_vector():
                entry[1](out)
    """
    main, out = load(text, simt=simt).main, np.zeros(3, np.int32)
    with pinned(None, check=True), portability_warnings() as found:
        main(out)
        main[3](out)
    assert (out.sum(), found) == (4, [])


@pl.jit(mode="simt", max_threads=100)
def whole(out: pl.Tensor[[pl.STATIC, 12], I32], block_x: I32 = 0):
    write_positions(out, block_x + simt.this_grid().thread_rank())


@pytest.fixture
def launches(monkeypatch):
    """The number of cores of each launch."""
    counts = []

    def count(self, packed, *rest, run=executable.Executable.run):
        counts.append(packed[executable.BLOCK_COUNT])
        return run(self, packed, *rest)

    monkeypatch.setattr(executable.Executable, "run", count)
    return counts


def test_grids_and_blocks_are_run_time_values(launches, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "2")
    out = np.zeros((3000, 12), np.int32)
    shapes = [(1, 1), ((3, 2), [4, 5, 5]), ([5, 4, 7], (3,)), (np.int64(70), (1, 33)), (1, 1)]
    for grid, block in shapes * 2:
        out[:] = -1
        whole[grid, block](out, 0)
        expected = positions(*((*np.ravel(sizes), 1, 1)[:3] for sizes in (grid, block)))
        assert out[: len(expected)].tolist() == expected
        assert (out[len(expected) :] == -1).all()
    assert launches == [1, 6, 16, 16, 1] * 2
    assert len([key for key in whole._variants if key[1] == ((3000, 12),)]) == 1


def test_arguments_bind_as_for_any_kernel():
    out, launch = np.zeros((5, 12), np.int32), whole[None, 1, 1]
    launch(out)
    launch(block_x=1, out=out)
    launch(out, 2)
    launch(out, 4)
    assert out[:, 3].tolist() == [1, 1, 1, 0, 1]
    with pytest.raises(TypeError, match="Expected 2 args, got 3"):
        launch(out, 1, 2)
    with pytest.raises(TypeError, match="'out'"):
        launch(out.astype(np.int64), 0)


@pytest.mark.parametrize(
    ("configuration", "message"),
    [
        (4, r"k\[grid, block\]"),
        ((4,), r"k\[grid, block\]"),
        ((None, 1, 1, 1), r"k\[grid, block\]"),
        ((None, 4), "the grid must be"),
        ((0, 1), "the grid must be"),
        ((True, 1), "the grid must be"),
        ((1.0, 1), "the grid must be"),
        (((), 1), "the grid must be"),
        ((1, (1, 1, 1, 1)), "the block must be"),
        ((1, (1, True)), "the block must be"),
        ((1, [-2, -2]), "the block must be"),
        ((1, "1"), "the block must be"),
        (((256, 256), 1), "65536 blocks"),
        ((1, (10, 11)), "110 threads"),
    ],
)
def test_a_bad_configuration(configuration, message):
    _ = whole[1, 1], whole[1, (1, 1)]  # These launchers must not serve for equal bools.
    with pytest.raises(ValueError, match=message):
        whole[configuration]


def test_a_plain_call_and_a_bad_stream():
    with pytest.raises(ValueError, match=r"k\[grid, block\]"):
        whole(np.zeros((5, 12), np.int32))
    with pytest.raises(TypeError, match="the stream must be"):
        whole[1, 1, 1]


def test_streams_and_graphs(launches):
    torch = pytest.importorskip("torch")
    pytest.importorskip("torch_npu")
    out, graph = torch.zeros(5, 12, dtype=torch.int32).npu(), torch.npu.NPUGraph()
    stream = torch.npu.Stream()
    torch.npu.set_stream_limit(stream, 1, 2)
    with torch.npu.graph(graph, stream=stream):
        whole[stream, 4, 1](out, 1)
    assert not out.any()
    graph.replay()
    assert (out[1:].tolist(), launches) == (positions((4, 1, 1), (1, 1, 1)), [4])


def test_the_sanitizer_checks_a_whole_kernel():
    @pl.jit(mode="simt", max_threads=32, sanitizer=True)
    def main(out: pl.Tensor[[2, 4], I32]):
        out[0, simt.thread_idx().x] = 1

    out = np.zeros((2, 4), np.int32)
    main[1, 4](out)
    assert out.tolist() == [[1] * 4, [0] * 4]
    with pytest.raises((pypto_mlir.KernelError, pypto_mlir.KernelWarning), match="bounds"):
        main[1, 5](out)
