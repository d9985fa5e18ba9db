"""What pytest needs to collect test scripts that were written for the device."""

import ast
from pathlib import Path
from typing import Any


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "soc(*names): the Ascend chips that a test is written for")


def pytest_pycollect_makemodule(module_path: Path) -> None:
    """A script may import `pypto` or `torch_npu` above `pypto_pro`, which provides them."""
    if _imports_the_language(module_path):
        from pypto_mlir.runtime import standins

        standins.install()


def _imports_the_language(path: Path) -> bool:
    try:
        text = path.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"pypto_pro" in text else []
    except (OSError, SyntaxError, ValueError):  # pytest reports these itself.
        return False
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return any(name.partition(".")[0] == "pypto_pro" for name in names)
