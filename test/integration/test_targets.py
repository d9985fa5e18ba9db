"""The CPUs that code is compiled for: their features, and the instructions that these select."""

import builtins
import io
import platform

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError, Pipeline
from pypto_mlir.lowering import target
from pypto_mlir.lowering.backend.llvm_tools import _run_llvm_tool
from pypto_mlir.lowering.libllvm import host_features, library
from support.cpus import AVX512, GFNI, compiled_with, needs_x86
from support.data import U8
from support.vector_programs import MASK, program

F32 = pl.DT_FP32


@pytest.fixture
def set_features(monkeypatch):
    def set_(features):
        monkeypatch.setattr(target, "host_features", lambda: frozenset(features))
        target.target_named.cache_clear()

    yield set_
    target.target_named.cache_clear()


@needs_x86
def test_features_are_llvm_s_and_no_file_s(monkeypatch):
    listed = library().LLVMGetHostCPUFeatures().decode().split(",")
    host_features.cache_clear()
    with monkeypatch.context() as patch:
        for module in (builtins, io):
            patch.delattr(module, "open")
        features = host_features()
    assert "sse2" in features
    assert not features & {feature[1:] for feature in listed if feature[0] == "-"}
    assert target._X86_CPUS[GFNI] <= {feature[1:] for feature in listed}


V3 = "cx16 popcnt sahf sse3 ssse3 sse4.1 sse4.2 avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
V4 = f"{V3} avx512f avx512bw avx512cd avx512dq avx512vl"


@needs_x86
@pytest.mark.parametrize(
    ("features", "flags", "highest"),
    [
        ("sse2", "", "x86-64"),
        (V3.replace("fma", ""), "converts_half", "x86-64-v2"),
        (f"{V3} gfni", "converts_half fuses", "x86-64-v3"),
        (f"{V3} avx512f avx512cd", "converts_half fuses", "x86-64-v3"),
        (V4, "converts_half fuses has_wide_vectors", "x86-64-v4"),
        (f"{V4} avx512vbmi2", "converts_half fuses compresses_bytes has_wide_vectors", "x86-64-v4"),
        (
            f"{V4} avx512vbmi avx512vbmi2 avx512bitalg gfni",
            "converts_half fuses compresses_bytes has_wide_vectors transposes_bits",
            "x86-64-v4",
        ),
    ],
)
def test_what_the_host_s_features_allow(set_features, features, flags, highest):
    set_features(features.split())
    found = vars(target.target_named("host"))
    assert [name for name, value in found.items() if value is True] == flags.split()
    with pytest.raises(CompileError, match=f"may not run on this CPU; use host.*{highest}$"):
        target.check_runs_here("znver5")


@pl.vector_function
def double(source, result, count):
    for i in pl.range(0, count, 64):
        mask = pl.vf.update_mask(count - i, dtype=F32)
        pl.vf.store_align(result, pl.vf.muls(pl.vf.load_align(source, i), 2.0, mask), mask, i)


def doubling(by_tile_op):
    """Its tiles are large enough to be read from and written to the tensors themselves."""

    @pl.jit
    def kernel(x: pl.Tensor[[1, pl.DYNAMIC], F32], out: pl.Tensor[[1, pl.DYNAMIC], F32]):
        kind = pl.TileType([1, 256], F32, valid_shape=[-1, -1])
        a, b = pl.make_tile(kind, addr=0), pl.make_tile(kind, addr=1024)
        pl.set_validshape(a, [1, x.shape[1]])
        pl.set_validshape(b, [1, x.shape[1]])
        pl.load(a, x, [pl.get_block_idx(), 0])
        if by_tile_op:
            pl.add(b, a, a)
        else:
            double(a, b, x.shape[1])
        pl.store(out, b, [pl.get_block_idx(), 0])

    return kernel


@pytest.mark.parametrize("cpu", ["host", AVX512])
@pytest.mark.parametrize("by_tile_op", [True, False], ids=["tile op", "vector function"])
def test_a_ragged_end_is_stored_and_nothing_after_it(by_tile_op, cpu):
    launch = compiled_with(doubling(by_tile_op), cpu=cpu)
    for count in (1, 17, 64, 200):
        x, out = np.arange(count, dtype=np.float32)[None], np.full((1, 256), -1, np.float32)
        launch(x, out[:, :count])
        assert out[0].tolist() == [2 * i for i in range(count)] + [-1] * (256 - count)


def storing(expression, dtype, result=None):
    body = f"{MASK}x = vf.load_align(a)\nr = vf.load_align(out)\nr = vf.{expression}\n"
    body += "vf.store_align(out, r, everything)"
    return program(body, m=U8, a=dtype, out=result or dtype).kernel


@needs_x86
@pytest.mark.parametrize(
    ("cpu", "arguments", "instruction"),
    [
        (AVX512, ("exp(x, mask)", F32), "vscalefps"),
        (AVX512, ("max(x, r, mask)", F32), "vrangeps"),
        (AVX512, ("astype(x, mask, dtype=pl.DT_FP8E4M3FN)", F32, pl.DT_FP8E4M3FN), "vrangeps"),
        (AVX512, ("squeeze(x, mask)", pl.DT_INT32), "vpcompressd"),
        (GFNI, ("squeeze(x, mask)", U8), "vpcompressb"),
        (GFNI, ("histograms(x, mask)", U8, pl.DT_UINT16), "vgf2p8affineqb"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_vector_path_reaches_its_instruction(cpu, arguments, instruction):
    module = storing(*arguments).definition.translate()[0]
    assert instruction in pypto_mlir.to_assembly(module, Pipeline.host(cpu=cpu))


@pytest.mark.parametrize("triple", ["aarch64-linux-gnu", "arm64-apple-macos"])
def test_code_for_arm64_compiles_and_needs_no_helper_that_a_jit_lacks(
    set_features, monkeypatch, triple
):
    """It is compiled only, and not run."""
    module = storing("exp(x, mask)", pl.DT_FP16).definition.translate()[0]
    set_features([])
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    text = pypto_mlir.to_llvm_ir(module).encode()
    code = _run_llvm_tool("llc", f"-mtriple={triple}", "-filetype=asm", data=text).decode()
    assert "fcvt" in code
    assert "hfsf" not in code
    assert "sfhf" not in code
    with pytest.raises(CompileError, match="compiling for 'x86-64' on arm64 is not supported"):
        target.target_named("x86-64")
