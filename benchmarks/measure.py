"""Times the workloads at one thread count, and prints a JSON record for each. See `run.py`."""

import ctypes
import json
import math
import sys
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

import avx2
import numpy as np
from workloads import VARIANTS, WORKLOADS

import pypto_mlir.language as pl
from pypto_mlir.runtime.launch.first_tier import FIRST_TIER_LAUNCHES
from pypto_mlir.runtime.launch.repeats import WARM_UP_LAUNCHES

OURS = "pypto-mlir"
COPY = "memcpy"
SCALES = {"small": 1, "medium": 4, "large": 40}
SECONDS_PER_TURN = 0.004
HOPELESS = 4
"""The slowdown against the fastest peer at which a peer sits out the later rounds."""


@cache
def compiled_by(pipeline, kernel, shapes):
    from pypto_mlir.runtime.launch.executable import Executable

    module, op, _ = kernel.definition.translate(dict(shapes))
    return Executable(module, op, pipeline)


def launch_by(pipeline, job):
    pairs = zip(job.kernel.definition.parameters, job.arguments, strict=False)
    shapes = tuple((p.name, argument.shape) for p, argument in pairs if p.has_static_axes)
    arguments, blocks = job.arguments, job.blocks
    if isinstance(blocks, tuple):  # In the IR, the sizes of a grid and a block are arguments.
        grid, block = ((*np.atleast_1d(sizes).tolist(), 1, 1)[:3] for sizes in blocks)
        arguments, blocks = (*arguments, *grid, *block), math.prod(grid)
    return partial(compiled_by(pipeline, job.kernel, shapes).launch, arguments, blocks)


def launcher(job, pipeline=None):
    """A function that does the job and gives its result. Without a pipeline, `@pl.jit` compiles."""
    if pipeline is None:
        launch = partial(job.kernel[job.blocks], *job.arguments)
    else:
        launch = launch_by(pipeline, job)
    result = job.arguments[job.result]

    def run():
        if job.accumulates:
            result.fill(0)
        launch()
        return result

    return run


def wait_for_idle_threads():
    """Waits until thread pools stop spinning, which would slow the next contender."""
    for _ in range(300):
        others = time.process_time() - time.thread_time()
        time.sleep(0.005)
        if time.process_time() - time.thread_time() - others < 0.0005:
            return


def best_of_turn(run):
    times, end = [], time.perf_counter() + SECONDS_PER_TURN
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def race(contenders, options):
    """The best time of each contender. They take turns, so that drift in speed hits them alike."""
    best = dict.fromkeys(contenders, float("inf"))
    for index in range(options["rounds"]):
        fastest = min(seconds for name, seconds in best.items() if name not in (OURS, COPY))
        for name, run in contenders.items():
            if index < 3 or name in (OURS, COPY) or best[name] <= HOPELESS * fastest:
                if options["threads"] > 1:
                    wait_for_idle_threads()
                best[name] = min(best[name], best_of_turn(run))
    return best


def check(job, name, run):
    np.asarray(run())[...] = 0  # Contenders share their output, so none may inherit a result.
    if job.reset:
        job.reset()
    try:
        job.check(np.asarray(run()))
    except AssertionError as error:
        sys.exit(f"{name} gave a wrong result: {error}")


def peak_kilobytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:"))


def added_kilobytes(run):
    """How far the resident memory rises during `run`; None where the system does not tell."""
    with suppress(OSError, AttributeError):
        ctypes.CDLL(None).malloc_trim(0)  # Or freed pages could be used again unseen.
        Path("/proc/self/clear_refs").write_text("5")
        before = peak_kilobytes()
        run()
        return max(peak_kilobytes() - before, 0)
    return None


def measure_workload(workload, options):
    rng = np.random.default_rng(0)
    warm_up = launcher(workload.make(rng, 0.25))
    for _ in range(FIRST_TIER_LAUNCHES + WARM_UP_LAUNCHES):  # Compiling is not the launch's memory.
        warm_up()
    for size in options["sizes"]:
        job = workload.make(rng, SCALES[size])
        contenders = {OURS: launcher(job)} | job.peers
        compiles_anew = job.kernel.definition.static_positions
        memory = None if compiles_anew else added_kilobytes(contenders[OURS])
        for name, run in contenders.items():
            check(job, f"{workload.name}: {name}", run)
        kind = workload.unit if workload in WORKLOADS else f"{workload.unit} variant"
        times = race(contenders | ({} if workload.unit == "cube" else copy_like(job)), options)
        copy = times.pop(COPY, None)
        yield {"kind": kind, "size": size, "times": times, "copy": copy, "memory": memory}


def copy_like(job):
    """A contender that reads and writes as many bytes, in all, as the job's arrays hold."""
    size = sum(item.nbytes for item in job.arguments if isinstance(item, np.ndarray))
    return {COPY: partial(np.copyto, *np.ones((2, size // 2), np.uint8))}


@pl.jit
def tiny_add(
    x: pl.Tensor[[1, 64], pl.DT_FP32],
    y: pl.Tensor[[1, 64], pl.DT_FP32],
    z: pl.Tensor[[1, 64], pl.DT_FP32],
):
    row = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    a = pl.make_tile_group(type=row, addrs=0, mutex_ids=[0])[0]
    b = pl.make_tile_group(type=row, addrs=256, mutex_ids=[1])[0]
    with pl.section_vector():
        pl.load(a, x, [0, 0])
        pl.load(b, y, [0, 0])
        pl.add(a, a, b)
        pl.store(z, a, [0, 0])


def measure_launch(options):
    x, y, z = np.arange(192, dtype=np.float32).reshape(3, 1, 64)
    tiny_add(x, y, z)
    np.testing.assert_array_equal(z, x + y)

    def repeat(function):  # One call is too short for the clock.
        for _ in range(100):
            function(x, y, z)

    times = race({OURS: partial(repeat, tiny_add), "NumPy": partial(repeat, np.add)}, options)
    yield {"kind": "launch", "size": None, "times": {name: t / 100 for name, t in times.items()}}


def main(options):
    if options["avx2"]:
        avx2.hold_kernels()
    workloads = WORKLOADS + (VARIANTS if options["variants"] else [])
    rows = {workload.name: partial(measure_workload, workload) for workload in workloads}
    rows |= {"launch": measure_launch}
    wanted = [part.lower() for part in options["only"] or [""]]
    chosen = [name for name in rows if any(part in name.lower() for part in wanted)]
    if not chosen:
        sys.exit("--only matches none of these:\n  " + "\n  ".join(rows))
    for name in chosen:
        for record in rows[name](options):
            print(json.dumps({"name": name, "threads": options["threads"]} | record), flush=True)


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
