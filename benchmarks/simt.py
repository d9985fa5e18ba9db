"""SIMT beside Numba's CUDA simulator, and the memory of a launch by the size of its grid.

`run.py --only SIMT` has the five workloads beside NumPy, PyTorch and Numba.
"""

import os
import time
from functools import partial

os.environ["NUMBA_ENABLE_CUDASIM"] = "1"

import numpy as np
from measure import added_kilobytes
from numba import cuda
from run import print_header, print_row
from workloads import simt

from pypto_mlir.runtime.launch.thread_pool import idle_teams

THREADS, BLOCKS, ELEMENTS = simt.THREADS, 4, 4096


@cuda.jit
def simulated_sum(x, total):
    sums, thread, own = cuda.shared.array(THREADS, np.float32), cuda.threadIdx.x, 0.0
    for i in range(cuda.grid(1), len(x), cuda.gridsize(1)):
        own += x[i]
    sums[thread] = own
    cuda.syncthreads()
    half = THREADS // 2
    while half > 0:
        if thread < half:
            sums[thread] += sums[thread + half]
        cuda.syncthreads()
        half //= 2
    if thread == 0:
        cuda.atomic.add(total, 0, sums[0])


def seconds_of(launch):
    """The time of one sum, whose result is checked."""
    x, total = np.ones(ELEMENTS, np.float32), np.zeros(1, np.float32)
    start = time.perf_counter()
    launch(x, total)
    seconds = time.perf_counter() - start
    assert total[0] == ELEMENTS
    return seconds


def compare_with_the_simulator():
    os.environ["PYPTO_CHECK"] = "1"
    ours = simt.sum_all[BLOCKS]
    first, checked = seconds_of(ours), min(seconds_of(ours) for _ in range(100))
    simulated = min(seconds_of(simulated_sum[BLOCKS, THREADS]) for _ in range(3))
    print_header(f"A tree reduction of {ELEMENTS:,} elements", "Time", "The simulator's over it")
    rows = {
        "Numba's CUDA simulator": simulated,
        "Fully checked": checked,
        "The first launch": first,
    }
    for name, seconds in rows.items():
        print_row(name, f"{seconds * 1e3:,.3f} ms", f"{simulated / seconds:,.1f}×")


def show_memory_by_grid():
    keys, totals = np.zeros(1 << 20, np.int32), np.zeros(simt.BINS, np.int32)
    grids = (64, 4096, 65535)
    print_header("Added memory of a histogram", *(f"{grid:,} blocks" for grid in grids))
    for name, setting in {"Unchecked": "0", "Fully checked": "1"}.items():
        os.environ["PYPTO_CHECK"], cells = setting, []
        for grid in grids:
            launch = partial(simt.count_in_tensor[grid, THREADS], keys, totals)
            launch()
            idle_teams.clear()  # The next launch then gets memory that nothing has touched.
            kilobytes = added_kilobytes(launch)
            cells.append("n/a" if kilobytes is None else f"{kilobytes:,} KiB")
        print_row(name, *cells)


if __name__ == "__main__":
    compare_with_the_simulator()
    show_memory_by_grid()
