"""Running a user's Python file with this compiler as `pypto_pro`."""

import linecache
import os
import runpy
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pypto_mlir import vendor
from pypto_mlir.errors import CompileError, Diagnostic, Position, summary_of

_OWN_FILES = ("<frozen", os.path.dirname(__file__))


class ScriptFailed(Exception):
    """The failure of the user's own code, whose exception is this one's `__cause__`."""

    def print_traceback(self) -> None:
        """Prints what Python would have, without the frames that started the script."""
        error = self.__cause__
        assert error is not None
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename.startswith(_OWN_FILES):
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)

    def as_error(self, path: str) -> CompileError:
        error = self.__cause__
        assert error is not None
        lines = [
            frame.lineno or 1
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == path
        ]
        return CompileError(
            f"loading the script raised {summary_of(error)}",
            Position(path, lines[-1] if lines else 1),
        )


def _locate(error: Diagnostic, path: str) -> None:
    """Points an error that was raised outside a kernel, as by a decorator, at the script's line."""
    if error.position is not None:
        return
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename == path:
            error.position = Position(path, frame.lineno or 1, (frame.colno or 0) + 1)


def run(
    target: str, arguments: Sequence[str], *, name: str = "__main__", is_module: bool = False
) -> dict[str, Any]:
    """Runs a file or a module as `python` would, and gives its globals."""
    if not is_module:
        open(target, "rb").close()  # A missing file is the command's error, not the script's.
        # The script may leave this folder before its kernels are read. An undated entry stays.
        linecache.cache[target] = (0, None, linecache.updatecache(target), target)
    vendor.install(force=True)
    sys.argv = [target, *arguments]
    sys.path[0] = "" if is_module else os.path.dirname(target)
    with suppress(FileNotFoundError):  # The working folder has been deleted.
        sys.path[0] = os.getcwd() if is_module else os.path.dirname(os.path.realpath(target))
    try:
        if is_module:
            return runpy.run_module(target, run_name=name, alter_sys=True)
        return runpy.run_path(target, run_name=name)
    except SyntaxError as error:
        raise CompileError(
            error.msg, Position(error.filename or target, error.lineno or 1, error.offset or 1)
        ) from None
    except Diagnostic as error:
        _locate(error, target)
        raise
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if all(frame.filename.startswith(_OWN_FILES) for frame in frames):
            raise CompileError(f"cannot run '{target}': {error}") from None
        raise ScriptFailed from error
