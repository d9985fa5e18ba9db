"""`auto_mutex`, and the ids that `mutex_ids="auto"` chooses."""

import textwrap

import numpy as np
import pytest
from xdsl.context import Context

from pypto_mlir import CompileError
from pypto_mlir.dialects import pl as dialect
from pypto_mlir.dialects.verification import verify_module
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.passes.pl.mutex import AutoMutexPass
from support.kernels import line_of, load

COPY = """
ring = group(0, "auto", 2)
plain = pl.make_tile(KIND, addr=512)
for i in pl.range(2):
    tile = ring.next() if i else plain
    pl.load(tile, x, [i, 0])
    pl.store(x, tile, [i + 2, 0])
plain[0, 0] = 1
"""


def kernel_with(body, options=""):
    return load(
        "KIND = pl.TileType([1, 8], pl.DT_INT32)\n"
        "def group(addrs, ids, depth=None, kind=KIND):\n"
        "    return pl.make_tile_group(type=kind, addrs=addrs, mutex_ids=ids, depth=depth)\n"
        f"@pl.jit({options})\ndef kernel(x: pl.Tensor[[4, 8], pl.DT_INT32]):\n"
        + textwrap.indent(body, "    ")
    ).kernel


def ids_in(body):
    module = kernel_with(body).definition.translate().module
    verify_module(module)
    assert "wants_ids" not in str(module)
    groups = (op for op in module.walk() if isinstance(op, dialect.MakeTileGroupOp))
    return [[id_.data for slot in op.mutex_ids or () for id_ in slot] for op in groups]


def test_locks_surround_only_ops_that_may_hold_a_slot():
    module = kernel_with(COPY).definition.translate().module
    AutoMutexPass().apply(Context(), module)
    verify_module(module)
    locks = [op for op in module.walk() if isinstance(op, dialect.LockTilesOp)]
    assert [(op.pipe.data.name, op.next_op.name, op.next_op.next_op.name) for op in locks] == [
        ("MTE2", "pl.load", "pl.unlock_tiles"),
        ("MTE3", "pl.store", "pl.unlock_tiles"),
    ]


def test_ids_follow_slices_and_reinterpretations():
    body = (
        "ring = pl.reinterpret(group(0, [0, 1]), shape=[1, 8])\n"
        "pl.load(pl.reinterpret(ring.next(), shape=[1, 8])[:, :4], x, [0, 0])\n"
        "pl.load(pl.make_tile(KIND, addr=64)[:, :4], x, [0, 0])\n"
    )
    module = kernel_with(body).definition.translate().module
    AutoMutexPass().apply(Context(), module)
    loads = [op for op in module.walk() if isinstance(op, dialect.LoadOp)]
    assert [isinstance(op.prev_op, dialect.LockTilesOp) for op in loads] == [True, False]


def test_locks_cost_nothing():
    lowered = []
    for options in ("", "auto_mutex=False"):
        kernel = kernel_with(COPY.replace('"auto"', "[0, 1]"), options)
        module, op, _ = kernel.definition.translate()
        assert bool(op.auto_mutex) == (not options)
        HostPipelinePass().apply(Context(), module)
        lowered.append([inner.name for inner in module.walk()])
    assert lowered[0] == lowered[1]


def test_a_kernel_with_automatic_ids_runs():
    x = np.repeat(np.int32([[5], [6], [0], [0]]), 8, axis=1)
    kernel_with(COPY)(x)
    assert x[:, 7].tolist() == [5, 6, 5, 6]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("group(0, 'auto', 2); group(64, [0, 2])", [[1, 3], [0, 2]]),
        ("group(0, 'auto', 2); group(32, [7])", [[0, 7], [7]]),
        ("group([0, 32, 0], 'auto', 3); group(32, 'auto', 2)", [[0, 1, 0], [1, 2]]),
        ("group(0, 'auto', 1); group(0, None, 1); pl.make_tile(KIND, addr=0)", [[0], []]),
        ("group(0, 'auto', 34)", [[*range(32), 0, 1]]),
        (
            "group(0, 'auto', 1); group(0, [0], 1, pl.TileType([16, 16], pl.DT_FP16, "
            "pl.MemorySpace.Mat))",
            [[1], [0]],
        ),
    ],
)
def test_automatic_ids(body, expected):
    assert ids_in(body) == expected


PAIR, WIDE = (f"pl.TileType([{rows}, 8], pl.DT_INT32)" for rows in (2, 4))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"group(0, 'auto', 1, {PAIR}); group(0, 'auto', 2)", [[0, 1], [0, 1]]),
        (f"group(0, 'auto', 1, {WIDE}); group(0, [5]); group(64, 'auto', 1)", [[0, 5], [5], [0]]),
        (f"group(0, [[3, 4]], 1, {WIDE}); group(0, 'auto', 3)", [[3, 4], [3, 4, 3]]),
        (f"group(0, 'auto', 1, {WIDE}); pl.make_tile(KIND, addr=64)", [[0]]),
        (f"pl.make_tile({WIDE}, addr=0); group(0, 'auto', 2)", [[0, 1]]),
        (
            f"group(0, 'auto', 1, {WIDE}); group(0, 'auto', 2, {PAIR}); group(0, 'auto', 2)",
            [[0, 1, 2], [1, 2, 0], [1, 2]],
        ),
    ],
)
def test_a_tile_has_the_ids_of_all_inside_it(body, expected):
    assert ids_in(body) == expected


def test_one_load_is_ordered_against_work_on_either_half():
    body = (
        f"whole, halves = group(0, 'auto', 1, {PAIR}).next(), group(0, 'auto', 2)\n"
        "pl.load(whole, x, [0, 0])\n"
        "for i in pl.range(2):\n"
        "    half = halves.next()\n"
        "    pl.add(half, half, i + 1)\n"
        "pl.store(x, whole, [2, 0])\n"
    )
    kernel_with(body, "sanitizer=True")(x := np.ones((4, 8), np.int32))
    assert x[:, 0].tolist() == [1, 1, 2, 3]


@pytest.mark.parametrize(
    ("body", "options", "message"),
    [
        ("group(0, 'auto')", "", "needs a depth"),
        ("group(0, 'any', 1)", "", "a list of ids or 'auto', not 'any'"),
        ("group(0, 'auto', 1)", "auto_mutex=False", r"needs @pl.jit\(auto_mutex=True\)"),
        ("group(0, 'auto', 1); group(0, [[1, 2]])", "", r"several, \[1, 2\]"),
        ("group(0, [1]); group(0, 'auto', 1); group(0, [2])", "", r"several, \[1, 2\]"),
        (f"group(0, [0], 1, {WIDE}); group(96, 'auto', 1, {PAIR})", "", "overlaps"),
        (f"group(0, 'auto', 1, {WIDE}); pl.make_tile({PAIR}, addr=96)", "", "overlaps"),
        (f"group(0, [0], 1, {WIDE}); group(0, [1]); group(0, 'auto', 1)", "", r"has only \[0\]"),
        ("group(0, [[0, 1], 2])", "", "the same number of mutex ids"),
        (f"group([0, 64], 'auto', 2, {WIDE})", "", r"\[0x40, 0xc0\) partially overlaps"),
    ],
)
def test_refusals(body, options, message):
    with pytest.raises(CompileError, match=message) as caught:
        kernel_with(body, options).definition.translate()
    assert "make_tile_group" in line_of(caught.value)
