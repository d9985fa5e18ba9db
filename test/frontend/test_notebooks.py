"""Kernels outside pytest: in IPython cells, and under Python's own display of warnings."""

import os
import subprocess
import sys

import pytest

NOTEBOOK = '''
from IPython.core.interactiveshell import InteractiveShell

shell = InteractiveShell.instance()

def cell(text):
    shell.run_cell(text, store_history=True).raise_error()

def result():
    cell("x = np.ones((1, 64), np.float32); kernel(x)")
    return shell.user_ns["x"][0, :2].tolist()

HELPER = "def bump(value):\\n    return value + {}"
VECTOR = """

%precision 3
@pl.vector_function
def scale(tile):
    mask = vf.create_mask(dtype=pl.DT_FP32)
    vf.store_align(tile, vf.muls(vf.load_align(tile), {}, mask), mask)
"""
KERNEL = """
%config InteractiveShell.cache_size = 10
await asyncio.sleep(0)
where = %pwd
@pl.jit
def kernel(x: pl.Tensor[[1, 64], pl.DT_FP32]):
    tile = pl.make_tile(pl.TileType([1, 64], pl.DT_FP32), addr=0)
    pl.load(tile, x, [0, 0])
    scale(tile)
    pl.store(x, tile, [0, 0])
    x[0, {0}] = bump(x[0, {0}])
    pl.pto_assert(x[0, 0] < 0)
"""

cell("import asyncio, numpy as np, pypto_pro.language as pl")
for text in (HELPER.format(1), VECTOR.format(2.0), KERNEL.format(0)):
    cell(text)
assert result() == [3, 2]
for text in (HELPER.format(10), VECTOR.format(3.0), KERNEL.format(0)):
    cell(text)
assert result() == [13, 3]
cell("%%capture\\n" + KERNEL.format(1))
assert result() == [3, 13]
cell("from __future__ import annotations")
cell(KERNEL.format(0))
assert result() == [13, 3]
'''

WARNS = """\
import warnings, numpy as np, pypto_mlir.language as pl
@pl.jit
def kernel(x: pl.Tensor[[2], pl.DT_INT32], n: pl.DT_INT32):
    x[n] = 1
usual, show = warnings.formatwarning, warnings.showwarning
def show_if_unchanged(*details):
    assert warnings.formatwarning is usual
    show(*details)
warnings.showwarning = show_if_unchanged
kernel(np.zeros(2, np.int32), 2)
with warnings.catch_warnings(record=True, action="always") as caught:
    kernel(np.zeros(2, np.int32), 2)
print(caught[0].message)
assert f'{caught[0].message}' == str(caught[0].message)
"""


def run(source, folder):
    (folder / "script.py").write_text(source)
    environment = os.environ | {"IPYTHONDIR": str(folder)}
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def test_definitions_in_ipython_cells(tmp_path):
    pytest.importorskip("IPython")
    assert run(NOTEBOOK, tmp_path).stdout.count("Assertion failed: x[0, 0] < 0\n") == 4


def test_a_warning_shows_its_place_once(tmp_path):
    done = run(WARNS, tmp_path)
    assert done.stderr.count("script.py:4") == done.stderr.count("x[n] = 1") == 1
    assert "script.py:4:5: warning: " in done.stdout
    assert "x[n] = 1" not in done.stdout
