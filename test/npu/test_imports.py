"""Who gets `torch_npu` and `pypto`, under plain `python` and under pytest."""

import itertools

import pytest

OPERATOR = """
import pypto_pro.language as pl

@pl.jit
def fill(x: pl.Tensor[[1], pl.DT_FP32]):
    x[0] = 7

@pl.jit
def broken(x: pl.Tensor[[1], pl.DT_FP32]):
    x[0] = nowhere
"""
TEST = """
@pypto.options(pass_options={})
def test_fill():
    torch_npu.npu.set_device(0)
    my_op.fill(x := torch.empty(1, device="npu"))
    assert x.item() == 7

test_fill()
"""
PYTEST = ("-m", "pytest", "-q", "-p", "no:cacheprovider")


@pytest.mark.parametrize("order", list(itertools.permutations(["torch", "torch_npu", "my_op"])))
def test_any_order_of_imports(python, needs_torch, order):
    files = {"my_op.py": OPERATOR, "test_op.py": f"import pypto, {', '.join(order)}\n{TEST}"}
    if order[0] == "torch":
        python(files, "test_op.py")
    assert "1 passed" in python(files, *PYTEST)


def test_under_pytest_the_device_may_be_used_above_the_import(python, needs_torch):
    test = "import torch\nx = torch.ones(1).npu()\ndef test_it():\n    import pypto_pro"
    assert "1 passed" in python({"test_it.py": test}, *PYTEST)


def test_a_test_that_imports_neither_is_left_alone(python, needs_torch):
    test = """
import sys, torch

def test_it():
    assert not hasattr(torch, "npu")
    assert "pypto" not in repr(sys.meta_path)
    assert not {"pypto_mlir.runtime", "xdsl"} & set(sys.modules)
"""
    assert "1 passed" in python({"test_it.py": test}, *PYTEST)


def test_a_failure_shows_the_user_s_frames(python, needs_torch):
    files = {
        "my_op.py": OPERATOR + "\ndef wrapper(x):\n    broken(x)",
        "test_load.py": "import pypto_pro.language as pl\npl.TileType([1, 8], 'x')",
        "test_op.py": """
import torch, torch_npu, my_op

def test_compile():
    my_op.wrapper(torch.ones(1))

def test_chained():
    try:
        my_op.fill(x=torch.ones(2))
    except Exception as error:
        raise ValueError from error

def test_shapes():
    torch.ones(2).npu() + torch.ones(3).npu()

def test_refusal():
    torch_npu.npu_rms_norm
""",
    }
    output = python(files, *PYTEST, "--continue-on-collection-errors", status=1)
    assert "4 failed, 1 error" in output
    for line in ("def wrapper(x):", "my_op.py:10:12: error", "test_load.py:2: in <module>"):
        assert line in output
    places = {line.partition(".py:")[0] for line in output.splitlines() if ".py:" in line[:200]}
    assert {place for place in places if " " not in place} == {"my_op", "test_op", "test_load"}
    assert "fast_path.py" in python({}, *PYTEST, "test_op.py", "--full-trace", status=1)


def test_a_fault_of_the_compiler_keeps_its_frames(python):
    test = "import my_op\ndef test_it():\n    my_op.fill.definition = None\n    my_op.fill(0)"
    assert "jit.py" in python({"my_op.py": OPERATOR, "test_it.py": test}, *PYTEST, status=1)


VENDOR = {
    "vendor/torch_npu/__init__.py": "from .part import ORIGIN",
    "vendor/torch_npu/part.py": "ORIGIN = 'vendor'",
    "vendor/pypto/__init__.py": "ORIGIN = 'vendor'",
    "main.py": """
import sys
sys.path.append("vendor")
import pypto_pro, pypto, torch_npu, torch
print(getattr(pypto, "ORIGIN", "ours"), getattr(torch_npu, "ORIGIN", "ours"), hasattr(torch, "npu"))
""",
}


def test_the_vendor_s_packages_win_from_anywhere_on_the_path(python, needs_torch):
    assert python(VENDOR) == "vendor vendor False\n"


def test_a_second_copy_of_this_package_is_not_the_vendor_s(python, needs_torch):
    names = ("pypto", "torch_npu")
    copy = {f"vendor/{name}.py": "raise SystemExit(3)" for name in names}
    files = copy | {"vendor/pypto_mlir/__init__.py": "", "main.py": VENDOR["main.py"]}
    assert python(files) == "ours ours True\n"


def test_pypto_run_overrides_them(python, needs_torch):
    files = VENDOR | {
        "vendor/v-2.dist-info/METADATA": "Name: torch_npu\nVersion: 2",
        "vendor/v-2.dist-info/entry_points.txt": "[torch.backends]\nn = torch_npu:_autoload",
        "torch_first.py": "import torch\nprint(torch.ones(1).npu().device)",
    }
    run = ("-c", "from pypto_mlir.tools.entry import run; exit(run())")
    assert python(files, *run, "main.py", PYTHONPATH="vendor") == "ours ours True\n"
    assert python(files, *run, "torch_first.py", PYTHONPATH="vendor") == "npu:0\n"


LIBRARIES = {
    "site-packages/asks.py": """
import importlib.util, torch

def has_card():
    if importlib.util.find_spec("torch_npu") is None:
        return False
    import torch_npu
    return hasattr(torch, "npu") or torch_npu.npu.is_available()
""",
    "site-packages/tries.py": "try:\n  import torch_npu\nexcept ImportError:\n  torch_npu = None",
    "site-packages/fused.py": """
import asks

if asks.has_card():
    from torch_npu import npu_fusion_attention
""",
    "site-packages/needs.py": "import torch_npu",
}


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("import tries, asks; print(tries.torch_npu, asks.has_card())", "None False"),
        ("import asks; print(asks.has_card(), asks.has_card())", "False False"),
        ("import asks; asks.has_card(); import torch_npu; print(asks.has_card())", "True"),
        ("import asks, needs; print(asks.has_card())", "True"),
        ("import asks; asks.has_card(); __import__('pypto_pro'); print(asks.has_card())", "True"),
        ("import tries, pypto_pro; print(tries.torch_npu.npu.is_available())", "True"),
        ("import pytest; print(pytest.importorskip('torch_npu').npu.is_available())", "True"),
    ],
)
def test_a_library_finds_no_card_unless_the_program_wants_one(
    python, needs_torch, source, expected
):
    source = f"import sys; sys.path.append('site-packages'); {source}"
    assert python(LIBRARIES | {"main.py": source}) == expected + "\n"


def test_a_library_may_import_a_fused_operator_but_not_call_it(python, needs_torch):
    source = """
import sys
sys.path.append("site-packages")
import pypto_pro, fused
try:
    fused.npu_fusion_attention(1)
except NotImplementedError as error:
    print(error)
"""
    output = python(LIBRARIES | {"main.py": source})
    assert output.startswith("torch_npu.npu_fusion_attention is not supported")
