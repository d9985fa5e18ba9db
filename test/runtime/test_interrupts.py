"""A signal's handler runs during any kernel. If it raises, the kernel ends; if not, it goes on."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import KernelError
from support.kernels import ended_by_ctrl_c, load

FOR_EVER = 2**60
Words = pl.Tensor[[1, pl.DYNAMIC], pl.DT_INT64]

TEMPLATE = """
@pl.vector_function
def spin(tile, n):
    mask = vf.create_mask(dtype=pl.DT_INT32)
    for i in pl.range(n):
        for j in pl.range(n):
            for k in pl.range(n):
                vf.store_align(tile, vf.adds(vf.load_align(tile), 1, mask), mask)
                vf.mem_bar()

@pl.jit(sanitizer=checked)
def kernel(x: Words, n: pl.DT_INT64):
    tile = pl.make_tile_group(type=pl.TileType([8, 64], pl.DT_INT32), addrs=0, mutex_ids=[0])[0]
    me = pl.get_block_idx()
{}
"""
BODIES = {
    "counted": """
    for i in pl.range(n):
        x[0, 8 * me] += 1""",
    "run-time step": """
    for i in pl.range(0, n, 1 + x[0, 63]):
        x[0, 8 * me] += 1""",
    "constant bounds": """
    if n > 1:
        for i in pl.range(60000):
            for j in pl.range(60000):
                for k in pl.range(60000):
                    x[0, 8 * me] += 1""",
    "with a break": """
    for i in pl.range(n):
        x[0, 8 * me] += 1
        if i == n - 2:
            break""",
    "tails": """
    for i in pl.range(n % 60001):
        for j in pl.range(min(n, 60000)):
            for k in pl.range(min(n, 100)):
                x[0, 8 * me] += 1""",
    "while": """
    i = 0
    while i < n:
        i += 1
        x[0, 8 * me] = i""",
    "tile ops": """
    for i in pl.range(n):
        pl.expands(tile, 1)""",
    "vector function": """
    for i in pl.range(me, me + 1):
        pl.load(tile, pl.make_tensor(x, [8, 64], [0, 1], dtype=pl.DT_INT32), [0, 0])
        spin(tile, min(n, 65535))""",
    "cores that wait": """
    with pl.section_vector():
        for i in pl.range(n):
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)""",
}


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("body", BODIES)
def test_ctrl_c_ends_a_loop_and_the_next_launch_works(body, checked, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "3")
    kernel = load(TEMPLATE.format(BODIES[body]), Words=Words, checked=checked).kernel
    x, expected = np.zeros((2, 1, 64), np.int64)
    kernel[8](expected, 1)
    for blocks in (1, 8):
        with ended_by_ctrl_c(after=0.05):
            kernel[blocks](x, FOR_EVER)
        x[:] = 0
        kernel[8](x, 1)
        assert x.tolist() == expected.tolist()


@pytest.mark.parametrize("polls", ["", "pl.poll work(%much) pl.poll work(%negative)"])
def test_ctrl_c_ends_a_loop_that_was_written_as_ir(polls):
    text = f"""pl.kernel @k(%x: !pl.tensor<?xi64>, %n: i64, %step: i64) {{
      %c0 = arith.constant 0 : i64
      %much = arith.constant 1000 : i64
      %negative = arith.constant -1000 : i64
      scf.for %i = %c0 to %n step %step : i64 {{ {polls} pl.setval %x[%c0], %i }}
    }}"""
    kernel = pypto_mlir.compile(pypto_mlir.parse(text))
    with ended_by_ctrl_c(after=0.05):
        kernel(np.zeros(1, np.int64), FOR_EVER, 1)


@pl.jit
def total(x: Words, start: pl.DT_INT64, stop: pl.DT_INT64, step: pl.DT_INT64):
    me = pl.get_block_idx()
    for i in pl.range(start, stop, step):
        x[0, 64 + me] = x[0, me] + 1
        x[0, me] = x[0, 64 + me]
        x[0, 128 + me] = i


@pytest.mark.parametrize(
    "bounds",
    [
        (0, 65536, 1),
        (-7, 65537 * 3, 3),
        (5, -5, 1),
        (-(2**63), 2**63 - 2**47, 2**46),
        (-(2**63), 2**63 - 2**48, 2**47 + 1),
    ],
)
def test_a_strip_mined_loop_makes_every_trip(bounds):
    total(x := np.zeros((1, 192), np.int64), *bounds)
    assert [x[0, 0], x[0, 128]] == [len(range(*bounds)), (range(*bounds) or [0])[-1]]


@pytest.mark.parametrize("blocks", [1, 5])
def test_a_kernel_goes_on_after_a_handler_that_launches_another(blocks, monkeypatch):
    @pl.jit
    def count_until_told(x: Words, flag: Words):
        me, trips = pl.get_block_idx(), 0
        while flag[0, 0] < 3:
            trips += 1
            x[0, me] += 1
            x[0, 8] = flag[0, 0]
        x[0, me] -= trips - 7

    def handler(*_):
        total(flag, 0, 1, 1)

    monkeypatch.setenv("PYPTO_NUM_THREADS", "2")
    x, flag = np.zeros((2, 1, 192), np.int64)
    total(x, 0, 0, 1)
    count_until_told(x, flag + 3)
    x[:] = 0
    usual = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.02, 0.02)
    try:
        count_until_told[blocks](x, flag)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)
    assert x[0, :blocks].tolist() == [7] * blocks


def test_long_launches_from_several_threads_lose_no_trip(monkeypatch):
    def work(blocks):
        total[blocks](x := np.zeros((1, 192), np.int64), 0, 30_000_000, 1)
        return x[0, :5].tolist()

    monkeypatch.setenv("PYPTO_NUM_THREADS", "2")
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, [4, 5])) == [[30_000_000] * 4 + [0], [30_000_000] * 5]


def test_a_fault_ends_later_blocks_but_not_earlier_ones(monkeypatch):
    @pl.jit
    def kernel(x: Words, trips: Words):
        me, i = pl.get_block_idx(), 0
        x[0, 8 + me] = 1 // (me - 1)
        while i < me:
            i += 1
        for _ in pl.range(trips[0, me]):
            x[0, me] += 1

    monkeypatch.setenv("PYPTO_NUM_THREADS", "3")
    with pytest.raises(KernelError, match=r"\(block 1\)"):
        kernel[3](x := np.zeros((1, 16), np.int64), np.array([[20_000_000, 0, FOR_EVER]]))
    assert x[0, 0] == 20_000_000
