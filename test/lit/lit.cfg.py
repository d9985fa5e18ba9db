# ruff: noqa: F821  (lit provides `config`)
"""Run with `lit test/lit`."""

import atexit
import os
import platform
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

import lit.formats

here = Path(__file__).resolve().parent

config.name = "pypto-mlir"
# lit's own shell has `not` built in, and fails a pipeline if any part of it fails.
config.test_format = lit.formats.ShTest(execute_external=False)
config.suffixes = [".mlir", ".py"]
config.excludes = ["lit.cfg.py", "Inputs"]
config.test_source_root = str(here)
config.test_exec_root = str(here.parents[1] / "build" / "lit")

config.environment["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
config.environment["PYPTO_CACHE_DIR"] = cache = tempfile.mkdtemp(prefix="pypto-cache-")
config.environment["PYPTO_CHECK"] = "0"  # As in conftest.py.
atexit.register(shutil.rmtree, cache, ignore_errors=True)

if is_x86 := platform.machine() == "x86_64":
    config.available_features.add("x86")

python = shlex.quote(sys.executable)
config.substitutions += [
    ("%baseline-cpu", "x86-64" if is_x86 else "host"),
    ("%python", python),
    ("%arrays", f"{python} {shlex.quote(str(here / 'Inputs' / 'arrays.py'))}"),
    ("%upstream-parse", f"{python} {shlex.quote(str(here / 'Inputs' / 'upstream_parse.py'))}"),
]

# Test this checkout, whichever one the environment has installed.
config.environment["PYTHONPATH"] = os.path.join(os.path.dirname(__file__), "..", "..", "src")
