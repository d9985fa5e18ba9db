"""The debugging guide quotes what its scripts really print."""

import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from pypto_mlir.errors import FindingKind
from support.paths import ROOT

GUIDE = (ROOT / "docs/debugging.md").read_text("utf-8")
SCRIPTS = {name: text for text, name in re.findall(r"(?s)```python\n(# (\S+)\n.*?)```", GUIDE)}
OUTPUTS = dict(re.findall(r"(?s)```console\n\$ (.*?)\n(.*?)```", GUIDE))


def run(command, folder, scripts):
    for name, text in scripts.items():
        (folder / name).write_text(text, "utf-8")
    program, *arguments = command.split()
    return subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env=os.environ | {"COLUMNS": "80", "PYTHONUTF8": "1", "PYPTO_CHECK": ""},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
    )


@pytest.mark.parametrize("command", OUTPUTS)
def test_quoted_output(command, tmp_path):
    assert run(command, tmp_path, SCRIPTS).stdout == OUTPUTS[command]


def test_the_fix_works(tmp_path):
    ((old, new),) = re.findall(r"```diff\n-(.*)\n\+(.*)\n```", GUIDE)
    fixed = {"double.py": SCRIPTS["double.py"].replace(old, new)}
    result = run("pypto-run double.py", tmp_path, fixed)
    assert (result.returncode, result.stdout) == (0, "")


@pytest.mark.parametrize("kind", typing.get_args(FindingKind))
def test_every_kind_is_described(kind):
    assert f"| `{kind}` |" in GUIDE
