"""Kernels with SIMT code as IR, as a memory map, and as an object that C calls."""

import ctypes
import shutil
import subprocess
import sys

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir.tools import translate

SCRIPT = """
import pypto_pro.language as pl

@pl.vector_function(mode="simt", max_threads=64)
def count(keys, totals, shared):
    i = pl.simt.linear_thread_idx()
    shared[0, i] = keys[i]
    pl.simt.syncthreads()
    pl.simt.atomic_add(totals[shared[0, 39 - i] % 3], 1)

@pl.jit
def once(keys: pl.Tensor[[40], pl.DT_INT32], totals: pl.Tensor[[3], pl.DT_INT32]):
    with pl.section_vector():
        shared = pl.make_tile(pl.TileType(shape=[1, 40], dtype=pl.DT_INT32), addr=0)
        count[40](keys, totals, shared)

@pl.jit
def again(keys: pl.Tensor[[40], pl.DT_INT32], totals: pl.Tensor[[3], pl.DT_INT32]):
    with pl.section_vector():
        shared = pl.make_tile(pl.TileType(shape=[2, 40], dtype=pl.DT_INT32), addr=0)
        count[40](keys, totals, shared)

@pl.jit(mode="simt", max_threads=64)
def ranks(out: pl.Tensor[[4000], pl.DT_INT32], grid_x: pl.DT_UINT8):
    rank = pl.simt.this_grid().thread_rank()
    out[rank] = rank + grid_x
"""


@pytest.fixture
def emit(tmp_path):
    (tmp_path / "kernels.py").write_text(SCRIPT)

    def run(kind):
        output = tmp_path / f"kernels.{kind}"
        assert translate.main([str(tmp_path / "kernels.py"), f"--emit={kind}", f"-o{output}"]) == 0
        return output

    return run


def test_the_ir_of_several_kernels_reads_back_and_runs(emit):
    module = pypto_mlir.parse(emit("ir").read_text())
    totals = np.zeros(3, np.int32)
    pypto_mlir.compile(module, "again")(np.arange(40, dtype=np.int32), totals)
    assert totals.tolist() == [14, 13, 13]


def test_the_memory_map_shows_what_threads_leave_for_tiles(emit):
    text = emit("map").read_text()
    assert text.count("must end at or below 216 KiB") == 2
    assert "no tiles" in text


def test_the_header_explains_the_sizes(emit):
    text = emit("header").read_text()
    assert "uint8_t grid_x,\n    int64_t grid_x_,\n    int64_t grid_y," in text
    assert "@param grid_x_ The number of blocks of the grid along x" in text
    assert "@param block_z The number of threads of a block along z" in text
    assert text.count("How many cores share out the SIMT grid") == 1


@pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler"
)
def test_an_object(emit, tmp_path):
    link = ["cc", "-shared", "-Wl,-z,defs", emit("object"), "-lm", "-lpthread"]
    subprocess.run([*link, "-o", tmp_path / "kernels.so"], check=True)
    library = ctypes.CDLL(str(tmp_path / "kernels.so"))
    library.ranks_error.restype = ctypes.c_char_p

    def call(function, *arguments):
        words = (getattr(getattr(value, "ctypes", None), "data", value) for value in arguments)
        return function(*map(ctypes.c_int64, words))

    keys, totals = np.arange(40, dtype=np.int32), np.zeros(3, np.int32)
    assert call(library.once, 2, keys, totals) == 0
    assert totals.tolist() == [28, 26, 26]
    out = np.zeros(4000, np.int32)
    assert call(library.ranks, 100, out, 200, *(10, 5, 2), *(5, 4, 2)) == 0
    np.testing.assert_array_equal(out, 200 + np.arange(4000))
    assert call(library.ranks, 1, out, 0, *(1, 1, 1), *(65, 1, 1)) != 0
    assert b"64" in library.ranks_error()


def test_a_store_with_no_active_lane_writes_nothing():
    module = pypto_mlir.parse("""
        simt.func @fill(%out: !pl.tensor<1xi64>, %lanes: i32, %c1: i64) max_threads(1) {
          %c0 = arith.constant 0 : i64
          simt.store %out[%c0], %c1 active(%lanes)
        }
        pl.kernel @main(%out: !pl.tensor<1xi64>, %lanes: i32) {
          %c1 = arith.constant 1 : i64
          simt.launch @fill(%out, %lanes, %c1) threads(%c1, %c1, %c1)
        }
    """)
    main, out = pypto_mlir.compile(module), np.zeros(1, np.int64)
    for lanes in (0, 1):
        main(out, lanes)
        assert out[0] == lanes
