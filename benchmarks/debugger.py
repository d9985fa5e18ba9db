"""The time and the memory that `record()` takes on a softmax of 8 million elements. Linux only.

Each row is a new process with an empty kernel cache, so it includes compiling the traced kernel.
Its memory is the peak that the process adds from the `with` on, over the bytes of the arguments.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np
from footprint import status

import pypto_mlir

EXAMPLES = Path(__file__).parent.parent / "examples"
SHAPE, BLOCKS = (8192, 1024), 56


def explain(run, y, expected):
    text = str(run.explain(y, (SHAPE[0] - 1, 5)))
    assert f"It depends on x[{SHAPE[0] - 1}, 0:{SHAPE[1]}]." in text


def first_nan(run, y, expected):
    assert run.first_nan().step.op == "vf.exp_sub"


def mismatch(run, y, expected):
    assert "every second lane" in str(run.mismatch(y, expected, rtol=1e-3, atol=0))


QUESTIONS = {question.__name__: question for question in (explain, first_nan, mismatch)}


def measure(name):
    sys.path.insert(0, str(EXAMPLES))
    from softmax import softmax

    x = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
    if name == "first_nan":
        x[::2, 7] = np.inf  # Half of the results are then NaN.
    y = np.ones_like(x)
    launch = min(timeit.repeat(lambda: softmax[BLOCKS](x, y), number=1, repeat=20))
    expected = y.copy()
    expected[:, 1::2] *= 2

    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before, start = status("VmRSS"), time.perf_counter()
    with pypto_mlir.record() as run:
        softmax[BLOCKS](x, y)
    QUESTIONS[name](run, y, expected)
    seconds, added = time.perf_counter() - start, 1024 * (status("VmHWM") - before)
    ratio = added / (x.nbytes + y.nbytes)
    print(f"| `{name}` | {seconds:.1f} s | {seconds / launch:.0f}× | {ratio:.1f}× |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=QUESTIONS, help="one row, in this process")
    if name := parser.parse_args().only:
        return measure(name)
    print("| Recording, and then | Time | Over a warm launch | Memory |")
    print("|---|---|---|---|", flush=True)
    for name in QUESTIONS:
        with tempfile.TemporaryDirectory() as cache:
            command = [sys.executable, __file__, "--only", name]
            subprocess.run(command, env=os.environ | {"PYPTO_CACHE_DIR": cache}, check=True)


if __name__ == "__main__":
    main()
