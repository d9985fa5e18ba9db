"""The manual's generated pages are current, and its examples work."""

import re
import runpy
import textwrap

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir.dialects import pl, simt, vf
from pypto_mlir.dialects.parsing import print_module
from support.kernels import load
from support.paths import ROOT


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_generated_pages_are_current():
    for path, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert path.read_text("utf-8") == text, f"{path.name} is stale; run `make docs`"


@pytest.mark.parametrize(
    "op", [*vf.VF.operations, *pl.PL.operations, *simt.SIMT.operations], ids=lambda op: op.name
)
def test_every_op_is_described(op):
    assert vars(op).get("__doc__")


def test_the_readme_kernel_runs_and_has_the_ir_shown():
    source = code_blocks("README.md", "python")[0].replace("pypto_pro", "pypto_mlir")
    kernel, data = load(source).kernel, np.full((1, 128), 0x1234, np.uint16)
    kernel[1](data)
    assert (data == 0x12).all()
    shown = textwrap.indent(code_blocks("README.md", "mlir")[0], "  ")
    assert shown in print_module(kernel.definition.translate().module)


def test_the_ir_example_runs():
    module = pypto_mlir.parse(code_blocks("docs/ir.md", "mlir")[0])
    x, y = np.ones((2, 64), np.float32), np.zeros((3, 64), np.float32)
    pypto_mlir.compile(module)(x, y, 3)
    assert y.sum(axis=1).tolist() == [64, 64, 0]


def test_the_kernel_of_threads_runs():
    (source,) = code_blocks("docs/threads.md", "python")
    assert load(source.replace("pypto_pro", "pypto_mlir")).totals.sum() == 976


def test_the_embedding_examples_run():
    blocks = code_blocks("docs/embedding.md", "python")
    assert blocks
    exec("\n".join(blocks), {})
