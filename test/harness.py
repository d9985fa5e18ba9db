"""Compiling kernels from text, and running one vector function on raw Vec memory."""

import gc
import itertools
import linecache
import os
import signal
import textwrap
import threading
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import strategies as st

import pypto_mlir.language as pl
from pypto_mlir.lowering.target import HOST, host_is_x86, missing_features
from reference.formats import numpy_dtype

# The specification's dtype lists, written out here so that the compiler's own tables are tested.
U8 = pl.DT_UINT8
INTEGERS = [pl.DataType[f"{u}INT{width}"] for width in (8, 16, 32, 64) for u in ("", "U")]
FLOATS = [pl.DT_FP16, pl.DT_BF16, pl.DT_FP32]
NUMBERS = [*INTEGERS, *FLOATS]
FLOAT8 = [pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP8E8M0, pl.DT_HF8]
ANY_DTYPE = [*NUMBERS, *FLOAT8, pl.DT_FP4E2M1, pl.DT_FP4E1M2, pl.DT_FP4, pl.DT_INT4, pl.DT_BOOL]

MASK = "mask = vf.ne(vf.load_align(m), 0, everything)\n"
"""Starts a body: makes the UINT8 tile `m`, one byte per bit, into `mask`."""


def show_mask(mask, tile, offset=0):
    """A line of a body that writes a mask's 256 bits to a UINT8 tile, one byte each."""
    raw = f"vf.or_({mask}, vf.create_mask(pl.MaskPattern.ALLF, pl.DT_UINT8), everything)"
    return f"vf.store_align({tile}, vf.full(1, {raw}, dtype=pl.DT_UINT8), everything, {offset})\n"


_file_numbers = itertools.count()


def load(source, **names):
    """Runs `source` as if it were a file that had imported `pl`, and gives its globals."""
    source = textwrap.dedent(source).lstrip("\n")
    file = f"kernel_{next(_file_numbers)}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    namespace = {"pl": pl, **names}
    exec(compile(source, file, "exec"), namespace)
    return SimpleNamespace(**namespace)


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


class VectorProgram:
    """A vector function with the given body, and a kernel that calls it.

    Its parameters are one tile of `tile_bytes` for each entry of `tiles`, side by side from
    address 0, then the run-time scalars `n` (INT64) and `f` (FP32). `everything` is an all-true
    b8 mask, which also suits data of any other width.
    """

    def __init__(self, body, tiles, tile_bytes=256, **names):
        self.tiles, self.tile_bytes = tiles, tile_bytes
        size = len(tiles) * tile_bytes
        makers = ", ".join(
            f"pl.make_tile(pl.TileType([1, {tile_bytes // dtype.size}], {dtype!r}), "
            f"addr={slot * tile_bytes})"
            for slot, dtype in enumerate(tiles.values())
        )
        self.source = (
            f"@pl.vector_function\ndef body({', '.join(tiles)}, n, f):\n"
            "    everything = vf.create_mask(dtype=pl.DT_UINT8)\n"
            f"{textwrap.indent(textwrap.dedent(body).strip(), '    ')}\n"
            "@pl.jit\n"
            f"def kernel(memory: pl.Tensor[[1, {size}], pl.DT_UINT8], n: pl.DT_INT64, "
            "f: pl.DT_FP32):\n"
            f"    raw = pl.make_tile(pl.TileType([1, {size}], pl.DT_UINT8), addr=0)\n"
            "    pl.load(raw, memory, [0, 0])\n"
            f"    body({makers}, n, f)\n"
            "    pl.store(memory, raw, [0, 0])\n"
        )
        self.kernel = load(self.source, **names).kernel

    def __call__(self, n=0, f=0.0, launch=None, **contents):
        """Gives every tile after the run. Those not in `contents` start as zeros.

        `launch` replaces the ordinary launch; see `compiled_with`.
        """
        memory = np.zeros((len(self.tiles), self.tile_bytes), np.uint8)
        for row, name in zip(memory, self.tiles, strict=True):
            data = np.ascontiguousarray(contents.pop(name, row)).view(np.uint8).ravel()
            row[: data.size] = data
        assert not contents, f"no such tiles: {list(contents)}"
        (launch or self.kernel)(memory.reshape(1, -1), n, f)
        rows = zip(self.tiles.items(), memory, strict=True)
        return SimpleNamespace(
            **{name: row.view(numpy_dtype(dtype)) for (name, dtype), row in rows}
        )


@cache
def program(body, tile_bytes=256, **tiles):
    """A `VectorProgram` that is compiled once for all of a property test's examples."""
    return VectorProgram(body, tiles, tile_bytes)


AVX512, GFNI = "x86-64-v4", "icelake-server"
"""CPUs with vector paths of their own. The second also compresses bytes."""
needs_x86 = pytest.mark.skipif(not host_is_x86(), reason="names an x86 CPU")


def skip_unless_x86(cpu):
    if cpu != HOST and not host_is_x86():
        pytest.skip("names an x86 CPU")


def skip_unless_runnable(cpu):
    if cpu != HOST and (missing := missing_features(cpu)):
        pytest.skip(f"compiled for {cpu} but not run: this CPU lacks {', '.join(sorted(missing))}")


def compiled_with(kernel, **options):
    """A function that launches `kernel` as compiled by `host-pipeline` with these options.

    Naming an x86 `cpu` skips the test on other machines. Code for one whose features this host
    lacks is still compiled to machine code, and launching it skips the test.
    """
    from pypto_mlir.lowering.pipeline import HostPipelinePass
    from pypto_mlir.runtime.launch.executable import Executable

    skip_unless_x86(cpu := options.get("cpu", HOST))
    module, op, _ = kernel.definition.translate()
    executable = Executable(module, op, HostPipelinePass(**options))

    def launch(*arguments):
        skip_unless_runnable(cpu)
        executable.launch(arguments)

    return launch


def random_lanes(rng, dtype, count=None):
    """Random bits, with zeros, extremes, small numbers and repeats mixed in."""
    count = count or 256 // dtype.size
    unsigned = np.dtype(f"u{dtype.size}")
    bits = rng.integers(0, 256, count * dtype.size, np.uint8).view(unsigned)
    top = 1 << 8 * dtype.size - 1
    edges = np.array([0, 1, top - 1, top, top + 1, 2 * top - 1], unsigned)
    plain = rng.integers(-9, 70, count) / (4 if dtype.is_float() else 1)
    with np.errstate(all="ignore"):
        if dtype.is_float() and dtype.size > 1:
            plain[::13] = rng.choice([np.inf, -np.inf, np.nan], plain[::13].size)
        plain = plain if dtype.is_float() else plain.astype(np.int64)
        plain = plain.astype(numpy_dtype(dtype)).view(unsigned)
    choices = [bits, bits, plain, rng.choice(edges, count)]
    return np.choose(rng.integers(0, 4, count), choices).view(numpy_dtype(dtype))


def random_mask(rng):
    """256 bits as booleans: now and then all set or all clear."""
    return rng.random(256) < rng.choice([0, 0.2, 0.5, 0.8, 0.8, 1])


generators = st.integers(0, 2**32).map(np.random.default_rng)
"""Seeded generators. Registers have too many lanes for hypothesis to draw them one by one."""


def assert_same_bits(actual, expected):
    unsigned = f"u{expected.dtype.itemsize}"
    np.testing.assert_array_equal(actual.view(unsigned), expected.view(unsigned))


def assert_same_values(actual, expected):
    """The same bits, except that any NaN stands for any other."""
    assert actual.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        both_nan = (actual != actual) & (expected != expected)
    assert_same_bits(actual[~both_nan], expected[~both_nan])
