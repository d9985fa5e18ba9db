import importlib.util
import subprocess
import sys

import pytest

from support.paths import EXAMPLES

SCRIPTS = sorted(EXAMPLES.glob("*.py"))


@pytest.mark.parametrize("example", SCRIPTS, ids=lambda path: path.stem)
def test_example_passes_its_own_check_without_warnings(example, monkeypatch):
    monkeypatch.delenv("PYPTO_CHECK")
    result = subprocess.run([sys.executable, example], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.endswith("PASSED\n")


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs torch")
@pytest.mark.parametrize(("check", "device"), [("0", "0"), ("", "3")])
def test_the_operator_project_passes_under_plain_pytest(check, device, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", check)
    monkeypatch.setenv("TILE_FWK_DEVICE_ID", device)
    command = [sys.executable, "-m", "pytest", "-W", "error::pypto_mlir.KernelWarning"]
    folder = SCRIPTS[0].with_name("swiglu")
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode, "7 passed" in result.stdout) == (0, True), result.stdout
