"""The calls and keywords that only tune or profile the device, and the core's clock."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    NotSupported,
    OutOfRange,
)
from support.kernels import kernel, line_of, suite

PIPES = pl.PipeType.__members__
HINTS = {"Load": pl.TLoadL2Hint, "Store": pl.TStoreL2Hint}


@pytest.mark.parametrize("check", ["0", "1"])
def test_advice_changes_no_result(monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    run = kernel(
        "x: T[[2, 8], F32], y: T[[2, 8], F32], n: I64",
        """
        a, b = tile([1, 8], F32), tile([1, 8], F32, addr=32)
        pl.system.wait_pre_task_end()
        pl.system.icache_preload(n)
        pl.load(a, x, [0, 0], l2_cache_mode=Load.NotAllocDrop)
        pl.load(b, x, [0, 0], l2_cache_mode=Load.NormalFirstVictim)
        pl.system.bar_mte2()
        pl.load_tile(b, x, [1, 0], l2_cache_mode=Load.NormalPersistent)
        pl.mark_stamp(MTE2, 4095)
        pl.system.nop(2**31 - 1)
        pl.system.dsb(scope=pl.MemDsb.UB)
        pl.system.bar_all()
        pl.store(y, a, [0, 0], l2_cache_mode=Store.NotAllocClean)
        pl.store_tile(y, b, [1, 0], l2_cache_mode=None)
        pl.system.set_next_task_start(force=False)
        """,
        **PIPES | HINTS,
    )
    x, y = np.arange(16, dtype=np.float32).reshape(2, 8), np.zeros((2, 8), np.float32)
    run(x, y, 7)
    assert_array_equal(y, x)
    for length in (8, -1):
        with pytest.raises(KernelError, match=rf"prefetch_len {length} is out of range \[0, 7\]"):
            run(x, y, length)


def translate(*bodies):
    prelude = "def stamp(): pl.mark_stamp(S, 9)"
    main = kernel("x: T[[16, 16], F16], n: I64", "\n".join(bodies), prelude, **PIPES | HINTS)
    return main.definition.translate().module


def on(core, body):
    return suite(f"with pl.section_{core}()", body)


MAT = "tile([16, 16], F16, Space.Mat)"


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("pl.system.nop(-1)", OutOfRange, r"in \[0, 2147483647\]"),
        ("pl.system.nop(2**31)", OutOfRange, r"in \[0, 2147483647\]"),
        ("pl.system.nop(n)", InvalidType, "constant integer"),
        ("pl.system.nop(True)", InvalidType, "constant integer"),
        ("pl.system.icache_preload(8)", OutOfRange, r"vector core it must be in \[0, 7\]"),
        (on("cube", "pl.system.icache_preload(16)"), OutOfRange, r"in \[0, 15\]"),
        ("pl.system.icache_preload(1.0)", InvalidType, "integer scalar"),
        ("pl.system.dsb(scope=0)", InvalidType, "pl.MemDsb"),
        ("pl.system.dsb(pl.MemDsb.DDR)", InvalidArgument, "too many"),
        ("pl.system.wait_pre_task_end(force=1)", InvalidType, "constant bool"),
        ("pl.system.set_next_task_start(force=n > 0)", InvalidType, "constant bool"),
        ("pl.mark_stamp(V, 4096)", OutOfRange, r"in \[0, 4095\]"),
        ("pl.mark_stamp(V, True)", InvalidType, "constant integer"),
        ("pl.mark_stamp(V, n)", InvalidType, "constant integer"),
        ("pl.mark_stamp(ALL, 1)", InvalidArgument, "not ALL"),
        (on("vector", "pl.mark_stamp(M, 1)"), InvalidOperation, "a vector core lacks"),
        (on("cube", "pl.mark_stamp(V, 1)"), InvalidOperation, "a cube core lacks"),
        ("stamp()\npl.mark_stamp(V, 9)", InvalidArgument, r"already used at kernel_\d+.py:1"),
        (f"pl.load({MAT}, x, l2_cache_mode=Store.NormalLastVictim)", InvalidType, "TLoadL2Hint"),
        ("pl.store(x, tile([1, 16], F16), l2_cache_mode=Load.NotAllocKeep)", InvalidType, "TStore"),
        *(
            (on("cube", f"pl.load({MAT}, x, l2_cache_mode=Load.{name})"), InvalidArgument, name)
            for name in ("NotAllocClean", "NotAllocDrop")
        ),
    ],
)
def test_refusals(body, error, message):
    with pytest.raises(error, match=message) as caught:
        translate(body)
    assert line_of(caught.value) == body.strip().splitlines()[-1].strip()


def test_limits_and_ids_belong_to_a_kind_of_core():
    cube = on("cube", f"pl.load({MAT}, x, l2_cache_mode=Load.NotAllocKeep)\npl.mark_stamp(MTE3, 1)")
    assert "pl.icache_preload" in str(translate("pl.system.icache_preload(15)", cube))
    common = "stamp()\nstamp()\npl.mark_stamp(V, 2)\npl.mark_stamp(M, 2)"
    assert str(translate(common, cube, on("vector", "pl.mark_stamp(S, 1)"))).count("id(") == 8


@pytest.mark.parametrize(
    "call",
    [
        "pl.system.nop(1)",
        "pl.system.icache_preload(1)",
        "pl.system.dsb()",
        "pl.system.wait_pre_task_end()",
        "pl.system.set_next_task_start()",
        "pl.mark_stamp(pl.PipeType.V, 1)",
        "pl.get_cycle()",
    ],
)
def test_a_vector_function_takes_none_of_them(call):
    main = kernel("n: I64", "inner()", f"@pl.vector_function\ndef inner(): {call}")
    with pytest.raises(NotSupported, match=r"inside @pl\.vector_function"):
        main.definition.translate()


def test_the_clock_counts_nanoseconds_and_grows_at_every_read():
    run = kernel(
        "y: T[[100], I64]",
        """
        for k in pl.range(99):
            y[k] = pl.get_cycle()
        while pl.get_cycle() < y[0] + 1000000:
            pass
        y[99] = pl.get_cycle()
        """,
    )
    run(y := np.zeros(100, np.int64))
    start = time.monotonic_ns()
    run(y)
    assert (np.diff(y) > 0).all()
    assert 1_000_000 < y[-1] - y[0] < time.monotonic_ns() - start
