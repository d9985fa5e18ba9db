"""Stock `xdsl-opt` with the plugin."""

import importlib.metadata
import subprocess
import sys

import pytest
from xdsl.universe import XDSL_UNIVERSE
from xdsl.utils.exceptions import DiagnosticException
from xdsl.xdsl_opt_main import xDSLOptMain

import pypto_mlir
from pypto_mlir.lowering.pipeline import PASSES
from pypto_mlir.tools.universe import UNIVERSE
from support.paths import TESTS

CONTROL = TESTS / "lit/run/pl-control.mlir"


def test_the_plugin_lists_every_pass_and_takes_no_name_of_xdsl_s():
    assert sorted(UNIVERSE.all_passes) == sorted(PASSES), "mend the list in tools/universe.py"
    assert not UNIVERSE.all_passes.keys() & XDSL_UNIVERSE.all_passes.keys()
    assert not UNIVERSE.all_dialects.keys() & XDSL_UNIVERSE.all_dialects.keys()
    for name, dialect in UNIVERSE.all_dialects.items():
        assert dialect().name == name


def test_loading_the_plugin_loads_no_dialect():
    (entry,) = importlib.metadata.entry_points(group="xdsl.universe", name="pypto_mlir")
    code = f"import sys, {entry.module}; print('pypto_mlir.dialects' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_a_pass_refuses_what_xdsl_s_verifier_lets_through(tmp_path):
    (path := tmp_path / "early.mlir").write_text(
        "pl.kernel @k() {\n  %a = arith.addi %b, %b : i64\n  %b = pl.zero : i64\n}"
    )
    with pytest.raises(DiagnosticException, match="not defined before this use"):
        xDSLOptMain(args=[str(path), "-p", "host-pipeline"]).run()


def test_xdsl_opt_lowers_as_our_own_tool_does(tmp_path, capsys):
    module = pypto_mlir.parse(CONTROL.read_text())
    (path := tmp_path / "located.mlir").write_text(pypto_mlir.to_text(module, locations=True))
    xDSLOptMain(args=[str(path), "-p", "host-pipeline{optimize=false}"]).run()
    ours = pypto_mlir.transform(module, pypto_mlir.Pipeline.host(optimize=False))
    assert capsys.readouterr().out.strip() == pypto_mlir.to_text(ours).strip()
