"""A guard on the hook with which xDSL imports `.irdl` files.

The hook asks for the working folder whenever a top-level module is not found. If that folder has
been deleted, every optional import in the process raises `FileNotFoundError`, Python's own too.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from typing import Any

import xdsl.dialects
from xdsl.utils.dialect_loader import IRDLDialectFinder


class _GuardedFinder(IRDLDialectFinder):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        try:
            return super().find_spec(fullname, path, target)
        except OSError:
            return None


def guard() -> None:
    """Replaces the hook, which importing `xdsl.dialects` has installed, with a guarded one."""
    for index, finder in enumerate(sys.meta_path):
        if type(finder) is IRDLDialectFinder:
            sys.meta_path[index] = _GuardedFinder(xdsl.dialects.get_all_dialects)
