"""Declares the marker that test scripts written for the device carry."""

from typing import Any


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "soc(*names): the Ascend chips that a test is written for")
