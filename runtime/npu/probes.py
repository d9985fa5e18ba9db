"""Recognising an installed library that imports `torch_npu` only in case there is a card.

Such libraries take the module's presence for a card, and then move their models to it, or import
its fused operators. Neither may happen, or fail, merely because this package is installed.
"""

import dis
import inspect
import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import NamedTuple

_MACHINERY = ("importlib", "torch_npu", "pypto_mlir")


class Probe(NamedTuple):
    """A library's conditional import of `torch_npu`."""

    expects_failure: bool
    """Whether the import is in a `try` block."""
    is_wanted: bool
    """Whether the program imports `pypto_pro`, and so wants the device anyway."""


def _packages_named(frame: FrameType) -> set[str]:
    return {name.partition(".")[0] for name in frame.f_code.co_names}


def current_probe() -> Probe | None:
    """Describes the statement being run, if it is a library's conditional import."""
    frames = [
        frame
        for frame, _ in traceback.walk_stack(inspect.currentframe())
        if not str(frame.f_globals.get("__name__")).startswith(_MACHINERY)
    ]
    if not frames:
        return None
    code, offset = frames[0].f_code, frames[0].f_lasti
    is_installed = {"site-packages", "dist-packages"} & set(Path(code.co_filename).parts)
    if not (is_installed and dis.opname[code.co_code[offset]].startswith("IMPORT_")):
        return None
    _, _, column, _ = list(code.co_positions())[offset // 2]
    if not column:  # Only an indented import can be conditional.
        return None
    handlers = vars(dis.Bytecode(code))["exception_entries"]
    return Probe(
        any(handler.start <= offset < handler.end for handler in handlers),
        "pypto_pro" in sys.modules or any("pypto_pro" in _packages_named(f) for f in frames),
    )
