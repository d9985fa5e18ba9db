"""Times a fresh process from its start to its first result, and a warm launch. Prints Markdown.

No switch is set, so our kernels are checked. The processes take turns, and each figure is the best
of its runs.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

RUNS = 9

OURS = """
import numpy as np
import pypto_pro.language as pl

def tile(address, mutex):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[mutex]).current()

@pl.jit
def add(
    x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
):
    a, b = tile(0, 0), tile(256, 1)
    for row in pl.range(pl.get_block_idx(), x.shape[0], pl.get_block_num()):
        pl.load(a, x, [row, 0])
        pl.load(b, y, [row, 0])
        pl.add(a, a, b)
        pl.store(out, a, [row, 0])

run = add[4]
"""
IN_REGISTERS = (
    OURS.replace("pl.add(a, a, b)", "add_registers(a, b)")
    + """
@pl.vector_function
def add_registers(a, b):
    mask = vf.create_mask(dtype=pl.DT_FP32)
    x, y = vf.load_align(a, 0), vf.load_align(b, 0)
    total = vf.add(x, y, mask)
    vf.store_align(a, total, mask)
"""
)
GUARDED = """
from pypto_pro.language import Vf as vf

ROWS, COLUMNS, LANES, DTYPE, SCALE, BIAS = 1, 64, 64, pl.DT_FP32, 1.0, 0.0
X_AT, Y_AT, OUT_AT, SHAPE, ORIGIN = 0, 256, 512, [1, 64], [0, 0]

def buffer(address):
    kind = pl.TileType(shape=SHAPE, dtype=DTYPE)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=[address // 256]).current()

@pl.vector_function
def affine(a, b, c):
    mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=DTYPE)
    for i in pl.range(ROWS * COLUMNS // LANES):
        x, y = vf.load_align(a, i * LANES), vf.load_align(b, i * LANES)
        total = vf.add(x, y, mask)
        total = vf.muls(total, SCALE, mask)
        total = vf.adds(total, BIAS, mask)
        vf.store_align(c, total, mask)

@pl.jit
def guarded(
    x: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    y: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
    out: pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32],
):
    a, b, c = buffer(X_AT), buffer(Y_AT), buffer(OUT_AT)
    pl.load(a, x, ORIGIN)
    pl.load(b, y, ORIGIN)
    affine(a, b, c)
    pl.store(out, c, ORIGIN)
"""
"""A kernel with helpers and globals, all of which each launch checks for changes."""
NUMBA = """
import numpy as np
import numba

@numba.njit(cache=True)
def run(x, y, out):
    for row in range(x.shape[0]):
        for column in range(64):
            out[row, column] = x[row, column] + y[row, column]
"""
FIRST_RESULT = """
x, y, out = np.ones((3, 4, 64), np.float32)
run(x, y, out)
assert (out == 2).all()
print("done", flush=True)
"""


def seconds_to_result(script, cache):
    environment = os.environ | {"PYPTO_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
    environment.pop("PYPTO_CHECK", None)
    # An installed package has its bytecode; a checkout gets it at its first run.
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, script], stdout=subprocess.PIPE, env=environment) as run:
        line = run.stdout.readline()
        elapsed = time.perf_counter() - start
    assert line == b"done\n", f"{script.name} failed"
    return elapsed


def time_processes(folder):
    sources = {"a tile op": OURS, "a vector function": IN_REGISTERS, "Numba": NUMBA}
    scripts = {name: Path(folder, f"script{index}.py") for index, name in enumerate(sources)}
    for name, script in scripts.items():
        script.write_text(sources[name] + FIRST_RESULT)
    times = {(state, name): [] for state in ("empty", "filled") for name in scripts}
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory() as caches:
            for (_, name), runs in times.items():
                runs.append(seconds_to_result(scripts[name], os.path.join(caches, name)))
    print("| Start to first result | pypto-mlir | Numba | Ratio |\n|---|---|---|---|")
    for (state, name), runs in times.items():
        if name != "Numba":
            ours, peer = min(runs), min(times[state, "Numba"])
            print(f"| {state} cache, {name} | {ours:.2f} s | {peer:.2f} s | {ours / peer:.2f}× |")


def time_launches(script):
    import torch

    script.write_text(OURS + GUARDED)
    exec(compile(OURS + GUARDED, script, "exec"), names := {})
    x, y, out = np.ones((3, 1, 64), np.float32)
    tx, ty, tout = map(torch.from_numpy, (x, y, out))
    add, guarded = names["add"], names["guarded"]
    cases = {
        "`np.add` of 64 elements": lambda: np.add(x, y, out),
        "1 block, NumPy arrays": lambda: add[1](x, y, out),
        "1 block, torch tensors": lambda: add[None, 1](tx, ty, tout),
        "1 block, NumPy arrays, 15 globals": lambda: guarded[1](x, y, out),
        "1 block, torch tensors, 15 globals": lambda: guarded[None, 1](tx, ty, tout),
        "8 blocks, NumPy arrays": lambda: add[8](x, y, out),
    }
    rounds = [[timeit.timeit(case, number=200) / 200 for case in cases.values()] for _ in range(99)]
    best = np.min(rounds, axis=0)
    print("\n| Warm launch | Time | Ratio |\n|---|---|---|")
    for name, seconds in zip(cases, best, strict=True):
        print(f"| {name} | {seconds * 1e6:.2f} µs | {seconds / best[0]:.1f}× |")


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PYPTO_CACHE_DIR"] = folder
        time_processes(folder)
        time_launches(Path(folder, "launches.py"))


if __name__ == "__main__":
    main()
