import importlib.util
import os
import subprocess
import sys

import pytest


@pytest.fixture
def needs_torch():
    if not importlib.util.find_spec("torch"):
        pytest.skip("needs torch")


@pytest.fixture
def python(tmp_path):
    """Writes the files, and gives the output of a new interpreter in their folder."""

    def run(files, *arguments, status=0, **environment):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        done = subprocess.run(
            [sys.executable, *(arguments or ["main.py"])],
            cwd=tmp_path,
            env=os.environ | environment,
            capture_output=True,
            text=True,
            timeout=600,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout

    return run
