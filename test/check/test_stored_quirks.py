"""The ops of `check-quirks` and `check-hazards`, in IR that was stored after those passes."""

from pathlib import Path

import pytest

import pypto_mlir
from pypto_mlir import Pipeline
from pypto_mlir.dialects import pl
from pypto_mlir.runtime.launch.executable import Executable
from support.checked_cases import findings_of

FOLDER = Path(__file__).parents[1] / "compat" / "instrumented"


@pytest.mark.parametrize("name", ["quirks.mlir", "packs.mlir"])
@pytest.mark.parametrize("checks", [(), ("quirks", "hazards")], ids=["as stored", "checked again"])
def test_stored_checks_give_their_findings(checks, name):
    text = (FOLDER / name).read_text()
    module = pypto_mlir.parse(text, name)
    (kernel,) = (op for op in module.ops if isinstance(op, pl.KernelOp))
    findings = findings_of(Executable(module, kernel, Pipeline.host(checks=checks)).launch, (100,))
    expected = [line.removeprefix("//= ") for line in text.splitlines() if line.startswith("//= ")]
    assert sorted(f"{f.severity} {f.kind} {f.message.split()[0]}" for f in findings) == expected
