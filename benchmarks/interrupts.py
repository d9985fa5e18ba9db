"""What it costs that Ctrl-C can end any kernel, and how soon it does, as Markdown tables.

Each kernel is compiled with its polls and without any. The two run on one thread and take turns,
and a time is the best of all turns, launch included.
"""

import argparse
import os
import signal
import threading
import time
from functools import partial
from statistics import geometric_mean

import numpy as np
from measure import best_of_turn, check, launcher
from run import positive, print_header, print_row
from workloads import VARIANTS, WORKLOADS
from workloads.common import Job, close_to, workload

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

POLLING_PASSES = ("pl-insert-polls", "pl-meter-work", "pl-hoist-polls")
TRIPS = 100_000
SUMS = np.arange(TRIPS).cumsum()


@pl.jit
def running_sum(sums: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT32], trips: pl.DT_INT64):
    total = 0
    for i in pl.range(trips):
        total += i
        sums[0, i] = total


@pl.jit
def with_a_break(sums: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT32], trips: pl.DT_INT64):
    total = 0
    for i in pl.range(trips):
        total += i
        sums[0, i] = total
        if total < 0:
            break


@pl.jit
def count_in_place(total: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT32], trips: pl.DT_INT64):
    for _ in pl.range(trips):
        total[0, 0] += 1


@pl.vector_function
def count_up(tile, outer, inner):
    mask, x = vf.create_mask(dtype=pl.DT_UINT32), vf.full(1, dtype=pl.DT_UINT32)
    for _ in pl.range(outer):
        for _ in pl.range(inner):
            top = vf.shift_right(x, 31, mask)
            x = vf.add(x, top, mask)
            x = vf.adds(x, 1, mask)
    vf.store_align(tile, x, mask)


@pl.jit
def register_loops(
    total: pl.Tensor[[1, pl.DYNAMIC], pl.DT_UINT32], outer: pl.DT_INT64, inner: pl.DT_INT64
):
    tile = pl.make_tile_group(
        type=pl.TileType(shape=[1, 64], dtype=pl.DT_UINT32), addrs=0, mutex_ids=[0]
    )[0]
    count_up(tile, outer, inner)
    pl.store(total, tile, [0, 0])


def scalar_job(kernel, expected, rng, scale):
    words = np.zeros((1, TRIPS), np.uint32)
    check_row = close_to(expected.astype(np.uint32))
    return Job(kernel, (words, TRIPS), {}, lambda result: check_row(result[0]), 1, result=0)


def register_job(inner, rng, scale):
    outer = 65536 // inner // 2
    arguments = np.zeros((1, 64), np.uint32), outer, inner
    expected = np.full((1, 64), 1 + outer * inner)
    return Job(register_loops, arguments, {}, close_to(expected), 1, result=0)


BARE_LOOPS = [
    workload("a scalar running sum", scalar_job, running_sum, SUMS),
    workload("the same, with a break", scalar_job, with_a_break, SUMS),
    workload("a loop of three register ops", register_job, 4096),
    workload("the same, two trips at a time", register_job, 2),
]


def pipeline_for(*, polls):
    passes = pypto_mlir.Pipeline.host().passes
    return pypto_mlir.Pipeline(*(p for p in passes if polls or p.name not in POLLING_PASSES))


def cost_of_polls(job, name, rounds):
    runs = [launcher(job, pipeline_for(polls=polls)) for polls in (False, True)]
    for run in runs:
        check(job, name, run)
    return np.min([[best_of_turn(run) for run in runs] for _ in range(rounds)], axis=0)


def seconds_to_stop(launch, delay):
    sent = []

    def press():
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Timer(delay, press).start()
        launch()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    raise SystemExit("the kernel ended by itself")


def print_costs(arguments):
    print_header("Workload", "Without polls", "With them", "Cost")
    ratios = []
    for row in BARE_LOOPS + WORKLOADS + (VARIANTS if arguments.variants else []):
        if any(part.lower() in row.name.lower() for part in arguments.only or [""]):
            job = row.make(np.random.default_rng(0), 1)
            without, with_polls = cost_of_polls(job, row.name, arguments.rounds)
            ratios.append(with_polls / without)
            times = (f"{seconds * 1e6:,.1f} µs" for seconds in (without, with_polls))
            print_row(row.name, *times, f"{ratios[-1]:.2f}×")
    if not ratios:
        raise SystemExit("--only matches no workload")
    print(f"\nPolls cost {geometric_mean(ratios):.2f}× (geometric mean).")


def print_latencies():
    total = np.zeros((1, 64), np.uint32)
    count_in_place(total, 1)
    register_loops(total, 1, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print_header("Ctrl-C in", "Longest wait of five")
    for name, launch in {
        "a scalar loop": partial(count_in_place, total, 2**60),
        "a vector function": partial(register_loops, total, 65535, 65535),
        "the same, in 64 blocks": partial(register_loops[64], total, 65535, 65535),
    }.items():
        longest = max(seconds_to_stop(launch, 0.11 + 0.02 * turn) for turn in range(5))
        print_row(name, f"{longest * 1e3:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", action="append", metavar="NAME", help="rows whose name contains this; repeatable")
    add("--variants", action="store_true", help="add other kernels for the same jobs")
    add("--rounds", type=positive, default=30)
    arguments = parser.parse_args()
    os.environ |= {"PYPTO_CHECK": "0", "PYPTO_NUM_THREADS": "1"}
    print_costs(arguments)
    del os.environ["PYPTO_NUM_THREADS"]
    print_latencies()


if __name__ == "__main__":
    main()
