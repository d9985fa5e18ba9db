"""Kernels as device scripts write them: features in combination, and the liberties they take."""

import importlib.util
import subprocess
import sys
import textwrap

import numpy as np
import pytest

from support.data import numbers
from support.kernels import kernel

SCRIPT = """
from __future__ import annotations
from dataclasses import dataclass

import pypto
import pytest
import torch
import torch_npu
import pypto_pro.language as pl
from pypto_pro._errors import NotSupported
from pypto_pro.language.parser.diagnostics import UndefinedVariableError
from pypto_pro.runtime.tilingkey import TilingKeyField

@dataclass
class Tiling:
    shape: int[2]
    scale: float = 2.0

class Variant:
    Rows = TilingKeyField(bits=1, values=[8, 16])

def buffers():
    wide = pl.TileType(shape=[Rows, 64], dtype=pl.DT_FP32, valid_shape=[-1, -1])
    return pl.make_tuple(
        raw=pl.make_tile_group(
            type=pl.TileType(shape=[Rows, 64], dtype=io), addrs=0, mutex_ids=[0, 1]
        ),
        wide=pl.make_tile_group(type=wide, addrs=0x2000, mutex_ids=[2, 3]),
        tmp=pl.make_tile(wide, addr=0x4000, size=4096),
        column=pl.make_tile(pl.TileType(shape=[Rows, 1], dtype=pl.DT_FP32), addr=0x5000, size=512),
        row=pl.make_tile(pl.TileType(shape=[1, Rows], dtype=pl.DT_FP32), addr=0x5000, size=512),
    )

@pl.vector_function
def scale_rows(tile, factor):
    mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
    for i in pl.range(tile.valid_shape[0]):
        r = vf.load_align(tile, i * 64)
        r = vf.muls(r, factor, mask)
        vf.store_align(tile + i * 64, r, mask)

@pl.jit(tiling_key=Variant, datatype={"x": "io"})
def softmax(x: pl.Ptr[pl.DT_UINT8], y: pl.Ptr[pl.DT_FP32], t: Tiling):
    source, target = pl.make_tensor(x, t.shape, dtype=io), pl.make_tensor(y, t.shape)
    env = buffers()
    tasks = pl.struct_array(2, "Task", row=0, rows=0)
    with pl.section_vector():
        row, step = pl.get_block_idx() * Rows, 0
        while row < t.shape[0]:
            task = tasks[step % 2]
            task.row, task.rows = row, pl.min(Rows, t.shape[0] - row)
            raw, wide = env.raw.next(), env.wide.next()
            pl.set_validshape(raw, [task.rows, 64])
            pl.set_validshape(wide, [task.rows, 64])
            pl.load(dst_tile=raw, src_tensor=source, offsets=[task.row, 0])
            pl.cast(out=wide, src=raw)
            scale_rows(wide[:4, :], t.scale)
            scale_rows(wide[4:, :], factor=t.scale)
            pl.row_max(env.column, wide, env.tmp)
            pl.row_expand_sub(wide, wide, env.column)
            pl.exp(wide, wide)
            pl.sum(out=env.column, src=wide, tmp=env.tmp, dim=0)
            pl.recip(env.row, env.row)
            pl.expand_mul(wide, wide, env.column, dim=0)
            pl.store(target, wide, [task.row, 0])
            row += Rows * pl.get_block_num()
            step += 1

@pl.jit
def broken(x: pl.Tensor[[1], pl.DT_FP32]):
    x[0] = nowhere

@pytest.mark.soc("950")
@pytest.mark.parametrize("dtypes", [(pl.DT_FP16, torch.half), (pl.DT_BF16, torch.bfloat16)])
@pypto.options(pass_options={"enable_slice": False})
def test_softmax(dtypes):
    torch_npu.npu.set_device("npu:0")
    assert "Ascend950" in torch.npu.get_device_name()
    x = torch.randn(45, 64, device="npu:0").to(dtypes[1])
    y = torch.empty(45, 64, device="npu:0")
    softmax[None, 2, {"Rows": 8}, {"x": dtypes[0]}](x, y, Tiling([45, 64]))
    torch.npu.synchronize()
    torch.testing.assert_close(y.cpu(), torch.softmax(2 * x.cpu().float(), 1))

def test_refusals():
    with pytest.raises(NotSupported):
        softmax(None, None, Tiling([1, 1]))
    with pytest.raises(UndefinedVariableError, match="Undefined variable 'nowhere'"):
        broken(torch.zeros(1))
"""


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
def test_script_under_plain_pytest(tmp_path):
    """It imports `pypto` and `torch_npu` before the module that provides them."""
    (tmp_path / "test_script.py").write_text(SCRIPT)
    command = [sys.executable, "-m", "pytest", "--strict-markers", "test_script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert "3 passed" in done.stdout, done.stdout + done.stderr


PRELUDE = """
def flag(first, second):
    pl.system.sync_src(set_pipe=first, wait_pipe=second, event_id=0)
    pl.system.sync_dst(set_pipe=first, wait_pipe=second, event_id=0)

@pl.vector_function
def double(t):
    r = vf.load_align(t, 0)
    mask = vf.update_mask(8, dtype=F32)
    r = vf.add(r, r, mask)
    vf.store_align(t, r, mask)
"""
X = numbers(4, 32, dtype=np.float32)
FLAT = X.ravel()

# Each gives the first elements of the output, whose rest must stay zero.
IRREGULAR = {
    "load spills into the next row": (
        "pl.load(a, x, [0, 3]); pl.store(y, a, [0, 0])",
        FLAT[3:],
    ),
    "load far beyond the end": (
        "pl.load(a, x, [0, 0]); pl.load(a, x, [n * 100000, 1]); pl.store(y, a, [0, 0])",
        [],
    ),
    "dcci beyond the tensor": (
        "pl.system.dcci(y, [4096, 0]); pl.system.dcci(y, 1 << 20); y[0, 0] = 1",
        [1],
    ),
    "unwritten bytes": (
        """
        ids, junk = tile([4, 32], I32, addr=1024), tile([4, 32], F32, addr=2048)
        pl.div(ids, ids, ids); pl.gather(junk, a, ids, ids); pl.log(junk, junk)
        pl.store(y, junk, [0, 0]); pl.load(a, x, [0, 0]); pl.store(y, a, [0, 0])
        """,
        FLAT,
    ),
    "short tmp of a merge, and short dst of a sort": (
        """
        values, ids = tile([1, 32], F32, addr=512), tile([1, 32], pl.DT_UINT32, addr=1024)
        run, top = tile([1, 16], F32, addr=2048), tile([1, 16], F32, addr=4096)
        tmp, guard = tile([1, 16], F32, addr=4160), tile([1, 16], F32, addr=4224)
        after = tile([1, 16], F32, addr=2112)
        pl.expands(guard, -1); pl.expands(after, -2); pl.expands(ids, 0)
        pl.load(values, x, [0, 0]); pl.set_validshape(values, [1, 8])
        pl.sort32(run, values, ids, tile([1, 64], F32, addr=8192))
        pl.mrgsort2(run, run, top, tmp)
        pl.store(y, top, [0, 0]); pl.store(y, guard, [0, 16]); pl.store(y, after, [1, 0])
        """,
        [8, 0, 8, 0, 7, 0, 7, 0, 6, 0, 6, 0, 5, 0, 5, 0] + [-1] * 16 + [-2] * 16,
    ),
    "slice and register pass the parent's end": (
        "pl.load(a, x, [0, 0]); s = a[3:, 24:]; double(s); pl.store(y, s, [0, 0])",
        2 * X[3, 24:],
    ),
    "empty share of a tail": (
        """
        pl.set_validshape(a, [n - 2, 32])
        pl.load(a, x, [4, 0]); pl.adds(a, a, 1); pl.store(y, a, [n * 50, 0])
        """,
        [],
    ),
    "doubled valid extent on the cube core": (
        """
        with pl.section_cube():
            pl.set_validshape(a, [8, 32])
        with pl.section_vector():
            pl.load(a, x, [0, 0]); pl.store(y, a, [0, 0])
        """,
        FLAT,
    ),
    "tile larger than the tensor": (
        "big = tile([16, 32], F32); pl.load(big, x, [0, 0]); pl.store(y, big, [0, 0])",
        FLAT,
    ),
    "load that nobody reads": (
        """
        g = pl.make_tile_group(type=pl.TileType([1, 32], F32), addrs=0, mutex_ids=[0])
        for i in pl.range(4):
            pl.load(g.next(), x, [i, 0])
            if i % 2 == 0:
                continue
            pl.store(y, g.current(), [i // 2, 0])
        """,
        X[1::2].ravel(),
    ),
    "forward flags only": (
        """
        row = tile([1, 32], F32)
        for i in pl.range(4):
            pl.load(row, x, [i, 0]); flag(pl.PipeType.MTE2, pl.PipeType.V)
            pl.neg(row, row); flag(pl.PipeType.V, pl.PipeType.MTE3)
            pl.store(y, row, [i, 0])
        """,
        -FLAT,
    ),
}


@pytest.mark.filterwarnings("ignore:.*reaches outside a tensor:pypto_mlir.KernelWarning")
@pytest.mark.parametrize("name", IRREGULAR)
def test_irregular_kernel(name):
    body, start = IRREGULAR[name]
    body = "a = tile([4, 32], F32)\n" + textwrap.dedent(body)
    memory = np.zeros((3, 4, 32), np.float32)
    kernel("x: T[[N, N], F32], y: T[[N, N], F32], n: I64", body, PRELUDE)(X, memory[1], 2)
    expected = np.zeros(memory.size, np.float32)
    expected[X.size : X.size + len(start)] = start
    np.testing.assert_array_equal(memory.ravel(), expected)
