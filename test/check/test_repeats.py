"""With no switch set: many clean launches, and then one that is not."""

import warnings

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import KernelError, KernelWarning
from support.checked_cases import findings_of
from support.kernels import block, kernel, suite

LAUNCHES = 200
PRELUDE = """
def slot(number, dtype=F32, columns=64):
    row = pl.TileType(shape=[1, columns], dtype=dtype, target_memory=Space.Vec)
    group = pl.make_tile_group(type=row, addrs=1024 * number, mutex_ids=[number])
    return group.current()
"""
PARAMETERS = (
    "x: pl.Tensor[[N, 64], F32], y: pl.Tensor[[N, 64], F32], k: pl.Tensor[[1, 64], I32], "
    "n: pl.DT_INT64, f: pl.DT_FP32"
)
START = """
    a, b, c, me = slot(0), slot(1), slot(2, I32), pl.get_block_idx()
    pl.load(a, x, [0, 0])
    pl.load(c, k, [0, 0])
"""


@pytest.fixture(autouse=True)
def by_default(monkeypatch):
    monkeypatch.delenv("PYPTO_CHECK")


def program(body, function=""):
    """A kernel that has loaded a row of `x` into `a` and `k` into `c`."""
    prelude = PRELUDE
    if function:
        loads = "ints = vf.load_align(c, 0)\nfloats = vf.load_align(a, 0)"
        prelude += suite("@pl.vector_function\ndef work(a, b, c)", loads, function)
    return kernel(PARAMETERS, suite("with pl.section_vector()", START, body), prelude + "\n")


class Launch:
    """Arguments that give no finding. Each launch has other data in `x`."""

    def __init__(self, main, blocks=1, k=1):
        self.main, self.blocks, self.n, self.f = main, blocks, 0, 1.0
        self.x, self.y = np.zeros((2, 4, 64), np.float32)
        self.k = np.full((1, 64), k, np.int32)
        self.varies = True

    def __call__(self):
        return findings_of(self.main[self.blocks], self.x, self.y, self.k, self.n, self.f)

    def repeat(self):
        for turn in range(LAUNCHES):
            if self.varies:
                self.x[:] = turn
            assert not self()


def trusted(entries):
    return entries[-1] != entries[0]


def set_k(value):
    return lambda launch: launch.k.__setitem__((0, 0), value)


def overlap(launch):
    both = np.zeros((5, 64), np.float32)
    launch.x, launch.y = both[1:], both[:4]


STEERED = {
    "a scalar": ("pl.store(y, a, [n, 0])", "", lambda launch: setattr(launch, "n", 4), "bounds"),
    "a float": (
        "pl.store(y, a if f > 0.0 else b, [0, 0])",
        "",
        lambda launch: setattr(launch, "f", -1.0),
        "undefined",
    ),
    "a shape": (
        "pl.store(y, a, [3, 0])",
        "",
        lambda launch: setattr(launch, "y", launch.y[:3]),
        "bounds",
    ),
    "the block count": (
        "y[0, me] = 1.0",
        "",
        lambda launch: setattr(launch, "blocks", 2),
        "core-race",
    ),
    "overlap": ("y[1, 0] = 1.0", "", overlap, "race"),
    "an element as an offset": ("pl.store(y, a, [k[0, 0], 0])", "", set_k(4), "bounds"),
    "an element of a tile in a branch": (
        "pl.store(y, a if c[0, 0] < 2 else b, [0, 0])",
        "",
        set_k(2),
        "undefined",
    ),
    "a struct, an array and a loop": (
        """
        held = pl.struct("Held", row=0)
        items = pl.array(2, dtype=pl.DT_INT64)
        held.row = k[0, 0]
        items[1], total = held.row, 0
        for _ in pl.range(2):
            total = total + items[1]
        pl.store(y, a, [total, 0])
        """,
        "",
        set_k(2),
        "bounds",
    ),
    "an alias of the tile": (
        """
        pl.add(slot(3, I32), c, c)
        wider = pl.make_tile_group(type=pl.TileType([2, 256], I32), addrs=2048, mutex_ids=[3])[0]
        pl.store(y, a, [wider[1, 0], 0])
        """,
        "",
        set_k(2),
        "bounds",
    ),
    "a workspace": (
        """
        pl.cast(b, c)
        pl.store(y, b, [0, 0])
        pl.system.bar_all()
        pl.store(y, a if y[0, 0] < 2.0 else slot(4), [1, 0])
        """,
        "",
        set_k(2),
        "undefined",
    ),
    "the indices of a tile op": ("pl.scatter(b, a, c)", "", set_k(64), "bounds"),
    "the indices of a scatter": (
        "work(a, b, c)",
        "vf.scatter(b, floats, vf.bit_cast(ints, dtype=U32), vf.create_mask(dtype=F32))",
        set_k(64),
        "bounds",
    ),
    "the mask of a store": (
        "work(a, b, c)\npl.store(y, b, [0, 0])",
        """
        chosen = vf.gt(ints, 0, vf.create_mask(dtype=I32))
        vf.store_align(b, floats, chosen)
        """,
        set_k(0),
        "undefined",
    ),
    "a choice of garbage": (
        "work(a, b, c)\npl.store(y, b, [0, 0])",
        """
        chosen = vf.gt(ints, 0, vf.create_mask(dtype=I32))
        garbage = vf.load_align(b, 0)
        picked = vf.select(floats, garbage, chosen)
        vf.store_align(b, picked, vf.create_mask(dtype=F32))
        """,
        set_k(0),
        "undefined",
    ),
    "the mask of a move into a new name": (
        "work(a, b, c)\npl.store(y, b, [0, 0])",
        """
        moved = vf.move(floats, vf.gt(ints, 0, vf.create_mask(dtype=I32)))
        vf.store_align(b, moved, vf.create_mask(dtype=F32))
        """,
        set_k(0),
        "undefined",
    ),
    "a shift count": (
        "work(a, b, c)",
        """
        shifted = vf.shift_left(ints, ints, vf.create_mask(dtype=I32))
        vf.store_align(c, shifted, vf.create_mask(dtype=I32))
        """,
        set_k(-1),
        "integer-trap",
    ),
    "an assertion": ("pl.pto_assert(k[0, 0] > 0)", "", set_k(0), "assert"),
    "the bins of a histogram": (
        "work(a, b, c)",
        """
        bins = vf.full(0, dtype=pl.DT_UINT16)
        for _ in pl.range(300):
            data = vf.load_align(c, 0, dtype=U8)
            bins = vf.histograms(data, vf.create_mask(dtype=U8), hist_type=pl.HistType.FREQUENCY)
        vf.store_align(b, vf.bit_cast(bins, dtype=F32), vf.create_mask(dtype=F32))
        """,
        lambda launch: launch.k.fill(0),
        "integer-trap",
    ),
    "the sign of a quotient": ("y[0, 0] = k[0, 0] // 2", "", set_k(-1), "portability"),
}


@pytest.mark.parametrize("case", STEERED)
def test_a_repeat_that_differs_is_found_out(case, entries):
    body, function, spoil, kind = STEERED[case]
    launch = Launch(program(body, function))
    launch.varies = case != "a workspace"  # There `x` may steer.
    if "scatter" in case:
        launch.k[0] = range(64)
    launch.repeat()
    assert trusted(entries)
    spoil(launch)
    for _ in range(3):
        assert kind in {finding.kind for finding in launch()}


@pytest.mark.parametrize("spoil", ["data", "scalar"])
def test_equal_values_are_trusted_only_for_the_same_data(spoil, entries):
    body = "pl.load(b, x, [me, 0])\npl.add(b, b, f * me)\npl.store(y, b, [0, 0])"
    launch = Launch(program(body), blocks=2)
    launch.varies, launch.f = False, 0.0
    launch.repeat()
    assert trusted(entries)
    if spoil == "data":
        launch.x[1, 63] = 1
    else:
        launch.f = 1.0
    assert [finding.kind for finding in launch()] == ["core-race"]


def test_vector_cores_that_do_just_the_same_are_trusted_on_any_data(entries):
    body = suite("with pl.section_vector()", "pl.load(a, x, [0, 0])\npl.store(y, a, [0, 0])")
    cube = suite("with pl.section_cube()", "pass")
    Launch(kernel(PARAMETERS, block("a = slot(0)", cube, body), PRELUDE)).repeat()
    assert trusted(entries)


def test_a_scalar_that_steers_through_an_alias(entries):
    body = "out[0, 0] = n\npl.store(y, a, [k[0, 0], 0])"
    main = kernel(
        f"out: T[[1, 64], I32], {PARAMETERS}",
        suite("with pl.section_vector()", START, "pl.system.bar_all()", body),
        PRELUDE,
    )
    launch = Launch(main)
    arguments = launch.k, launch.x, launch.y, launch.k
    assert not any(findings_of(main[1], *arguments, 1, 0.0) for _ in range(LAUNCHES))
    assert trusted(entries)
    assert [finding.severity for finding in findings_of(main[1], *arguments, 4, 0.0)] == ["error"]


def test_a_select_by_a_compare_is_trusted_on_any_data(entries):
    function = """
        every = vf.create_mask(dtype=F32)
        lanes = vf.update_mask(60, dtype=F32)
        is_positive = vf.gt(floats, 0.0, lanes)
        leaky = vf.select(floats, vf.muls(floats, 0.1, lanes), is_positive)
        vf.store_align(b, vf.select(vf.load_align(a, 0), leaky, is_positive), every)
    """
    Launch(program("work(a, b, c)\npl.store(y, b, [0, 0])", function)).repeat()
    assert trusted(entries)


def test_a_factor_that_hides_garbage_is_trusted_only_for_the_same_data(entries):
    function = """
        every = vf.create_mask(dtype=I32)
        hidden = vf.mul(vf.load_align(b, 0, dtype=I32), ints, every)
        vf.store_align(b, vf.bit_cast(hidden, dtype=F32), every)
    """
    launch = Launch(program("work(a, b, c)\npl.store(y, b, [0, 0])", function), k=0)
    launch.varies = False
    launch.repeat()
    assert trusted(entries)
    launch.k[0, 5] = 1
    assert [finding.kind for finding in launch()] == ["undefined"]


def test_logic_beside_the_garbage_of_a_tail_is_trusted_on_any_data(entries):
    function = """
        tail = vf.update_mask(56, dtype=I32)
        x = vf.load_align(b, 0, dtype=I32)
        low = vf.and_(x, vf.full(255, dtype=I32), tail)
        vf.store_align(b, vf.bit_cast(vf.or_(low, ints, tail), dtype=F32), tail)
    """
    body = "pl.set_validshape(b, [1, 56])\npl.load(b, x, [0, 0])\nwork(a, b, c)"
    Launch(program(f"{body}\npl.store(y, b, [0, 0])", function)).repeat()
    assert trusted(entries)


def test_only_the_slot_that_holds_shift_counts_steers(entries):
    body = """
        ints = pl.TileType(shape=[1, 64], dtype=I32, target_memory=Space.Vec)
        group = pl.make_tile_group(type=ints, addrs=4096, mutex_ids=[4, 5])
        pl.move(group[0], c)
        pl.cast(group[1], a)
        pl.shr(group[1], group[1], group[0])
    """
    launch = Launch(program(body))
    launch.repeat()
    assert trusted(entries)
    launch.k[0, 0] = -1
    assert [finding.kind for finding in launch()] == ["integer-trap"]


def test_a_large_tensor_that_steers(entries):
    launch = Launch(program("pl.store(y, a if x[63, 63] < 1.0 else b, [0, 0])"))
    launch.x, launch.varies = np.zeros((64, 64), np.float32), False
    launch.repeat()
    assert trusted(entries)
    launch.x[63, 63] = 1
    assert [finding.kind for finding in launch()] == ["undefined"]


def test_data_scalars_and_addresses_that_steer_nothing_may_change(entries):
    launch = Launch(program("pl.mul(b, a, f)\npl.store(y, b, [me, 0])"), blocks=4)
    launch.repeat()
    launch.x, launch.y, launch.f = launch.x + 1, launch.y.copy(), 3.0
    assert not launch()
    assert trusted(entries)
    assert (launch.y == 3 * LAUNCHES).all()


@pytest.mark.parametrize(
    "body",
    [
        "pl.store(y, b, [0, 0])",
        "pl.system.bar_all()\npl.store(y, a, [pl.atomic_add(k, 63, 0), 0])",
    ],
)
def test_launches_that_are_never_trusted(body, entries):
    launch = Launch(program(body))
    verdicts = {bool(launch()) for _ in range(LAUNCHES)}
    assert verdicts == {"atomic" not in body}
    assert len(set(entries)) == 1


@pytest.mark.parametrize("setting", ["1", "strict"])
def test_every_launch_is_checked_when_asked(setting, entries, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", setting)
    Launch(program("pl.store(y, a, [0, 0])")).repeat()
    assert len(set(entries)) == 1


RACY = "bare = tile([1, 64], F32, addr=8192)\npl.neg(bare, a)\npl.store(y, bare, [0, 0])"


def test_the_default_is_checked_and_0_is_not(monkeypatch):
    launch = Launch(program(RACY))
    assert [finding.kind for finding in launch()] == ["race"]
    compiled = pypto_mlir.compile(pypto_mlir.translate(launch.main))
    assert not compiled(launch.x, launch.y, launch.k, 0, 0.0).warnings
    monkeypatch.setenv("PYPTO_CHECK", "0")
    assert not launch()


def test_strict_makes_each_warning_an_error(monkeypatch):
    launch = Launch(program("pl.store(y, b, [0, 0])"))
    assert [finding.severity for finding in launch()] == ["warning"]
    monkeypatch.setenv("PYPTO_CHECK", "strict")
    assert [finding.severity for finding in launch()] == ["error"]
    launch = Launch(program("pl.store(y, a, [0, 0])"), blocks=1000)
    with pytest.raises(KernelError, match=r"checked_cases.py:\d+.*the block count is 1000"):
        launch()


def test_a_warning_is_shown_once_for_its_line():
    main = program("pl.set_validshape(b, [1, n])\npl.store(y, b, [0, 0])")
    launch = Launch(main)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default", KernelWarning)
        for columns in (8, 16, 24):
            main(launch.x, launch.y, launch.k, columns, 0.0)
    assert len(caught) == 1
