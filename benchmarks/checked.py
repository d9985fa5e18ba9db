"""The cost of checked mode for each workload, as a Markdown table. Each must run clean.

A repeat is a launch with no switch set that is like an earlier one. It, a fully checked launch and
an unchecked one run on one thread and take turns, and a time is the best of all turns.

Shadow state is the checker's heap, and the pages that it has used of each core's shadow. It is set
against the bytes of the tensors alone, which leaves out the on-chip bytes that a kernel touches.
"""

import argparse
import ctypes
import math
import mmap
import os
import warnings
from statistics import geometric_mean

import numpy as np
from measure import SCALES, best_of_turn, check, launcher
from run import SIZES, positive, print_header, print_row
from workloads import VARIANTS, WORKLOADS

from pypto_mlir import KernelWarning
from pypto_mlir.runtime.launch.repeats import WARM_UP_LAUNCHES
from pypto_mlir.runtime.launch.thread_pool import idle_teams


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="NAME", help="rows whose name contains this; repeatable")
    add("--variants", action="store_true", help="add other kernels for the same jobs")
    add("--size", choices=SIZES, default="large")
    add("--rounds", type=positive, default=7)
    return parser.parse_args()


def shadow_bytes(run):
    idle_teams.clear()  # The next launch then gets memory that nothing has touched.
    run()
    memory = idle_teams[-1].memories[0]
    heap = memory.worker.checks.arena.total_bytes.load()
    if not (shadow := memory.core(0).state.checks.shadow.load()):
        return heap  # The kernel has no on-chip data to follow.
    start = shadow - shadow % mmap.PAGESIZE
    size = memory.address + memory.size - start
    pages = ctypes.create_string_buffer(math.ceil(size / mmap.PAGESIZE))
    if ctypes.CDLL(None).mincore(ctypes.c_void_p(start), ctypes.c_size_t(size), pages):
        raise SystemExit("this system does not tell which pages are in use")
    return heap + sum(page & 1 for page in pages.raw) * mmap.PAGESIZE


def measure(workload, arguments):
    """The times unchecked, repeated and checked, the shadow bytes and the bytes of the tensors."""
    job = workload.make(np.random.default_rng(0), SCALES[arguments.size])
    run, best = launcher(job), dict.fromkeys(("0", "", "1"), float("inf"))
    for setting in best:
        os.environ["PYPTO_CHECK"] = setting
        check(job, f"{workload.name} with PYPTO_CHECK={setting}", run)
        for _ in range(WARM_UP_LAUNCHES + 3):
            run()
        check(job, f"{workload.name}, repeated with PYPTO_CHECK={setting}", run)
    for setting in [*best] * arguments.rounds:
        os.environ["PYPTO_CHECK"] = setting
        best[setting] = min(best[setting], best_of_turn(run))
    tensors = {id(a): a.nbytes for a in job.arguments if hasattr(a, "nbytes")}
    return *best.values(), shadow_bytes(run), sum(tensors.values())


def main():
    arguments, repeats, slowdowns, shares = parse_arguments(), [], [], []
    os.environ["PYPTO_NUM_THREADS"] = "1"
    warnings.simplefilter("error", KernelWarning)
    print_header("Workload", "Unchecked", "Repeat", "Checked", "Shadow state", "Over the tensors")
    for workload in WORKLOADS + VARIANTS if arguments.variants else WORKLOADS:
        if any(part.lower() in workload.name.lower() for part in arguments.only or [""]):
            normal, repeated, checked, shadow, touched = measure(workload, arguments)
            repeats.append(repeated / normal)
            slowdowns.append(checked / normal)
            shares.append(shadow / touched)
            costs = f"{normal * 1e6:,.0f} µs", f"{repeats[-1]:.2f}×", f"{slowdowns[-1]:.1f}×"
            memory = f"{shadow // 1024:,} KiB", f"{shares[-1]:.2f}×"
            print_row(workload.name, *costs, *memory)
    if not slowdowns:
        raise SystemExit("--only matches no workload")
    print(
        f"\nAs geometric means, a repeat takes {geometric_mean(repeats):.2f}× the unchecked time, "
        f"and a checked launch {geometric_mean(slowdowns):.1f}×. "
        f"Shadow state is at most {max(shares):.2f}× the tensors' bytes."
    )


if __name__ == "__main__":
    main()
