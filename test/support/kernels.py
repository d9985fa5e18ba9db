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

_NAMES = {
    "T": pl.Tensor,
    "P": pl.Ptr,
    "N": pl.DYNAMIC,
    "I64": pl.DT_INT64,
    "I32": pl.DT_INT32,
    "U8": pl.DT_UINT8,
    "F16": pl.DT_FP16,
    "F32": pl.DT_FP32,
    "F4": pl.DT_FP4E2M1,
}
_file_numbers = itertools.count()


def load(source, **names):
    """Runs `source` as if it were a file that had imported `pl`, and gives its globals."""
    source = textwrap.dedent(source).lstrip("\n")
    file = f"kernel_{next(_file_numbers)}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"pl": pl, **names}
    exec(compile(source, file, "exec"), namespace)
    return SimpleNamespace(**namespace)


def kernel(parameters, body, prelude="", **names):
    """`tile(shape, dtype, addr, layout, compact, valid)` makes a Vec tile in the body."""
    source = (
        "def tile(shape, dtype, addr=0, layout=None, compact=0, valid=(-1, -1)):\n"
        "    kind = pl.TileType(shape, dtype, layout=layout, compact=compact, valid_shape=valid)\n"
        "    return pl.make_tile(kind, addr=addr)\n"
        f"{textwrap.dedent(prelude)}\n@pl.jit\ndef main({parameters}):\n"
        f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
    )
    return load(source, **_NAMES | names).main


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
