"""Times compilation, and prints a Markdown table. Imports are not counted.

Each measurement has a process of its own and an empty cache, and is the best of its turns. "First"
is the first thing that the process compiles; "later" comes after one trivial function. Ratios are
over Numba's time in the same turns. "Unchecked" is with `PYPTO_CHECK=0`, the rest with no switch.
"""

import argparse
import importlib.util
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

NUMBA = "Numba, a three-line loop"
WHEN = ("first", "later")

HEADER = """
import pypto_mlir.language as pl
"""
KERNEL = """
@pl.jit
def kernel(x: pl.Tensor[[1, 128], pl.DT_FP32]):
    kind = pl.TileType(shape=[1, 128], dtype=pl.DT_FP32)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
    pl.load(tile, x, [0, 0])
    pl.system.bar_all()
{}
    pl.system.bar_all()
    pl.store(x, tile, [0, 0])

run = kernel[1]
"""
VECTOR_STEPS = [
    "a = vf.add(a, b, mask)",
    "b = vf.muls(a, 0.{k}1, mask)",
    "c = vf.max(a, b, everything)",
    "mask = vf.gt(c, b, everything)",
    "a = vf.select(c, b, mask)",
    "b = vf.abs(b, mask)",
    "c = vf.sub(c, a, everything)",
    "a = vf.mul_add_dst(b, c, everything)",
    "b = vf.exp(c, everything)",
    "mask = vf.lt(a, {k}.0, everything)",
]
SCALAR_STEPS = [
    "    v{k} = n * {k} + 1",
    "    if v{p} % 3 == 0: n = n + v{p}",
    "    x[0, {m}] = n",
    "    for i in pl.range(n % 4): n = n ^ i + {k}",
]


def vector_function(ops):
    steps = (VECTOR_STEPS[k % len(VECTOR_STEPS)].format(k=k) for k in range(ops))
    body = "".join(f"    {step}\n" for step in steps)
    return (
        f"{HEADER}@pl.vector_function\ndef body(t):\n"
        "    everything, mask = vf.create_mask(), vf.update_mask(50)\n"
        "    a, b = vf.load_align(t), vf.load_align(t, 64)\n"
        f"{body}    a = vf.add(a, b, mask)\n"
        f"    vf.store_align(t, a, mask)\n{KERNEL.format('    body(tile)')}"
    )


def _scalar_lines(count):
    steps = (SCALAR_STEPS[k % 4].format(k=k, p=k - 1, m=k % 64) for k in range(count))
    return "\n".join(steps)


def statements(count):
    return HEADER + KERNEL.format("    n: pl.DT_INT64 = x[0, 0]\n" + _scalar_lines(count))


def helper_calls(count):
    calls = "    n: pl.DT_INT64 = x[0, 0]\n" + "    n = helper(x, n)\n" * count
    return f"{HEADER}def helper(x, n):\n{_scalar_lines(20)}\n    return n\n{KERNEL.format(calls)}"


def numba_loop(factor):
    return (
        "import numba\n@numba.njit\ndef run(x):\n    for i in range(x.shape[1]):\n"
        f"        x[0, i] = x[0, i] * {factor} + 1\n"
    )


def attention():
    source = (Path(__file__).parent.parent / "examples/flash_attention.py").read_text()
    return source + "def run(_):\n    attention(*np.zeros((4, 1, TILE, HEAD), np.float16))\n"


CASES = {
    NUMBA: (numba_loop(2), numba_loop(3)),
    "a kernel that loads and stores a tile": (statements(1), HEADER + KERNEL.format("")),
    "a vector function of 100 ops": (statements(1), vector_function(100)),
    "200 statements": (statements(1), statements(200)),
    "2,000 statements": (statements(1), statements(2000)),
    "3 calls of a 20-statement helper": (statements(1), helper_calls(3)),
    "30 calls of it": (statements(1), helper_calls(30)),
    "the flash attention example": (statements(1), attention()),
}


def first_call_seconds(source, path):
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    start, cpu_start = time.perf_counter(), time.process_time()
    module.run(np.ones((1, 128), np.float32))
    return time.perf_counter() - start, time.process_time() - cpu_start


def peak_megabytes():
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (1e6 if sys.platform == "darwin" else 1e3)


def measure_here(name, when):
    warm_up, source = CASES[name]
    warnings.filterwarnings("ignore", r".*\[portability\]")  # The scalar steps go negative.
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYPTO_CACHE_DIR"] = folder
        if when == "later":
            first_call_seconds(warm_up, Path(folder, "warm_up.py"))
        before = peak_megabytes()
        seconds = first_call_seconds(source, Path(folder, "measured.py"))
    print(json.dumps([*seconds, peak_megabytes() - before]))


def measure(name, when, environment):
    """The seconds of the clock and of all CPUs, and the added megabytes."""
    command = [sys.executable, __file__, "--here", name, when]
    return json.loads(subprocess.check_output(command, env=environment))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", metavar="TEXT", help="the rows with such a name")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="add up all threads' time")
    parser.add_argument("--here", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.here:
        return measure_here(*options.here)

    default = {key: value for key, value in os.environ.items() if key != "PYPTO_CHECK"}
    default.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    rows = {NUMBA: (NUMBA, default)}
    for name in CASES:
        if name != NUMBA and any(text in name for text in options.only or [""]):
            rows[name] = name, default
            rows[f"{name}, unchecked"] = name, default | {"PYPTO_CHECK": "0"}
    turns = [
        [[measure(name, when, switches) for when in WHEN] for name, switches in rows.values()]
        for _ in range(options.turns)
    ]
    best = np.min(turns, axis=0)
    times, megabytes = best[..., int(options.cpu_time)], best[:, 1, 2]
    print("| Code | First | Later | Added memory, later |\n|---|---|---|---|")
    for label, own, added in zip(rows, times, megabytes, strict=True):
        cells = (f"{t:.3f} s, {t / peer:.2f}×" for t, peer in zip(own, times[0], strict=True))
        print(f"| {label} | {' | '.join(cells)} | {added:.0f} MB |")


if __name__ == "__main__":
    main()
