"""How many blocks a launch gets under each release, and when that draws a warning."""

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.runtime.npu import limits
from pypto_mlir.runtime.npu.streams import Stream
from support.kernels import kernel, line_of, switch
from support.releases import NEWEST, OLDER, pinned, portability_warnings

COUNT = "with pl.section_{}():\n    out[0] = pl.get_block_num()\n"
COUNTERS = {
    sections: kernel(
        "out: pl.Tensor[[1], pl.DT_INT64]", "".join(map(COUNT.format, sections.split()))
    )
    for sections in ("vector", "cube", "cube vector")
}
FAILED = "Kernel launch failed with error code"


def blocks_of(launch):
    launch(out := np.zeros(1, np.int64))
    return out[0]


def limited(cube, vector):
    limits.set_stream_limit(stream := Stream(), cube, vector)
    return stream


@pytest.mark.parametrize(
    ("sections", "budget", "allowed"),
    [
        ("vector", None, 64),
        ("cube", None, 32),
        ("cube vector", None, 32),
        ("vector", (3, 5), 5),
        ("cube", (3, 5), 3),
        ("cube vector", (3, 5), 2),
        ("cube vector", (3, 8), 3),
    ],
)
def test_the_block_count(sections, budget, allowed):
    """Each launch comes twice, and the pin changes in between, since the fast path must see it."""
    main = COUNTERS[sections]
    with limited(*budget) if budget else Stream():
        for release in (None, None, OLDER, OLDER, NEWEST, NEWEST, None):
            is_strict = release == NEWEST or (budget and not release)
            with pinned(release), portability_warnings() as found:
                assert blocks_of(main) == (allowed if is_strict else 1)
                assert [blocks_of(main[1]), blocks_of(main[allowed])] == [1, allowed]
                if is_strict:
                    with pytest.raises(RuntimeError, match=FAILED):
                        blocks_of(main[allowed + 1])
                else:
                    assert blocks_of(main[allowed + 1]) == allowed
            assert len(found) == (not budget and not release)


def test_an_excess_names_the_line_of_the_launch():
    main, out = COUNTERS["vector"], np.zeros(1, np.int64)
    with pinned(None), portability_warnings() as found:
        main[65](out)
        main[None, 100](out)
    assert list(map(line_of, found)) == ["main[65](out)", "main[None, 100](out)"]
    assert "the block count is 65, but 32 cube and 64 vector cores" in found[0].message
    assert found[0].message.endswith("[portability]")
    out[0] = 0
    with pinned(NEWEST), pytest.raises(KernelError, match=r"under release 2026\.12") as caught:
        main[65](out)
    assert (line_of(caught.value), out[0]) == ("main[65](out)", 0)


@pytest.mark.parametrize("release", [OLDER, NEWEST, None])
def test_a_budget_that_allows_no_block(release):
    with limited(4, 1), pinned(release), pytest.raises(KernelError, match="allow this kernel 0"):
        blocks_of(COUNTERS["cube vector"])


def test_compiled_ir_has_no_release_and_no_stream():
    compiled = pypto_mlir.compile(pypto_mlir.translate(COUNTERS["vector"]))
    with limited(2, 4), pinned(NEWEST):
        assert [blocks_of(compiled), blocks_of(compiled[100])] == [1, 64]


LOAD = "pl.load(t, x, [0, 0])\npl.system.bar_all()\n"
UPDATES = {
    "x[0, 3] += 1": "pl.setval updates 'x' in place",
    f"{LOAD}pl.store(x, t, [0, 0])": "pl.store updates 'x' in place",
    f"{LOAD}pl.store(x, t, [0, 7])": "pl.store updates 'x' in place",
    f"{LOAD}pl.store(y, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)": "updates 'y' atomically",
    "for i in pl.range(4):\n    x[1, i] += 1\n    y[1, i] += 1": "updates 'x' in place",
    "pl.atomic_max(y, 0, 1.0)": "pl.atomic_max updates 'y' atomically",
    "pl.atomic_store(y, 0, pl.atomic_load(y, 0) + 1)": "updates 'y' in place",
    # The look-alikes.
    "pl.atomic_store(y, 0, x[0, 0] + pl.atomic_load(x, 0))": None,
    f"{LOAD}pl.store(x, t, [0, 8])": None,
    f"{LOAD}pl.store(y, t, [0, 0])": None,
    "x[0, 3] = x[0, 2] + x[0, 4]": None,
    "x[0, 3] = 1\ny[0, 0] = x[0, 3]": None,
    "x[0, 3] = 1\nx[0, 3] = 2": None,
    "if x[0, 0] > 0:\n    x[0, 0] += 1": None,
}
PARAMETERS = "x: pl.Tensor[[2, 16], F32], y: pl.Tensor[[2, 16], F32], case: pl.DT_INT32"
TILE = "t = pl.make_tile(pl.TileType(shape=[1, 8], dtype=F32, target_memory=Space.Vec), addr=0)\n"
UPDATER = kernel(PARAMETERS, TILE + switch(UPDATES))


def warnings_of(launch, case=0, release=None, check=True, aliased=False):
    x = np.zeros((2, 16), np.float32)
    with pinned(release, check), portability_warnings() as found:
        launch(x, x if aliased else x.copy(), case)
    return found


@pytest.mark.parametrize(("case", "body"), list(enumerate(UPDATES)))
def test_a_plain_call_that_updates_a_tensor(case, body):
    found = warnings_of(UPDATER, case)
    assert len(found) == bool(UPDATES[body])
    for warning in found:
        assert UPDATES[body] in warning.message
        assert line_of(warning) in body
        assert str(warning).endswith("`k[1](args)` [portability]")
        assert warning.findings[0].kind == "portability"
    assert warnings_of(UPDATER[1], case) == []


def test_two_arguments_may_be_one_tensor():
    case = list(UPDATES).index(f"{LOAD}pl.store(y, t, [0, 0])")
    assert len(warnings_of(UPDATER, case, aliased=True)) == 1


def test_where_the_count_is_settled_an_update_draws_no_warning():
    main = kernel(PARAMETERS, "x[0, 3] += 1")
    assert [len(warnings_of(main)) for _ in range(2)] == [1, 1]
    assert warnings_of(main, check=False) == warnings_of(main, release=OLDER) == []
    with limited(1, 1):
        assert warnings_of(main) == warnings_of(main, release=NEWEST) == []


@pl.jit
def by_block(x: pl.Tensor[[2, 16], pl.DT_FP32], y: pl.Ptr[pl.DT_FP32], case: pl.DT_INT32):
    if pl.get_block_idx() == 0:
        x[0, 3] += 1


def test_a_kernel_that_asks_for_its_block_draws_no_warning():
    assert warnings_of(by_block) == []


@pytest.mark.parametrize("budget", [None, (2, 4)])
def test_blocks_that_only_repeat_a_store_do_not_race(budget):
    copy = f"{LOAD}pl.store(y, t, [0, 0])\ny[1, 0] = 7"
    main = kernel(PARAMETERS, TILE + switch([copy, "x[0, 3] += 1"]))
    x, y = np.ones((2, 16), np.float32), np.zeros((2, 16), np.float32)
    with limited(*budget) if budget else Stream(), pinned(None if budget else NEWEST, check=True):
        for _ in range(2):
            main(x, y, 0)
        assert (y[0].tolist(), y[1, 0]) == ([1] * 8 + [0] * 8, 7)
        main[2](x, y, 0)
        with pytest.raises(KernelError, match="core-race"):
            main(x, y, 1)


@pytest.mark.parametrize(
    "value", ["pl.get_block_idx()", "pl.atomic_add(x, 0, 1.0)", "pl.get_cycle() % 99991"]
)
def test_blocks_that_store_values_of_their_own_race(value):
    main, x = kernel(PARAMETERS, f"y[0, 0] = {value}"), np.zeros((2, 16), np.float32)
    with pinned(NEWEST, check=True), pytest.raises(KernelError, match="core-race"):
        main(x, x.copy(), 0)
