"""The guides to debugging and to checked mode quote what their scripts really print."""

import os
import re
import subprocess
import sys
import typing
from pathlib import Path

import pytest

from pypto_mlir.errors import FindingKind
from support.paths import ROOT

GUIDES = {
    name: (ROOT / f"docs/{name}.md").read_text("utf-8") for name in ("debugging", "checked-mode")
}
PROMPT = r"\(vector core \d+\) "


def sessions(guide):
    """Each console block, with the scripts as the diffs before it have left them."""
    scripts = {}
    for language, text in re.findall(r"(?s)```(\w+)\n(.*?)```", guide):
        if language == "python":
            scripts[name := text.split()[1]] = text
        elif language == "diff":
            for old, new in re.findall(r"(?m)^-(.*\n)((?:\+.*\n)+)", text):
                assert scripts[name].count(old) == 1
                scripts[name] = scripts[name].replace(old, re.sub(r"(?m)^\+", "", new))
        elif language == "console":
            command, _, output = text.removeprefix("$ ").partition("\n")
            yield pytest.param(command, dict(scripts), output, id=command)


def transcript(command, folder, scripts, typed):
    for name, text in scripts.items():
        (folder / name).write_text(text, "utf-8")
    program, *arguments = command.split()
    output = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd=folder,
        env=os.environ | {"COLUMNS": "80", "PYTHONUTF8": "1", "PYPTO_CHECK": ""},
        input="".join(typed),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        timeout=300,
    ).stdout
    echoes = iter(typed)
    return re.sub(PROMPT, lambda m: m[0] + next(echoes, "\n"), output).replace(str(folder), "...")


@pytest.mark.parametrize(
    ("command", "scripts", "output"),
    [each for guide in GUIDES.values() for each in sessions(guide)],
)
def test_quoted_output(command, scripts, output, tmp_path):
    typed = re.findall(f"{PROMPT}(.*\n)", output)
    assert transcript(command, tmp_path, scripts, typed) == output


def test_the_fix_of_the_race_works(tmp_path):
    *_, last = sessions(GUIDES["checked-mode"])
    assert transcript("pypto-run double.py", tmp_path, last.values[1], []) == ""


@pytest.mark.parametrize("kind", typing.get_args(FindingKind))
def test_every_kind_is_described(kind):
    assert f"| `{kind}` |" in GUIDES["checked-mode"]
