"""The stubs of `pypto_pro` are current and complete, pass what works, and flag what does not."""

import ast
import importlib.util
import inspect
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pypto_mlir
import pypto_mlir.language as pl
from support.kernels import load
from support.paths import ROOT

STUBS = ROOT / "src/pypto_pro-stubs"

FORMS = """
from dataclasses import dataclass

import numpy as np

import pypto_pro.language as pl
from pypto_pro.language import Vf as vf

LANES, ADDRESS = 64, np.int64(256)
Row = pl.Tensor[[pl.DYNAMIC, 2 * LANES], pl.DT_FP32, pl.ND, pl.Output]


@dataclass
class Tiling:
    rows: int
    scale: float


@pl.vector_function
def copy(register: vf.reg_tensor, mask: vf.mask_reg, tile: pl.Tile[[1, LANES], pl.DT_FP32]):
    vf.store_align(tile, register, mask)


@pl.vector_function(mode="simd")
def body(tile, count: pl.DT_INT64 = 3):
    mask = vf.create_mask(pl.DT_FP32)
    x = vf.load_align(1 + tile - 1, [0, 0], dist=None)
    even, odd = vf.load_align(tile, 0, pl.LoadDist.DINTLV_B32)
    x = vf.add(src0=x, src1=even, mask=vf.lt(a=even, b=odd, mask=mask))
    x = vf.muls(src0=x, scaler=np.float32(2), preg=mask)
    x = vf.max(x, vf.full(count, pl.DataType.FP32), mask, pl.MergeMode.MERGING)
    half = vf.astype(x, mask, pl.CastLayout.ONE, pl.DataType.FP16)
    pair = vf.interleave(x, odd)
    vf.store_align(tile, pair[0], pair[1], mask, dist=pl.StoreDist.INTLV_B32)
    vf.store_align(tile, vf.and_(mask, mask, mask))
    vf.store_align(tile, x, mask, 1, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)
    for _ in pl.range(count):
        vf.store_align(tile, x, mask=mask, offset=vf.create_addr_reg(LANES, pl.DataType.FP32))
    copy(x, mask, tile + LANES)


def ring(kind: pl.TileType, count: pl.DT_INT64):
    return pl.make_tile_group(type=kind, addrs=0x1000, mutex_ids=None, depth=count)


@pl.jit(auto_mutex=False)
def kernel(x: Row, raw: pl.Ptr[pl.DT_UINT8], n: pl.DT_INT32, tiling: Tiling):
    size: pl.DT_INT32 = x.dtype.bits() // pl.DT_UINT8.bits()
    tile = pl.make_tile(pl.TileType([1, 2 * LANES], x.dtype), addr=4 * ADDRESS)
    group = pl.reinterpret(ring(pl.TileType([1, 2 * LANES], tile.dtype), 2), shape=[2, LANES])
    tiles = pl.make_tuple(ring=ring(tile.type, 2), last=group[n % 2])
    state = pl.struct("State", seen=0, sums=[0.0, 0.0])
    if raw is None:
        return
    raw = pl.make_tensor(raw + size, [n, raw.dtype.bits()], strides=[8, 1])
    with pl.section_vector():
        for row in pl.range(pl.get_block_idx(), min(x.shape[0], tiling.rows)):
            pl.load(tile, x, [row, 0], tile_dims=[0, 1])
            pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
            body(tile[:, 0 : tile.valid_shape[1]], row << 1)
            pl.maximum(tiles.ring.next(), src=tile, tmp=tiles.ring.previous(), dim=0)
            state.seen += row in pl.range(n)
            state.sums[0] = tile[0, tile.shape[1] - 1] * tiling.scale
            x[row, 0] = pl.getval(tile=group.current(), index=n)
            n = n + 0.5 > 1 and state.seen


def launch(*arguments):
    kernel(*arguments)
    kernel[4](*arguments)
    kernel[None, 4](*arguments, tiling=Tiling(1, 2.0))
    return kernel.__name__
"""

SIMT_FORMS = """
import pypto_pro.language as pl
from pypto_pro.language import simt


@simt.function
def doubled(value: pl.DT_INT32) -> pl.DT_INT32:
    return value + value


@pl.vector_function(mode="simt")
def rank():
    return simt.tiled_partition(simt.this_thread_block(), 8).thread_rank()


@simt.function(max_threads=64)
def older(x: pl.Tensor[[8], pl.DT_INT32]):
    simt.atomic_add(x[simt.thread_idx().x], doubled(x[0]))


@pl.vector_function(mode="simt", max_threads=64)
def newer(x: pl.Tensor[[8], pl.DT_INT32]):
    simt.atomic_cas(x, [rank() + simt.warp_size()], 0, value=simt.warp_shfl_up(x[0], 1, width=8))


@pl.jit
def kernel(x: pl.Tensor[[8], pl.DT_INT32]):
    with pl.section_vector():
        simt.launch(older, threads=(2, 4), args=(x,))
        newer[2, 4](x)


@pl.jit(mode="simt", max_threads=64)
def whole():
    simt.this_grid().sync()


def launch():
    whole[(2, 2), 64]()
"""

IMPORTS = """
import pypto_pro
import pypto_pro.language as pl
from pypto_mlir import CompileError
from pypto_pro._errors import InvalidType
from pypto_pro.language.parser.diagnostics._exceptions import ParserTypeError
from pypto_pro.runtime import jit
from pypto_pro.runtime.platform import get_platform_info
from pypto_pro.runtime.tilingkey import TilingKeyField

errors: list[type[CompileError]] = [InvalidType, ParserTypeError, pl.parser.ParserError]
field = TilingKeyField(bits=1, values=[pypto_pro.DT_FP16.bits(), get_platform_info().core_num])
decorator = jit(pipeline=pl.pipeline.PipelineConfig(preload=1))
"""

MISTAKES = [
    "pl.laod(tile, x)",
    "vf.ad(register, register, mask)",
    "pl.system.bar_al()",
    "pl.LoadDist.BRD",
    "group.nxt()",
    "pl.simt.syncthread()",
    "pl.simt.coalesced_threads().shfl_xor(0, 1)",
    "tile.shpae",
    "pl.load(tile, x, ofsets=[0, 0])",
    "pl.range(0, 8, step=2)",
    "pl.jit(auto_mutx=True)",
    "vf.add(register, register, mask, mod=None)",
    "vf.store_align(tile, register, mask, ofset=0)",
    "vf.add(register, register)",
    "vf.astype(register, mask)",
    "vf.add(register, mask, register)",
    "pl.load(group, x)",
    "pl.store(tile, x)",
]
BEFORE_MISTAKES = """\
import {}.language as pl
from pypto_pro.language import Vf as vf
def helper(x: pl.Tensor[[8], pl.DT_FP32], tile: pl.Tile[[1, 8], pl.DT_FP32]):
    group = pl.make_tile_group(type=tile.type, addrs=0, depth=2)
    register, mask = vf.full(0), vf.create_mask()
"""

needs_pyright = pytest.mark.skipif(
    not importlib.util.find_spec("basedpyright"), reason="needs basedpyright"
)


def complaints(folder, files):
    """The errors and warnings in standard mode, each as its file, its line and its message."""
    config = {"typeCheckingMode": "standard", "extraPaths": [STUBS.parent, STUBS / "_sources"]}
    (folder / "pyrightconfig.json").write_text(json.dumps(config, default=str))
    options = ["--outputjson", "--project", folder, "--pythonpath", sys.executable]
    command = [sys.executable, "-m", "basedpyright", *options, *files]
    report = json.loads(subprocess.run(command, capture_output=True).stdout)
    assert report["summary"]["filesAnalyzed"] == len(files)
    return [
        (Path(found["file"]).name, found["range"]["start"]["line"] + 1, found["message"])
        for found in report["generalDiagnostics"]
    ]


def written(folder, **texts):
    for name, text in texts.items():
        (folder / f"{name}.py").write_text(text)
    return [folder / f"{name}.py" for name in texts]


def public(module):
    return [name for name in vars(module) if name[0].isalpha()]


def stub_files(folder):
    paths = [*folder.rglob("*.pyi"), *folder.rglob("*.py")]
    return {path.relative_to(folder): path.read_text("utf-8") for path in paths}


def test_the_stubs_are_current(tmp_path):
    subprocess.run([sys.executable, ROOT / "docs/stubs", tmp_path], check=True)
    committed = stub_files(STUBS)
    del committed[Path("_values.pyi")]
    assert stub_files(tmp_path / STUBS.name) == committed, "the stubs are stale; run `make docs`"


@pytest.mark.parametrize("name", ["__init__", "_vf", "_system", "_simt", "_pipeline"])
def test_every_function_has_a_docstring_to_show(name):
    documented = {}
    for node in ast.parse((STUBS / f"language/{name}.pyi").read_text("utf-8")).body:
        if isinstance(node, ast.FunctionDef):
            documented.setdefault(node.name, ast.get_docstring(node))
    assert documented
    assert [function for function, doc in documented.items() if not doc] == []


@needs_pyright
def test_every_public_name_is_in_the_stubs(tmp_path):
    lines = [f"pl.{name}" for name in public(pl)]
    lines += [f"pl.Vf.{name}" for name in public(pl.Vf)]
    lines += [f"pl.simt.{name}" for name in public(pl.simt)]
    for namespace in ("system", "pipeline", "mutex"):
        module = getattr(pl, namespace)
        own = [name for name in public(module) if inspect.getmodule(vars(module)[name]) is module]
        lines += [f"pl.{namespace}.{name}" for name in own]
    lines += [
        f"pl.parser.{name}"
        for name, value in vars(pl.parser).items()
        if inspect.isclass(value) and issubclass(value, Exception)
    ]
    text = "import {}.language as pl\n" + "".join(f"print({line})\n" for line in lines)
    files = written(tmp_path, vendors=text.format("pypto_pro"), ours=text.format("pypto_mlir"))
    assert complaints(tmp_path, files) == []


@needs_pyright
def test_the_examples_check_clean(tmp_path):
    # A script's neighbours are found only inside the project's folder.
    files = sorted(shutil.copytree(ROOT / "examples", tmp_path / "examples").rglob("*.py"))
    if not importlib.util.find_spec("torch"):
        imports_torch = re.compile(r"^\s*(import|from) torch", re.MULTILINE)
        files = [path for path in files if not imports_torch.search(path.read_text("utf-8"))]
    assert files
    assert complaints(tmp_path, files) == []


@needs_pyright
def test_working_call_forms_check_clean(tmp_path):
    for text in (FORMS, SIMT_FORMS):
        pypto_mlir.verify(
            pypto_mlir.translate(load(text.replace("pypto_pro", "pypto_mlir")).kernel)
        )
    files = written(tmp_path, forms=FORMS, threads=SIMT_FORMS, imports=IMPORTS)
    assert complaints(tmp_path, files) == []


@needs_pyright
def test_mistakes_are_flagged(tmp_path):
    text = BEFORE_MISTAKES + "".join(f"    print({mistake})\n" for mistake in MISTAKES)
    files = written(tmp_path, vendors=text.format("pypto_pro"), ours=text.format("pypto_mlir"))
    flagged = {(file, line) for file, line, _ in complaints(tmp_path, files)}
    lines = range(BEFORE_MISTAKES.count("\n") + 1, text.count("\n") + 1)
    assert flagged == {(path.name, line) for path in files for line in lines}
