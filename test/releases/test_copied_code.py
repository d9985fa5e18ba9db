"""What people copy is portable: the examples, the manual and the benchmarks.

A file that is not says `needs release 2026.12`, and is then tested to be refused by the other.
"""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from pypto_mlir import CompileError
from pypto_mlir.runtime.jit import Kernel
from support.kernels import load
from support.paths import EXAMPLES, ROOT
from support.releases import NEWEST, OLDER, pinned, portability_warnings, under_every_pin, verdict

SNIPPETS = [
    pytest.param(text, id=page.name)
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for text in re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8"))
    if "@pl.jit" in text
]


def needs_the_newest(text):
    return f"needs release {NEWEST}" in " ".join(text.split())


@under_every_pin
@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_an_example_passes_with_no_warning(example, release, capsys):
    with pinned(release, check=True), portability_warnings() as found:
        if release == OLDER and needs_the_newest(example.read_text("utf-8")):
            with pytest.raises(CompileError, match=f"release {OLDER} refuses"):
                runpy.run_path(example, run_name="__main__")
        else:
            runpy.run_path(example, run_name="__main__")
            assert capsys.readouterr().out.endswith("PASSED\n")
    assert not found


@under_every_pin
@pytest.mark.parametrize("text", SNIPPETS)
def test_a_kernel_of_the_manual_draws_no_warning(text, release):
    names = vars(load(text.replace("pypto_pro", "pypto_mlir"), __name__="page"))
    verdicts = {verdict(value, release) for value in names.values() if isinstance(value, Kernel)}
    assert verdicts == {"refuse" if release == OLDER and needs_the_newest(text) else "run"}


def test_the_benchmarks_and_the_operator_project_draw_no_warning():
    script = Path(__file__).with_name("translate_benchmarks.py")
    result = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    count, *warnings = result.stdout.splitlines()
    assert (int(count) > 50, warnings) == (True, [])
