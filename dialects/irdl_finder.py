"""A guard on the hook with which xDSL imports `.irdl` files.

The hook asks for the working folder whenever a top-level module is not found. If that folder has
been deleted, every optional import in the process raises `FileNotFoundError`, Python's own too.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import xdsl.dialects  # noqa: F401
from xdsl.utils.dialect_loader import IRDLDialectFinder


def _find_or_pass(find_spec: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return find_spec(*arguments, **keywords)
    except OSError:
        return None


def guard() -> None:
    """Guards the hook that importing `xdsl.dialects` has installed, and adds none."""
    for finder in sys.meta_path:
        if isinstance(finder, IRDLDialectFinder):
            finder.find_spec = partial(_find_or_pass, finder.find_spec)
