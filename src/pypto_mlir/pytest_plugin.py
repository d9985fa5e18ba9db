"""What pytest needs to run test scripts that were written for the device.

It loads in every pytest of the environment, so its hooks use only what pytest 6 already had.
"""

import ast
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest  # pyright: ignore[reportMissingImports]

from pypto_mlir.errors import Diagnostic

_SHIMS = ("pypto_mlir.runtime.npu.", "pypto_mlir.runtime.vendor.import_hooks")
_CALLED_BY_US = ("pypto_mlir.", "xdsl.", "torch._ops", "contextlib")


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", "soc(*names): the Ascend chips that a test is written for")
    config.addinivalue_line("markers", "skip_jit_discovery: a note for the device's test runner")


def pytest_collection_modifyitems(items: list[Any]) -> None:
    for item in items:
        chips = {str(chip) for marker in item.iter_markers("soc") for chip in marker.args}
        if "960" in chips and "950" not in chips:
            from pypto_mlir.runtime.vendor import import_hooks

            if import_hooks.serves_the_device():
                reason = "it needs an Ascend 960, and pypto-mlir is an Ascend 950"
                item.add_marker(pytest.mark.skip(reason=reason))


def pytest_collectstart(collector: Any) -> None:
    """Installs the shims early: a script may use `torch.npu` above its import of `pypto_pro`."""
    if isinstance(collector, pytest.Module):
        path = getattr(collector, "path", None) or collector.fspath
        if _imports_the_language(Path(path)):
            from pypto_mlir.runtime.vendor import import_hooks

            import_hooks.install()


def _imports_the_language(path: Path) -> bool:
    try:
        text = path.read_bytes()
        nodes = list(ast.walk(ast.parse(text))) if b"pypto_pro" in text else []
    except (OSError, SyntaxError, ValueError):  # pytest reports these itself.
        return False
    names = [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names += [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    return any(name.partition(".")[0] == "pypto_pro" for name in names)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> None:
    _hide_our_frames(item, call)


@pytest.hookimpl(tryfirst=True)
def pytest_exception_interact(node: Any, call: Any, report: Any) -> None:
    """Hides our frames from a failed collection, whose report is made before any hook runs."""
    if report.when == "collect" and _hide_our_frames(node, call):
        report.longrepr = node.repr_failure(call.excinfo)


def _hide_our_frames(node: Any, call: Any) -> bool:
    """Leaves only the user's frames, unless the error may be a fault of the compiler itself."""
    if call.excinfo is None or node.config.getoption("fulltrace", False):
        return False
    error, seen, has_hidden = call.excinfo.value, set(), False
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        has_hidden |= _unlink_frames(error)
        error = error.__cause__ or error.__context__
    if has_hidden:
        call.excinfo.traceback = None  # It is then built again.
    return has_hidden


def _unlink_frames(error: BaseException) -> bool:
    last_kept, is_inside = error.__traceback__, False
    while last_kept and (entry := last_kept.tb_next):
        module = _module_of(entry)
        if not is_inside and module.startswith("pypto_mlir."):
            if not (isinstance(error, Diagnostic) or module.startswith(_SHIMS)):
                break
            is_inside = True
        if is_inside and module.startswith(_CALLED_BY_US):
            last_kept.tb_next = entry.tb_next
        else:
            last_kept = entry
    return is_inside


def _module_of(entry: TracebackType) -> str:
    return str(entry.tb_frame.f_globals.get("__name__"))
