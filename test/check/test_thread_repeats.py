"""With no switch set: many clean launches of threads, and then one that is not."""

import numpy as np
import pytest

from support.checked_cases import findings_of
from support.kernels import block, kernel, suite

LAUNCHES, THREADS = 12, 64
PARAMETERS = "x: T[[64], F32], y: T[[64], F32], k: T[[64], I32], counts: T[[64], I32], n: I64"
START = "tid = pl.simt.linear_thread_idx()"
SYNC = "pl.simt.syncthreads()"


@pytest.fixture(autouse=True)
def by_default(monkeypatch):
    monkeypatch.delenv("PYPTO_CHECK")


def entry(body):
    """A kernel that launches `body`, with the tiles `floats` and `ints`."""
    names = "x, y, k, counts, n, floats, ints"
    header = f'@pl.vector_function(mode="simt", max_threads={THREADS})\ndef work({names})'
    launch = block(
        "floats, ints = tile([1, 64], F32), tile([1, 64], I32, addr=256)",
        f"work[{THREADS}]({names})",
    )
    return kernel(PARAMETERS, suite("with pl.section_vector()", launch), suite(header, START, body))


class Launch:
    """Arguments that give no finding. Each launch has other data in `x`."""

    def __init__(self, main):
        self.main, self.n = main, 0
        self.x, self.y = np.zeros((2, THREADS), np.float32)
        self.k, self.counts = np.arange(THREADS, dtype=np.int32), np.zeros(THREADS, np.int32)

    def __call__(self):
        return findings_of(self.main, self.x, self.y, self.k, self.counts, self.n)

    def repeat(self):
        for turn in range(LAUNCHES):
            self.x[:] = np.arange(THREADS) - 3 * turn
            assert not self()


def trusted(entries):
    return entries[-1] != entries[0]


def set_k(value):
    return lambda launch: launch.k.__setitem__(5, value)


def set_n(value):
    return lambda launch: setattr(launch, "n", value)


STEERED = {
    "an index tensor": ("y[tid] = x[k[tid]]", set_k(64), "bounds"),
    "a scalar": ("y[tid] = x[tid + n]", set_n(1), "bounds"),
    "an index from a tile and a choice": (
        f"ints[0, tid] = k[tid]\n{SYNC}\ny[tid] = x[tid if ints[0, 63 - tid] >= 0 else 64]",
        set_k(-1),
        "bounds",
    ),
    "the trips of a loop that only counts": (
        "steps = 0\nwhile steps < k[5]:\n    steps += 1\ny[tid] = x[steps]",
        set_k(64),
        "bounds",
    ),
    "a vote": ("y[tid] = x[64 * pl.simt.warp_any(k[tid] < 0)]", set_k(-1), "bounds"),
    "counts that atomics have made": (
        f"ints[0, tid] = 0\n{SYNC}\npl.simt.atomic_add(ints[0, 0], k[tid])\n{SYNC}\n"
        "y[tid] = x[ints[0, 0] - 2016]",
        set_k(4),
        "bounds",
    ),
    "a branch round a barrier": (f"if k[tid] >= 0:\n    {SYNC}", set_k(-1), "sync"),
    "the control of a shuffle": (
        "y[tid] = pl.simt.warp_shfl_xor(x[tid], k[5])",
        set_k(32),
        "integer-trap",
    ),
    "a choice of garbage": (
        "garbage = floats[0, tid]\ny[tid] = x[tid] if k[tid] >= 0 else garbage",
        set_k(-1),
        "undefined",
    ),
    "the sign of a quotient": ("counts[tid] = k[tid] // 2", set_k(-1), "portability"),
}


@pytest.mark.parametrize("case", STEERED)
def test_a_repeat_that_differs_is_found_out(case, entries):
    body, spoil, kind = STEERED[case]
    launch = Launch(entry(body))
    launch.repeat()
    assert trusted(entries)
    spoil(launch)
    for _ in range(2):
        assert kind in {finding.kind for finding in launch()}


def test_data_steers_nothing_in_ordinary_kernels(entries):
    body = f"""
        value = x[tid]
        floats[0, tid] = value if value > 0.0 else 0.0
        {SYNC}
        total = floats[0, tid] + floats[0, 63 - tid]
        for step in pl.range(5):
            total += pl.simt.warp_shfl_xor(total, pl.simt.cast(1 << step, I32))
        y[tid] = total
        pl.simt.atomic_add(counts, [k[tid]], pl.simt.cast(value, I32))
    """
    launch = Launch(entry(body))
    launch.repeat()
    assert trusted(entries)
    assert (launch.y == np.maximum(launch.x, 0).sum()).all()
    assert launch.counts[0] == -3 * sum(range(LAUNCHES))


def test_the_sizes_of_a_whole_kernel_steer(entries):
    body = f"{START}\ni = pl.simt.block_idx().x * 32 + tid\ny[i] = x[i]"
    main = kernel(PARAMETERS, body, decorator='pl.jit(mode="simt", max_threads=64)')
    launch = Launch(main[2, 32])
    launch.repeat()
    assert trusted(entries)
    for launch.main in (main[3, 32], main[2, 33]):
        assert "bounds" in {finding.kind for finding in launch()}


@pytest.mark.parametrize(
    "body",
    [
        "y[pl.simt.atomic_add(counts[0], 1) & 63] = 1.0",
        f"""
        ints[0, tid] = 0
        {SYNC}
        pl.simt.atomic_add(ints[0, 0], 1)
        pl.simt.atomic_and(ints[0, 0], 7)
        {SYNC}
        y[tid] = x[ints[0, 0]]
        """,
    ],
    ids=["a ticket", "atomics that do not commute"],
)
def test_the_order_of_threads_is_never_trusted(body, entries):
    Launch(entry(body)).repeat()
    assert len(set(entries)) == 1
