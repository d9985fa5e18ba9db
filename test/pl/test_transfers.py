from functools import cache

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from support.data import FLOAT8, NUMBERS, assert_same_bits, generators, random_lanes
from support.kernels import line_of, load

I64 = pl.DT_INT64
WILD = [-(2**63), -(2**62), -(2**32), -1000, 1000, 2**31, 2**56, 2**58, 2**61, 2**62, 2**63 - 1]


@cache
def window_copier(dtype):
    """Copies a window of `x` into a tile that holds `seen`, and from there to `y` and `seen`."""
    matrix = pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], dtype]

    @pl.jit
    def kernel(
        x: matrix,
        y: matrix,
        seen: pl.Tensor[[8, 32], dtype],
        row: I64,
        column: I64,
        rows: I64,
        columns: I64,
    ):
        kind = pl.TileType([8, 32], dtype)
        tile, whole = pl.make_tile(kind, addr=64), pl.make_tile(kind, addr=64)
        with pl.section_vector():
            pl.load(whole, seen, [0, 0])
            pl.set_validshape(tile, [rows, columns])
            pl.load(tile, x, [row, column])
            pl.store(y, tile, [row, column])
            pl.store(seen, whole, [0, 0])

    return kernel


@pytest.mark.parametrize("dtype", [*NUMBERS, *FLOAT8], ids=str)
@given(rng=generators)
def test_exactly_the_valid_region_moves(dtype, rng):
    width = int(rng.choice([32, 45]))
    x, y = (random_lanes(rng, dtype, 12 * width).reshape(12, width) for _ in range(2))
    seen = random_lanes(rng, dtype, 256).reshape(8, 32)
    rows, columns = int(rng.integers(0, 9)), int(rng.choice([0, 1, 13, 32, 32]))
    row, column = int(rng.integers(0, 5)), int(rng.integers(0, width - columns + 1))
    window = np.s_[row : row + rows, column : column + columns]
    expected_y, expected_seen = y.copy(), seen.copy()
    expected_y[window] = expected_seen[:rows, :columns] = x[window]
    window_copier(dtype)(x, y, seen, row, column, rows, columns)
    assert_same_bits(y, expected_y)
    assert_same_bits(seen, expected_seen)


def test_columns_past_a_row_land_in_the_next_row():
    x, y, seen = (
        np.arange(40, dtype=np.int32).reshape(4, 10),
        np.zeros((4, 10), np.int32),
        np.zeros((8, 32), np.int32),
    )
    window_copier(pl.DT_INT32)(x, y, seen, 1, 8, 1, 4)
    assert np.flatnonzero(y).tolist() == seen[0, :4].tolist() == [18, 19, 20, 21]


def test_past_the_end_reads_zeros_and_drops_writes():
    memory = np.arange(1, 121, dtype=np.int32).reshape(3, 4, 10)
    before, seen = memory.copy(), np.full((8, 32), -1, np.int32)
    with pytest.warns(KernelWarning) as caught:
        window_copier(pl.DT_INT32)(memory[0], memory[1], seen, 3, 8, 2, 3)
    assert seen[:2, :3].tolist() == [[39, 40, 0], [0, 0, 0]]
    before[1, 3, 8:] = [39, 40]
    np.testing.assert_array_equal(memory, before)
    lines = sorted(line_of(record.message) for record in caught)
    assert lines == ["pl.load(tile, x, [row, column])", "pl.store(y, tile, [row, column])"]


def test_no_offset_reaches_outside_the_arguments():
    memory = np.arange(1, 3 * 64 + 1, dtype=np.int32).reshape(3, 4, 16)
    before = memory.copy()
    for row, column in [(w, 0) for w in WILD] + [(0, w) for w in WILD] + [(w, w) for w in WILD]:
        seen = np.ones((8, 32), np.int32)
        with pytest.warns(KernelWarning, match="outside a tensor of 64 elements"):
            window_copier(pl.DT_INT32)(memory[1], memory[1], seen, row, column, 8, 32)
        assert not seen.any()
        np.testing.assert_array_equal(memory, before)


def test_an_empty_tile_moves_nothing_wherever_it_points():
    x, seen = np.ones((2, 2), np.int32), np.full((8, 32), 7, np.int32)
    for rows, columns in [(0, 32), (8, 0), (-5, 32), (-(2**63), -1)]:
        window_copier(pl.DT_INT32)(x, x, seen, 2**40, 0, rows, columns)
    assert (seen == 7).all()


@pytest.mark.parametrize("shape", [(2**20, 32), (8, 2**20), (2**63 - 1, 2**63 - 1), (2**59 + 1, 1)])
def test_a_valid_shape_that_leaves_vec_memory_faults(shape):
    x = np.ones((8, 32), np.int32)
    with pytest.raises(KernelError, match="outside on-chip memory") as caught:
        window_copier(pl.DT_INT32)(x, x, x, 0, 0, *shape)
    assert line_of(caught.value) == "pl.load(tile, x, [row, column])"


def _run(body, x, y, tile="[4, 8]", n=0):
    load(f"""
        @pl.jit
        def kernel(x: pl.Tensor[{list(x.shape)}, pl.DT_INT32],
                   y: pl.Tensor[{list(y.shape)}, pl.DT_INT32], n: pl.DT_INT64):
            t = pl.make_tile(pl.TileType({tile}, pl.DT_INT32), addr=0)
            with pl.section_vector():
                {body}
    """).kernel(x, y, n)
    return y


@pytest.mark.parametrize(
    ("call", "window"),
    [
        ("load(t, x, [1, 2, 3, 4])", np.s_[1, 2, 3:7, 4:12]),
        ("load(t, x, [1, 2, 3, 4], order=[1, 3])", np.s_[1, 2:6, 3, 4:12]),
        ("load(t, x, [1, 2, 0, 4], tile_dims=[1, 3])", np.s_[1, 2:6, 0, 4:12]),
        ("load_tile(t, x, [1, 1, 3, 1], order=[1, 3])", np.s_[1, 4:8, 3, 8:16]),
        ("load_tile(t, x, [0, 5, 1, 0])", np.s_[0, 5, 4:8, 0:8]),
        ("load(t, x)", np.s_[0, 0, :4, :8]),
    ],
)
def test_axes(call, window):
    x = np.arange(2 * 8 * 8 * 16, dtype=np.int32).reshape(2, 8, 8, 16)
    y = _run(f"pl.{call}; pl.store_tile(y, t, [1, 0])", x, np.zeros((8, 8), np.int32))
    np.testing.assert_array_equal(y[4:], x[window])


def test_rank_one_is_a_row_and_a_column_tile_is_contiguous():
    x = np.arange(64, dtype=np.int32)
    y = _run("pl.load_tile(t, x, [2]); pl.store(y, t, [1])", x, np.zeros(10, np.int32), "[1, 8]")
    assert y.tolist() == [0, *range(16, 24), 0]
    body = "pl.load(t, x, [0, 3]); y[0, 0] = pl.getval(t, 7); pl.store(y, t, [0, 1])"
    y = _run(body, x.reshape(8, 8), np.zeros((8, 2), np.int32), "[8, 1]")
    assert y.ravel()[:10].tolist() == [10, *range(3, 11), 0]
    body = "pl.load(t, x, [2, 0], order=[1, 0]); pl.store(y, t, [0, 0])"
    assert _run(
        body, x.reshape(8, 8), np.zeros((8, 1), np.int32), "[8, 1]"
    ).ravel().tolist() == list(range(16, 24))


def test_single_elements():
    body = "t[1, 2] = x[1, 0] + 0.9; pl.setval(y, n, pl.getval(t, 10)); y[0] = pl.getval(x, 3)"
    x = np.array([[1, 2], [3, 4]], np.int32)
    assert _run(body, x, np.zeros(3, np.int32), n=2).tolist() == [4, 0, 3]


def test_single_elements_at_wild_offsets():
    @pl.jit
    def kernel(x: pl.Tensor[[2, 2], pl.DT_INT32], n: I64, on_chip: pl.DT_BOOL):
        tile = pl.make_tile(pl.TileType([1, 8], pl.DT_INT32), addr=0)
        x[0, 0] = pl.getval(x, n) + x[n, 0]
        pl.setval(x, n, 9)
        if on_chip:
            pl.setval(tile, n, 9)

    for offset in WILD:
        memory = np.ones((3, 2, 2), np.int32)
        with pytest.warns(KernelWarning, match="outside a tensor of 4 elements") as caught:
            kernel(memory[1], offset, False)
        assert sum("outside a tensor" in str(item.message) for item in caught) == 3
        assert memory.ravel().tolist() == [1] * 4 + [0] + [1] * 7
        if offset != 1000:
            with pytest.warns(KernelWarning), pytest.raises(KernelError, match="on-chip memory"):
                kernel(memory[1], offset, True)


def test_tile_groups():
    @pl.jit
    def kernel(out: pl.Tensor[[12], pl.DT_INT32], index: I64):
        kind = pl.TileType([1, 8], pl.DT_INT32)
        ring = pl.make_tile_group(type=kind, addrs=[64, 0, 256], mutex_ids=[0, [1], 2])
        for slot in pl.range(3):
            pl.setval(ring[slot], 0, slot)
        out[0], out[1] = ring.current()[0, 0], ring.previous()[0, 0]
        for step in pl.range(4):
            out[2 + step] = ring.next()[0, 0]
        out[6], out[7] = ring.previous()[0, 0], ring[index][0, 0]
        pl.set_validshape(ring, [1, 5])
        pl.set_validshape(ring.next(), [1, 3])
        for slot in pl.range(3):
            out[8 + slot] = ring[slot].valid_shape[1]
        out[11] = pl.make_tile(kind, addr=0).valid_shape[1]

    out = np.zeros(12, np.int32)
    kernel(out, 1)
    assert out.tolist() == [2, 1, 0, 1, 2, 0, 2, 1, 5, 3, 5, 8]
    for index in (3, -1):
        with pytest.raises(KernelError, match=f"index {index} is out of range"):
            kernel(out, index)


def test_a_wait_with_no_set_pending_faults():
    @pl.jit
    def kernel(waits: I64, event: I64):
        with pl.section_vector():
            pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=3)
            for _ in pl.range(waits):
                pl.system.sync_dst(
                    set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=event
                )

    kernel[3](1, 3)
    kernel(0, 3)
    for waits, event, message in [
        (2, 3, "would hang"),
        (1, 2, "would hang"),
        (1, 19, "out of range"),
    ]:
        with pytest.raises(KernelError, match=message):
            kernel(waits, event)


def test_a_subscript_of_a_tile_is_row_major_whatever_its_layout():
    body = "d = pl.reinterpret(t, shape=[8, 4], layout=pl.DN); d[1, 2] = 5; y[0] = t[0, 1 * 4 + 2]"
    y = np.zeros(1, np.int32)
    assert _run(body, y.copy(), y).tolist() == [5]
