"""The vendor's module names and `torch.npu`. They change a process, so each test has its own."""

import importlib.util
import subprocess
import sys

import pytest

needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")


@pytest.fixture
def python(tmp_path):
    def run(source, *options):
        (tmp_path / "test_script.py").write_text(source)
        command = [sys.executable, *options, "test_script.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr

    return run


NAMES = """
import importlib.util, sys
import pypto_mlir, pypto_mlir.language
assert "pypto" not in repr(sys.meta_path) and "pypto_pro" not in sys.modules
assert importlib.util.find_spec("pypto") is None

import pypto_pro.language as pl
import pypto, pypto_pro
from pypto_pro import DT_FP16, DataType
from pypto_pro._errors import InvalidType, NotSupported, PyptoProError
from pypto_pro.language import DYNAMIC, NZ, STATIC, Input, Output, Scalar, Tile, Vf, system
from pypto_pro.language.parser.diagnostics import ParserSyntaxError, UndefinedVariableError
from pypto_pro.language.parser.diagnostics._exceptions import ParserTypeError
from pypto_pro.runtime import jit
from pypto_pro.runtime.platform import NpuArch, get_platform_info

from pypto_pro.runtime.tilingkey import TilingKeyField
from pypto_pro.language import DN, ND, NN, ZN, ZZ, Ptr, Tensor, inline, mutex, parser, simt
import pypto_pro._errors as newer
import pypto_pro.language.parser.diagnostics._exceptions as older

for base, names in {
    ValueError: "InvalidArgument InvalidOperation InvalidShape InvalidVal OutOfRange "
    "InvalidFormat InvalidTile CommonExternal",
    NotImplementedError: "NotSupported DynamicShapeUnsupported",
    RuntimeError: "RuntimeFailure CommonInner PassInner CodegenInner",
    NameError: "NameNotFound", KeyError: "KeyNotFound", OSError: "BadFd",
}.items():
    for name in names.split():
        assert {base, PyptoProError} < set(getattr(newer, name).__mro__)
names = "FinalRejection UnsupportedFeature InvalidOperation SSAViolation ScopeIsolation"
for name in names.split():
    assert issubclass(getattr(older, name + "Error"), older.ParserError)
assert pl is pypto_pro.language is pypto_mlir.language and jit is pl.jit
assert DT_FP16 is DataType.FP16 is pl.DT_FP16 and str(DT_FP16) == "fp16"
assert issubclass(InvalidType, TypeError) and issubclass(InvalidType, ParserTypeError)
assert issubclass(NotSupported, PyptoProError) and issubclass(NotSupported, pl.parser.ParserError)
info = get_platform_info(force_refresh=True)
assert (info.soc_version, info.core_num, info.vector_core_num) == ("DAV_3510", 32, 64)
assert str(NpuArch.DAV_3510) == "3510"

@pl.jit(arch=NpuArch.DAV_3510)
@pypto.options(pass_options={})
def kernel(n: pl.DT_INT32):
    pass
with pypto.options("name", anything=1):
    kernel(1)
assert "torch" not in sys.modules
"""

MARKED = """
import pypto_pro.language as pl
import pypto, pytest

@pytest.mark.soc("950")
@pytest.mark.parametrize("n", [1, 2])
@pypto.options(pass_options={"enable_slice": False})
@pl.jit()
def test_marked(n, tmp_path):
    assert n and tmp_path.exists()
"""

DEVICE = """
for device in ("npu", "npu:0", "npu:3", torch.device("npu:1"), torch.npu.current_device()):
    torch.npu.set_device(device)
    made = [torch.zeros(2, device=device), torch.randint(0, 5, (2,), device=device)]
    made += [torch.ones_like(made[0], device=device), made[0].new_ones(2, device=device)]
    made += [torch.arange(2, device=made[0].device), torch.ones(2).to(device, torch.int8)]
    made += [torch.rand(2, device=device, generator=torch.Generator(device=device))]
    assert all(len(tensor.tolist()) == 2 for tensor in made)

@pl.jit
def kernel(x: pl.Tensor[[2], pl.DT_BF16]):
    x[0] += 1

host = torch.zeros(2, dtype=torch.bfloat16)
for x in (host.npu(), host.to("npu"), host.to(device="npu:0"), torch.as_tensor(host, device="npu")):
    before = [x.cpu(), x.to("cpu")]
    with torch.npu.stream(stream := torch.npu.Stream()):
        kernel[stream, 1](x.npu())
    stream.synchronize()
    torch.npu.synchronize()
    assert [t[0].item() for t in (x, host, *before)] == [1, 0, 0, 0]

import torch_npu
assert torch_npu.npu is torch.npu and torch.npu.get_soc_version() == 260
assert "Ascend950" in torch.npu.get_device_name(0)
assert torch.npu.is_available() and torch.npu.device_count() == 1
kernel[torch.npu.current_stream(), 1](x)
"""

TORCH_NPU = """
import pytest

scale = torch.tensor([[1.0, -2.0, 1.0009999]], device="npu")
words = torch_npu.npu_trans_quant_param(scale)
assert words.dtype is torch.int64
assert words.tolist() == [[0x4000_3F80_0000, 0x4000_C000_0000, 0x4000_3F80_2000]]
with pytest.raises(NotImplementedError, match="no offset or round_mode"):
    torch_npu.npu_trans_quant_param(scale, scale)
with pytest.raises(TypeError, match="needs a float32 scale"):
    torch_npu.npu_trans_quant_param(scale.half())
with pytest.raises(NotImplementedError, match="not 3"):
    torch_npu.npu_format_cast(scale, 3)

plain = torch.zeros(16, 16, device="npu")
fractal = torch_npu.npu_format_cast(plain, 29)
assert [torch_npu.get_npu_format(t) for t in (plain, fractal, fractal.npu())] == [2, 29, 29]
assert torch_npu.get_npu_format(torch_npu.npu_format_cast(fractal, 2)) == 2

values = [0, 1, -1, 1.0625, 2, 0.5, 16, 32768, 40960, 2**-22, 2**-23, -2**-24, float("nan")]
codes = torch_npu.npu_dtype_cast(torch.tensor([values]).npu(), torch_npu.hifloat8)
assert codes.dtype is torch.uint8
assert codes.tolist() == [[0, 8, 0x88, 9, 0x10, 0x18, 0x40, 0x6E, 0x6F, 1, 1, 0, 0x80]]
assert torch_npu.npu_dtype_cast(torch.tensor(1.0).bfloat16(), torch_npu.hifloat8).item() == 8
assert torch_npu.npu_dtype_cast(plain, torch.float16).dtype is torch.float16

for attempt in (
    "torch_npu.profiler", "import torch_npu.profiler", "from torch_npu import profiler",
    "torch.npu.NPUGraph()", "torch.library.Library('mine', 'FRAGMENT').impl('f', abs, 'NPU')",
):
    with pytest.raises((NotImplementedError, ImportError), match="not supported by pypto-mlir"):
        exec(attempt)
assert not hasattr(torch.npu, "NPUGraph")

@pl.jit
def count(x: pl.Tensor[[1, pl.DYNAMIC], pl.DT_FP4E2M1], n: pl.Tensor[[1], pl.DT_INT64]):
    n[0] = x.shape[1]

count(torch.empty(1, 32, dtype=torch.float4_e2m1fn_x2).npu(), n := torch.tensor([0]))
assert n.item() == 64

for name, dtype, columns in [
    ("float8_e4m3fn", pl.DT_FP8E4M3FN, 32), ("float8_e5m2", pl.DT_FP8E5M2, 32),
    ("float8_e8m0fnu", pl.DT_FP8E8M0, 32), ("float4_e2m1fn_x2", pl.DT_FP4E2M1, 64),
]:
    @pl.jit
    def copy(x: pl.Tensor[[1, columns], dtype], y: pl.Tensor[[1, columns], dtype]):
        tile = pl.make_tile(pl.TileType([1, columns], dtype), addr=0)
        pl.load(tile, x, [0, 0])
        pl.store(y, tile, [0, 0])

    x = torch.arange(32, dtype=torch.uint8).view(1, 32).view(getattr(torch, name)).npu()
    y = torch.empty(1, 32, dtype=x.dtype, device="npu")
    copy(x, y)
    assert y.cpu().view(torch.uint8).tolist() == [list(range(32))]
"""

ORDINARY = """
import copy, io, pickle, traceback
failures = []
def check(function):
    try:
        function()
    except Exception:
        failures.append(traceback.format_exc(limit=-3))

@check
def seeds():
    torch.manual_seed(1)
    first = torch.rand(3)
    with torch.random.fork_rng():
        torch.rand(5)
    generator = torch.Generator().manual_seed(1)
    assert isinstance(generator, torch.Generator)
    torch.testing.assert_close(torch.rand(3, generator=generator), first)
    assert torch.equal(copy.deepcopy(generator).get_state(), generator.get_state())

@check
def autograd():
    x = torch.ones(2, requires_grad=True).to("cpu").cpu()
    (x.to("npu") * 3).sum().backward()
    assert x.grad.tolist() == [3, 3]

@check
def training():
    model = torch.nn.Linear(2, 2).to("npu").to("cpu").to(torch.float64)
    optimizer, before = torch.optim.Adam(model.parameters()), model.bias.tolist()
    for batch in torch.utils.data.DataLoader(torch.ones(4, 2).double(), 2, shuffle=True):
        model(batch).sum().backward()
        optimizer.step()
    assert model.bias.tolist() != before

@check
def saving():
    x = torch.arange(3, device="npu")
    torch.save(x, file := io.BytesIO())
    loaded = torch.load(io.BytesIO(file.getvalue()))
    for same in (loaded, pickle.loads(pickle.dumps(x)), copy.deepcopy(x)):
        assert same.tolist() == [0, 1, 2]
    assert pickle.loads(pickle.dumps(torch.zeros)) is torch.zeros

@check
def default_device():
    with torch.device("meta"):
        assert torch.zeros(1).is_meta

def pad(x):
    return x + torch.ones(2)

@check
def scripting():
    assert torch.jit.script(pad)(torch.ones(2)).tolist() == [2, 2]

assert not failures, "\\n".join(failures)
"""


def test_importable_names(python):
    python(NAMES)


def test_marker_and_options(python):
    python(MARKED, "-m", "pytest", "--strict-markers")


@needs_torch
def test_torch_imported_first(python):
    python(
        "import torch, pypto_mlir.language\nassert not hasattr(torch, 'npu')\n"
        f"import pypto_pro.language as pl\n{DEVICE}{TORCH_NPU}{ORDINARY}"
    )


@needs_torch
def test_torch_imported_later(python):
    python(f"import pypto_pro.language as pl\nimport torch\n{DEVICE}{TORCH_NPU}{ORDINARY}")
