"""Times compilation, and prints a Markdown table. Imports are not counted.

Each measurement has a process of its own and an empty cache, and is the best of its turns. "First"
is the first thing that the process compiles; "later" comes after one trivial function. Ratios are
over Numba's time, and for checked code over that of the same kernel with `PYPTO_CHECK=0`.
"""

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

TURNS = 3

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
    "Numba, a three-line loop": (numba_loop(2), numba_loop(3)),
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
    start = time.perf_counter()
    module.run(np.ones((1, 128), np.float32))
    return time.perf_counter() - start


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
    print(json.dumps([seconds, peak_megabytes() - before]))


def measure(name, when):
    """The seconds and the added megabytes, unchecked and then with no switch set."""
    default = {key: value for key, value in os.environ.items() if key != "PYPTO_CHECK"}
    command = [sys.executable, __file__, name, when]
    turns = [
        [
            json.loads(subprocess.check_output(command, env=environment))
            for environment in (default | {"PYPTO_CHECK": "0"}, default)
        ]
        for _ in range(TURNS)
    ]
    return [min(runs) for runs in zip(*turns, strict=True)]


def print_row(name, first, later, peers):
    cells = (
        f"{ours:.2f} s, {ours / peer:.2f}×"
        for (ours, _), (peer, _) in zip((first, later), peers, strict=True)
    )
    print(f"| {name} | {' | '.join(cells)} | {later[1]:.0f} MB |", flush=True)


def main():
    print("| Code | First | Later | Added memory, later |\n|---|---|---|---|")
    baseline = None
    for name in CASES:
        unchecked, checked = zip(measure(name, "first"), measure(name, "later"), strict=True)
        print_row(name, *unchecked, baseline or unchecked)
        if baseline:
            print_row("the same, checked", *checked, unchecked)
        baseline = baseline or unchecked


if __name__ == "__main__":
    if sys.argv[1:]:
        measure_here(*sys.argv[1:])
    else:
        main()
