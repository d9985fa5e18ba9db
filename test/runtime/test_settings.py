"""The environment variables: each is declared once, and the fast path watches the declarations."""

import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import environment
from pypto_mlir.runtime import settings
from pypto_mlir.runtime.launch.executable import Executable

ROOT = Path(__file__).parents[2]


@pytest.fixture
def declare():
    """Declares variables for one test."""
    with mock.patch.dict(environment.VARIABLES):
        yield environment.Variable


def test_every_variable_that_the_source_names_is_declared():
    folders = ("dialects", "passes", "frontend", "lowering", "runtime", "tools")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*.py")]
    files += (ROOT / "src/pypto_mlir").glob("*.py")
    lines = (line for path in files for line in path.read_text("utf-8").splitlines())
    uses = (line for line in lines if re.search(r"environ|getenv|Variable\(", line))
    named = {name for line in uses for name in re.findall(r'"(PYPTO_[A-Z_]+)"', line)}
    assert named == environment.VARIABLES.keys()


def test_a_variable_cannot_be_declared_twice(declare):
    with pytest.raises(AssertionError, match="PYPTO_CHECK"):
        declare("PYPTO_CHECK", str, "anything")


def test_a_declaration_gives_the_value_and_the_refusal(declare, monkeypatch):
    level = declare("PYPTO_LEVEL", lambda text: int(text or 3), "an integer")
    assert settings.value_of(level) == 3
    monkeypatch.setenv("PYPTO_LEVEL", "7")
    assert settings.value_of(level) == 7
    monkeypatch.setenv("PYPTO_LEVEL", "high")
    with pytest.raises(ValueError, match=r"^PYPTO_LEVEL must be an integer, not 'high'$"):
        settings.value_of(level)


@pytest.mark.parametrize(("options", "expected"), [({}, 2), ({"affects_launches": False}, 1)])
def test_the_fast_path_watches_a_new_variable(declare, monkeypatch, options, expected):
    declare("PYPTO_NEW_SWITCH", str, "anything", **options)

    @pl.jit
    def increment(x: pl.Tensor[[1], pl.DT_INT64]):
        x[0] += 1

    x = np.zeros(1, np.int64)
    with mock.patch.object(
        Executable, "launch", autospec=True, side_effect=Executable.launch
    ) as checked_launch:
        for text in ("off", "off", "on", "on"):
            monkeypatch.setenv("PYPTO_NEW_SWITCH", text)
            increment(x)
    assert (x[0], checked_launch.call_count) == (4, expected)
