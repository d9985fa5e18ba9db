"""The vendor's module names. They change a process, so each test has its own."""

NAMES = """
import sys
import pypto_mlir, pypto_mlir.language
assert "pypto" not in repr(sys.meta_path) and "pypto_pro" not in sys.modules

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
import pypto_pro.language.distribute as pld
assert pld.Window is pl.distribute.Window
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

@pytest.mark.soc("960", "950")
@pytest.mark.skip_jit_discovery(reason="it compiles nothing")
def test_both_chips():
    pypto.set_debug_options(print_buffer_size=1 << 20)

@pytest.mark.soc("960")
def test_the_later_chip():
    assert False
"""


def test_importable_names(python):
    python({"main.py": NAMES})


def test_marker_and_options(python):
    output = python({"test_it.py": MARKED}, "-m", "pytest", "--strict-markers", "-rs")
    assert "3 passed, 1 skipped" in output
    assert "it needs an Ascend 960" in output
