"""Compiling kernels from text."""

import gc
import itertools
import linecache
import os
import signal
import textwrap
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

import pypto_mlir.language as pl

_file_numbers = itertools.count()


def load(source, **names):
    """Runs `source` as if it were a file that had imported `pl`, and gives its globals."""
    source = textwrap.dedent(source).lstrip("\n")
    file = f"kernel_{next(_file_numbers)}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"pl": pl, **names}
    exec(compile(source, file, "exec"), namespace)
    return SimpleNamespace(**namespace)


def tile(
    shape, dtype, space=None, layout=None, *, addr=0, compact=0, valid_shape=(-1, -1), valid=None
):
    """Makes a tile in a kernel. `valid_shape` is part of its type; `valid` is set afterwards."""
    type_ = pl.TileType(
        shape, dtype, space, valid_shape=valid_shape, layout=layout, compact=compact
    )
    if valid is None:
        # Not assigned here, so that findings use the caller's name for the tile.
        return pl.make_tile(type_, addr=addr)
    result = pl.make_tile(type_, addr=addr)
    pl.set_validshape(result, valid)
    return result


NAMES = {
    "tile": tile,
    "Space": pl.MemorySpace,
    "T": pl.Tensor,
    "P": pl.Ptr,
    "N": pl.DYNAMIC,
    "I64": pl.DT_INT64,
    "I32": pl.DT_INT32,
    "U32": pl.DT_UINT32,
    "U8": pl.DT_UINT8,
    "F16": pl.DT_FP16,
    "F32": pl.DT_FP32,
    "F4": pl.DT_FP4E2M1,
}
"""The short names that the text of a `kernel` may use."""


def block(*pieces):
    """The statements of all the pieces of text, each of which may have any indentation."""
    return "\n".join(textwrap.dedent(piece).strip() for piece in pieces if piece)


def suite(header, *pieces):
    """The text of a compound statement whose body is the `block` of `pieces`."""
    return f"{header}:\n{textwrap.indent(block(*pieces), '    ')}\n"


def switch(bodies, first=0):
    """Text that runs the body whose number is `case`, so that all share a compilation."""
    return "".join(suite(f"if case == {k}", body) for k, body in enumerate(bodies, first))


def kernel(parameters, body, prelude="", decorator="pl.jit", **names):
    """A kernel that sees `NAMES`, `names` and the definitions in `prelude`."""
    source = suite(f"@{decorator}\ndef main({parameters})", body)
    return load(f"{textwrap.dedent(prelude)}\n{source}", **NAMES | names).main


def line_of(error):
    """The source line that a diagnostic points at."""
    return linecache.getline(error.position.file, error.position.line).strip()


@contextmanager
def ended_by_ctrl_c(after):
    # A job in the background starts with the signal ignored, and an exception that arrives in
    # hypothesis's callback to the collector is lost. Either would leave the kernel running.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.disable()
    try:
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT)).start()
            yield
    finally:
        gc.enable()
        signal.signal(signal.SIGINT, handler)
