"""A launch depends neither on the calling thread's floating-point mode nor on its stack."""

import ctypes
import platform
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.runtime.launch import thread_pool
from support.kernels import load

libc = ctypes.CDLL(None)
UPWARD = 0x800 if platform.machine() == "x86_64" else 0x40_0000
Matrix = pl.Tensor[[pl.DYNAMIC, 64], pl.DT_FP32]


@contextmanager
def odd_mode():
    """Rounds upwards and flushes subnormals, and checks that this is still so at the end."""
    torch, one, sliver = pytest.importorskip("torch"), 1.0, 2.0**-60
    assert torch.set_flush_denormal(True)
    libc.fesetround(UPWARD)
    try:
        yield
        assert one + sliver > one
        assert sys.float_info.min * 0.5 == 0
    finally:
        libc.fesetround(0)
        torch.set_flush_denormal(False)


@pl.jit
def thirds(x: Matrix, y: Matrix, divisor: pl.DT_INT64):
    tiles = pl.make_tile_group(type=pl.TileType([8, 64], pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
    for row in pl.range(pl.get_block_idx() * 8, x.shape[0], 8 * pl.get_block_num()):
        tile = tiles.next()
        pl.load(tile, x, [row, 0])
        pl.div(tile, tile, 3 // divisor)
        pl.store(y, tile, [row, 0])


@pytest.mark.parametrize("blocks", [1, 8])
def test_every_thread_runs_in_the_default_mode(blocks, monkeypatch):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "3")
    x = np.random.default_rng(0).integers(0, 1 << 25, (8192, 64), np.uint32).view(np.float32)
    results = np.zeros((2, *x.shape), np.float32)
    thread_pool.idle_teams.append(
        thread_pool.Team()
    )  # Its helpers start in the odd mode, and inherit it.
    with odd_mode():
        thirds[blocks](x, results[0], 1)
        with pytest.raises(KernelError):
            thirds[blocks](x, results[1], 0)
    thirds[blocks](x, results[1], 1)
    assert results.tobytes() == 2 * (x / np.float32(3)).tobytes()


def test_constants_scalars_and_prints_are_made_in_the_default_mode(capsys, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", "/dev/null")
    source = """
    @pl.jit
    def kernel(y: pl.Tensor[[4], pl.DT_FP32], first: pl.DT_FP32, second: pl.DT_FP32):
        y[0], y[1], y[2], y[3] = 1e-40, 0.7, first, second
        pl.printf("%f\\\\n", second)
    """
    kernel, results = load(source).kernel, np.zeros((2, 4), np.float32)
    with odd_mode():
        kernel(results[0], 1e-41, 0.7)
        load(source).kernel(results[1], 1e-42, 0.7)
    expected = np.array([[1e-40, 0.7, 1e-41, 0.7], [1e-40, 0.7, 1e-42, 0.7]], np.float32)
    assert results.tobytes() == expected.tobytes()
    assert capsys.readouterr().out.count("0.700000") == 2


SMALL_STACK = """
import sys, threading
import numpy as np, pytest
import pypto_mlir, pypto_mlir.language as pl
if sys.version_info >= (3, 14):  # Its parser needs a larger stack to import a module.
    import pypto_mlir.api

@pl.jit
def kernel(x: pl.Tensor[[8], pl.DT_INT64]):
    rows = pl.struct_array(4096, "Row", a=0, b=0, c=0, d=0)
    for i in pl.range(4096):
        rows[i].d = i
    x[pl.get_block_idx()] = rows[x[7]].d
    pl.printf("done\\\\n")

@pl.jit
def refused(x: pl.Tensor[[8], pl.DT_INT64]):
    x[0] = undefined

def work():
    x = np.full(8, 4000)
    x[:7] = 0
    kernel[4](x)
    text = pypto_mlir.to_text(pypto_mlir.translate(kernel))
    pypto_mlir.compile(pypto_mlir.parse(text))[6](x)
    with pytest.raises(pypto_mlir.CompileError, match="undefined"):
        refused(x)
    print(x.tolist())

threading.stack_size(size := int(sys.argv[1]))
thread = threading.Thread(target=work)
thread.start()
thread.join()
assert threading.stack_size() == size
"""


@pytest.mark.parametrize("cache", ["empty", "filled"])
def test_a_first_launch_on_a_small_stack(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    (script := tmp_path / "script.py").write_text(SMALL_STACK)
    # Some systems have no smaller stacks than 128 KiB.
    smallest = 64 << 10 if platform.machine() == "x86_64" else 128 << 10
    for size in [8 << 20] * (cache == "filled") + [smallest]:
        done = subprocess.run([sys.executable, script, str(size)], capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        assert done.stdout.endswith(f"{[4000] * 6 + [0, 4000]}\n")
