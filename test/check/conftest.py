"""Fixtures for the tests of checked mode."""

import pytest

from pypto_mlir.runtime.launch.executable import Executable


@pytest.fixture
def entries(monkeypatch):
    """The code of each launch so far, which tells the two tiers apart."""
    seen, run = [], Executable.run
    monkeypatch.setattr(Executable, "run", lambda *a: seen.append(a[0]) or run(*a))
    return seen
