"""The architecture page tells the truth: its kernel gives the IR shown, and its files exist."""

import re

import numpy as np
import pytest

import pypto_mlir
from support.kernels import load
from support.paths import ROOT

PAGE = (ROOT / "docs/architecture.md").read_text("utf-8")
STAGES = [
    None,
    "vf-legalize-masks",
    "pl-forward-stores",
    "vf-relax-nans",
    "convert-to-vector-llvm",
]


def code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


@pytest.fixture(scope="module")
def kernel():
    return load(code_blocks("python")[0].replace("pypto_pro", "pypto_mlir")).square_rows


def test_the_kernel_runs(kernel):
    x = np.arange(64 * 256, dtype=np.float32).reshape(64, 256)
    kernel[64](x, y := np.zeros_like(x))
    np.testing.assert_array_equal(y, x * x)


@pytest.mark.parametrize(
    ("last_pass", "excerpt"),
    list(zip(STAGES, code_blocks("mlir"), strict=True)),
    ids=map(str, STAGES),
)
def test_each_stage_has_the_ir_shown(kernel, last_pass, excerpt):
    module = pypto_mlir.translate(kernel)
    if last_pass:
        module = pypto_mlir.transform(module, pypto_mlir.Pipeline.host().until(last_pass))
    actual = (line.strip() for line in pypto_mlir.to_text(module).splitlines())
    may_skip = True
    for line in map(str.strip, excerpt.splitlines()):
        if line == "...":
            may_skip = True
            continue
        pattern = re.compile(".*".join(map(re.escape, line.split("..."))))
        candidates = actual if may_skip else [next(actual)]
        assert any(map(pattern.fullmatch, candidates)), line
        may_skip = False


@pytest.mark.parametrize("page", sorted(ROOT.glob("docs/*.md")), ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    folders = ("dialects", "frontend", "lowering", "passes", "runtime", "src", "test", "tools")
    files = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    pattern = r"`([\w/]+\.py)`" if page.name == "architecture.md" else r"`(\w+/[\w/]+\.py)`"
    for name in re.findall(pattern, page.read_text("utf-8")):
        is_known = "TOPIC" in name or (ROOT / name).exists()
        assert is_known or any(file.endswith(f"/{name}") for file in files), name
