"""How close the profiler comes to published times, and what profiling costs. Linux only.

"Model" is what a prototype of the timing model gave. The published times are other people's, and
the model's constants were chosen on them, so the errors here are lower than on other kernels.

Each row of costs is a new process with an empty kernel cache, so it includes compiling the traced
kernel. Its time and its peak memory are what the profile adds to those of the launch.
"""

import argparse
import os
import runpy
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path
from statistics import mean

import numpy as np
from footprint import status

import pypto_mlir
import pypto_mlir.language as pl

TRANSFERS, BLOCKS, WIDTH = 1_000_000, 56, 64
Pipe = pl.PipeType


def row_type():
    return pl.TileType(shape=[1, WIDTH], dtype=pl.DT_FP32)


@pl.jit
def auto_mutex(
    x: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32], y: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32]
):
    inputs = pl.make_tile_group(type=row_type(), addrs=0, mutex_ids=[0, 1])
    outputs = pl.make_tile_group(type=row_type(), addrs=1024, mutex_ids=[2, 3])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            src, dst = inputs.next(), outputs.next()
            pl.load(src, x, [row, 0])
            pl.add(dst, src, 1.0)
            pl.store(y, dst, [row, 0])


def hand_over(source, target):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=0)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=0)


@pl.jit(auto_mutex=False)
def flags(
    x: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32], y: pl.Tensor[[pl.DYNAMIC, WIDTH], pl.DT_FP32]
):
    tile = pl.make_tile(row_type(), addr=0)
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
            pl.load(tile, x, [row, 0])
            hand_over(Pipe.MTE2, Pipe.V)
            pl.add(tile, tile, 1.0)
            hand_over(Pipe.V, Pipe.MTE3)
            pl.store(y, tile, [row, 0])
            hand_over(Pipe.MTE3, Pipe.MTE2)


KERNELS = {"auto_mutex": auto_mutex, "flags": flags}
FILES = "profile.html", "trace.json", "profile.txt"


def measure(name):
    launch = KERNELS[name][BLOCKS]
    x, y = np.ones((2, TRANSFERS // 2, WIDTH), np.float32)
    alone = min(timeit.repeat(lambda: launch(x, y), number=1, repeat=3))

    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    with tempfile.TemporaryDirectory() as folder:
        before, start = status("VmRSS"), time.perf_counter()
        with pypto_mlir.profile() as profile:
            launch(x, y)
        str(profile)
        profile.save(folder)
        seconds, added = time.perf_counter() - start - alone, status("VmHWM") - before
        sizes = [f"{Path(folder, file).stat().st_size / 1e3:,.0f} kB" for file in FILES]
    assert sum(profile.launches[0].counts.by("path", "bytes").values()) == x.nbytes + y.nbytes
    print(f"| `{name}` | {seconds:.1f} s | {added * 1024 / 1e6:.0f} MB | {' | '.join(sizes)} |")


def compare(heading, cases, estimate):
    print(f"| {heading} | Estimate | Model | Error | Published | Error |")
    print("|---|---|---|---|---|---|")
    errors = []
    for case in cases:
        figure = estimate(case)
        to_model, to_published = figure / case.model - 1, figure / case.published - 1
        errors.append((abs(to_model), abs(to_published)))
        others = f"{case.model:,} | {to_model:+.1%} | {case.published:,} | {to_published:+.1%}"
        print(f"| {case.name} | {figure:,.1f} | {others} |", flush=True)
    for label, summary in (("Mean", mean), ("Worst", max)):
        to_model, to_published = map(summary, zip(*errors, strict=True))
        print(f"| {label} | | | {to_model:.1%} | | {to_published:.1%} |")
    print()


def calibrate():
    # By its path, since the package imports the peers.
    calibration = runpy.run_path(str(Path(__file__).parent / "workloads/calibration.py"))
    compare("On pipe V, in cycles", calibration["ON_V"], calibration["estimate"])
    compare("Launches, in µs", calibration["LAUNCHES"], calibration["estimate"])


def run_alone(part):
    with tempfile.TemporaryDirectory() as cache:
        settings = {"PYPTO_CACHE_DIR": cache, "PYPTO_CHECK": "0"}
        subprocess.run(
            [sys.executable, __file__, "--only", part], env=os.environ | settings, check=True
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", choices=["calibration", *KERNELS], help="one part, here; set PYPTO_CHECK=0"
    )
    if part := parser.parse_args().only:
        return calibrate() if part == "calibration" else measure(part)
    run_alone("calibration")
    print(f"| Profiling {TRANSFERS:,} transfers | Time | Memory | {' | '.join(FILES)} |")
    print("|---|---|---|---|---|---|", flush=True)
    for name in KERNELS:
        run_alone(name)


if __name__ == "__main__":
    main()
