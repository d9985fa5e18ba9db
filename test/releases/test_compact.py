"""What an omitted `compact` means under each release, and when that draws a warning."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import errors
from support.cube_kernels import in_cube, portable, whole_numbers
from support.cube_programs import places
from support.kernels import block, line_of, suite
from support.releases import NEWEST, OLDER, pinned, portability_warnings, under_every_pin

A, B = whole_numbers(64, 64), whole_numbers(64, 64)[::-1].copy()
PRODUCT = np.float32(A) @ B
MATRICES = "a: T[[64, 64], F16], b: T[[64, 64], F16], out: T[[64, 64], F32], m: I64, n: I64, k: I64"
OPERANDS = """
l1a, l1b = ring([64, 64], F16, Mat, 0, [0])[0], ring([64, 64], F16, Mat, 0x2000, [1])[0]
left, right = ring([64, 64], F16, Left, 0, [2])[0], ring([64, 64], F16, Right, 0, [3])[0]
acc = ring([64, 64], F32, Acc, 0, [4])[0]
pl.load(l1a, a, [0, 0])
pl.load(l1b, b, [0, 0])
"""
NARROW = "pl.set_validshape(left, [m, k])\npl.set_validshape(right, [k, n])"
MOVES = "pl.move(left, l1a)\npl.move(right, l1b)"
FINISH = "pl.matmul(acc, left, right)\npl.set_validshape(acc, [m, n])\npl.store(out, acc, [0, 0])"
PACKED = in_cube(MATRICES, OPERANDS, NARROW, MOVES, FINISH)
FULL = in_cube(MATRICES, OPERANDS, MOVES, FINISH)


def launch(run, release, *arguments, check=False):
    """The ops that warn."""
    with pinned(release, check), portability_warnings() as found:
        run[1](*arguments)
    return [line_of(warning) for warning in found]


def multiply(run, release, m, n, k=64, check=False):
    out = np.zeros((64, 64), np.float32)
    lines = launch(run, release, A, B, out, m, n, k, check=check)
    return out[:m, :n], lines


@pytest.mark.parametrize(
    ("run", "release"), [(PACKED, None), (PACKED, NEWEST), (FULL, None), (FULL, OLDER)]
)
def test_each_idiom_works_unpinned_and_under_its_release(run, release):
    for m, n in [(64, 64), (24, 64), (1, 33), (40, 7)]:
        k = 21 if run is PACKED else 64
        actual, _ = multiply(run, release, m, n, k)
        assert_array_equal(actual, np.float32(A[:m, :k]) @ B[:k, :n])


def test_the_full_idiom_is_read_packed_under_the_newest_release():
    memory = np.zeros(64 * 64, np.float32)
    memory[places("NZ", 64, 16, 64, 64)] = PRODUCT
    actual, _ = multiply(FULL, NEWEST, 24, 64)
    assert_array_equal(actual, memory[places("NZ", 32, 16, 24, 64)])
    with pytest.raises(errors.KernelWarning, match="'acc', which has compact=1, at a pitch of 32"):
        multiply(FULL, NEWEST, 24, 64, check=True)


def test_the_packed_idiom_is_scrambled_under_the_older_release():
    memory = np.zeros(64 * 64, np.float32)
    memory[places("NZ", 64, 16, 64, 64)] = A
    product = memory[places("NZ", 32, 16, 24, 64)] @ B
    actual, _ = multiply(PACKED, OLDER, 24, 64)
    assert_array_equal(actual[:, :16], product[:, :16])


LEFT, RIGHT, STORE = "pl.move(left, l1a)", "pl.move(right, l1b)", "pl.store(out, acc, [0, 0])"


@pytest.mark.parametrize(
    ("run", "extents", "expected"),
    [
        (PACKED, (24, 64, 64), [LEFT, STORE]),
        (PACKED, (64, 24, 64), [RIGHT]),
        (PACKED, (24, 17, 16), [STORE]),
        (PACKED, (24, 16, 16), []),
        (PACKED, (49, 50, 20), []),
        (FULL, (24, 64, 64), [STORE]),
        (FULL, (64, 24, 64), []),
    ],
)
def test_a_transfer_warns_if_several_strips_have_two_pitches(run, extents, expected):
    m, n, k = extents
    actual, lines = multiply(run, None, *extents, check=True)
    assert lines == expected
    assert_array_equal(actual, np.float32(A[:m, :k]) @ B[:k, :n])


def test_the_warning_gives_both_pitches_and_the_remedy():
    with pinned(None, check=True), portability_warnings() as found:
        FULL[1](A, B, np.zeros((64, 64), np.float32), 24, 64, 64)
    (warning,) = found
    assert "'acc' with the valid shape [24, 64], so its pitch is 64 with compact=0 and 32" in str(
        warning
    )
    assert "say compact=1 if" in str(warning)


def test_a_move_fills_every_strip_of_an_operand():
    widen = "pl.set_validshape(left, [m, 64])\npl.set_validshape(right, [64, n])"
    run = in_cube(MATRICES, OPERANDS, NARROW, MOVES, widen, FINISH)
    assert_array_equal(multiply(run, None, 24, 40, 5)[0], PRODUCT[:24, :40])


def test_acc_is_read_at_the_pitch_of_the_last_product_that_wrote_its_address():
    """The alias starts at the third strip of a product of 32 rows, which overwrites one of 16."""
    body = """
        alias = ring([48, 64], F32, Acc, 4096, [4])[0]
        small = ring([48, 64], F16, Left, 0, [2])[0]
        pl.set_validshape(small, [16, 64])
        pl.matmul(alias, small, right)
        pl.matmul(acc, left, right)
        pl.set_validshape(alias, [m, 32])
        pl.store(out, alias, [0, 0])
    """
    run = in_cube(MATRICES, OPERANDS, NARROW, MOVES, body)
    assert_array_equal(multiply(run, None, 24, 64)[0][:, :32], PRODUCT[:24, 32:])


def test_a_block_does_not_recall_the_pitches_of_an_earlier_one():
    """With no product, the tile shows at its declared pitch what the earlier launch left."""
    body = f"""
        if k > 0:
            pl.matmul(acc, left, right)
        pl.set_validshape(acc, [m, 32])
        {STORE}
    """
    run = in_cube(MATRICES, OPERANDS, NARROW, MOVES, body)
    assert_array_equal(multiply(run, None, 32, 64)[0][:, :32], PRODUCT[:32, :32])
    assert_array_equal(multiply(run, None, 32, 64, 0)[0][:, 16:32], PRODUCT[:32, 32:48])


def test_scale_tiles_are_packed():
    body = """
        l1a, l1b = ring([32, 128], F8, Mat, 0, [0])[0], ring([128, 32], F8, Mat, 4096, [0])[0]
        sa = ring([32, 4], E8, Mat, 8192, [0], pl.ZZ)[0]
        sb = ring([4, 32], E8, Mat, 9216, [0], pl.NN)[0]
        left, right = ring([32, 128], F8, Left, 0, [1])[0], ring([128, 32], F8, Right, 0, [1])[0]
        x, y = ring([32, 4], E8, ScaleLeft, 0, [1])[0], ring([4, 32], E8, ScaleRight, 0, [1])[0]
        acc = ring([32, 32], F32, Acc, 0, [2])[0]
        pl.load(l1a, ones, [0, 0])
        pl.load(l1b, ones, [0, 0])
        pl.load(sa, scales, [0, 0, 0])
        pl.load(sb, scales, [0, 0, 0])
        pl.set_validshape(left, [32, 64])
        pl.set_validshape(x, [32, 2])
        pl.set_validshape(y, [2, 32])
        pl.move(left, l1a)
        pl.move(right, l1b)
        pl.move(x, sa)
        pl.move(y, sb)
        pl.matmul_mx(acc, left, right, x, y)
        pl.store(out, acc, [0, 0])
    """
    run = in_cube(
        "ones: T[[128, 128], F8], scales: T[[32, 32, 2], E8], out: T[[32, 32], F32]", body
    )
    scales = np.random.default_rng(0).integers(125, 130, (32, 32, 2), np.uint8)
    out, factors = np.zeros((32, 32), np.float32), 2.0 ** (scales - 127.0)
    lines = launch(run, None, np.full((128, 128), 0x38, np.uint8), scales, out, check=True)
    assert_array_equal(out, 32 * factors[:, 0] @ factors[0].T)
    assert lines == ["pl.move(x, sa)", "pl.move(y, sb)"]


VEC_TILES = """
nd, back = ring([64, 64], F16, Vec, 0, [0])[0], ring([64, 64], F16, Vec, 0x2000, [1])[0]
slots = ring([64, 64], F16, Vec, 0x4000, [2, 3], pl.NZ)
nz = slots[0]
pl.load(nd, a, [0, 0])
pl.set_validshape(nz, [m, 64])
pl.move(nz, nd)
"""
IN_VEC = {
    "the tile": ("src = nz", 24),
    "another slot": ("src = slots[1]\npl.move(src, nd)\npl.move(nz, nd)", 64),
    "a view": (
        "pl.move(slots[1], nd)\nsrc = pl.reinterpret(nz, shape=[64, 32])\n"
        "pl.set_validshape(src, [m, 32])",
        24,
    ),
    "a copy": ("pl.move(slots[1], nd)\nsrc = nz\npl.set_validshape(src, [64, 64])\n"
               "pl.move(src, slots[1])", 64),
    "a load": ("src = nz\npl.set_validshape(src, [64, 64])\npl.load(src, packed, [0, 0])", 64),
    "bytes laid by hand": (
        "pl.load(ring([1, 4160], F16, Vec, 0x4000, [2])[0], spaced, [0, 0])\n"
        "src = ring([65, 64], F16, Vec, 0x4000, [2], pl.NZ)[0]\npl.set_validshape(src, [64, 64])",
        64,
    ),
}  # fmt: skip


@pytest.mark.parametrize("case", IN_VEC)
def test_a_vec_tile_is_read_as_it_was_filled(case):
    (text, rows), columns = IN_VEC[case], 32 if case == "a view" else 64
    parameters = (
        "a: T[[64, 64], F16], packed: T[[64, 64], F16, pl.NZ], spaced: T[[1, 4160], F16], "
        "out: T[[64, 64], F16], m: I64"
    )
    finish = (
        f"pl.move(back, src)\npl.set_validshape(back, [{rows}, {columns}])\npl.store(out, back)"
    )
    run = portable(parameters, block(VEC_TILES, text, finish))
    packed, spaced, out = (np.zeros(size, np.float16) for size in (4096, 4160, (64, 64)))
    packed[places("NZ", 64, 16, 64, 64)] = spaced[places("NZ", 65, 16, 64, 64)] = A
    lines = launch(run, None, A, packed.reshape(64, 64), spaced[None], out, 24, check=True)
    assert_array_equal(out[:rows, :columns], A[:rows, :columns])
    assert lines == ["pl.move(back, src)"] * (rows == 24 or "hand" in case)


@pytest.mark.parametrize(("release", "check"), [(None, False), (None, True), (NEWEST, False)])
def test_a_tail_passes_to_the_cube_core_and_back(release, check):
    """The product comes back into the bytes of the tile that went out, at another pitch."""
    vector = """
        if pl.get_subblock_idx() == 0:
            pl.load(nd, a, [0, 0])
            pl.set_validshape(nz, [m, 64])
            pl.move(nz, nd)
            pl.insert(l1a, nz, [0, 0])
        pl.system.set_cross_core(pipe=pl.PipeType.MTE3, event_id=0)
        pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=1)
        if pl.get_subblock_idx() == 0:
            pl.set_validshape(nz, [64, 64])
            pl.set_validshape(nd, [m, 64])
            pl.move(nd, nz)
            pl.store(out, nd, [0, 0])
    """
    cube = """
        pl.load(l1b, b, [0, 0])
        pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=0)
        pl.set_validshape(left, [m, 64])
        pl.set_validshape(acc, [m, 64])
    """
    back = """
        pl.matmul(acc, left, right)
        pl.move(nz, acc)
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=1)
    """
    body = block(
        OPERANDS.partition("pl.load")[0],
        "nd = ring([64, 64], F16, Vec, 0, [5])[0]",
        "nz = ring([64, 64], F16, Vec, 8192, [6], pl.NZ)[0]",
        suite("with pl.section_vector()", vector),
        suite("with pl.section_cube()", cube, MOVES, back),
    )
    out = np.zeros((64, 64), np.float16)
    run = portable(MATRICES.replace("F32", "F16"), body)
    launch(run, release, A, B, out, 24, 64, 64, check=check)
    assert_array_equal(out[:24], PRODUCT[:24])


def type_of_the_last_tile(body, release):
    module = portable("m: I64", body).definition.translate(release=release).module
    tiles = (op.results[0].type for op in module.walk() if op.results)
    return [str(type_) for type_ in tiles if type_.name == "pl.tile"][-1]


DECLARATION = "pl.make_tile(pl.TileType(shape=[32, 32], dtype=F16{}), addr=0)"


@under_every_pin
def test_the_ir_has_compact_only_where_it_matters(release):
    default = {OLDER: "", NEWEST: ", compact = 1", None: ", compact = as_written"}[release]
    for keywords, expected in [
        ("", "vec"),
        (", compact=1", "vec"),
        (", target_memory=Mat", "mat"),
        (", target_memory=Left", f"left{default}"),
        (", target_memory=Left, compact=0", "left"),
        (", layout=pl.NZ, compact=2", "vec, layout = nz, compact = 2"),
    ]:
        found = type_of_the_last_tile(DECLARATION.format(keywords), release)
        assert found == f"!pl.tile<32x32xf16, {expected}>"


@pytest.mark.parametrize(
    ("declared", "unpinned", "newest"), [(None, "as_written", "1"), (0, "", ""), (2, "2", "2")]
)
def test_a_view_inherits_compact_as_it_was_declared(declared, unpinned, newest):
    body = f"""
        first = ring([32, 32], F16, Vec, 0, [0], None, {declared}).next()
        pl.reinterpret(pl.make_tile(first.type, addr=0), layout=pl.NZ)
    """
    for release, expected in ((None, unpinned), (NEWEST, newest)):
        assert type_of_the_last_tile(body, release).partition("compact = ")[2][:-1] == expected


def test_a_type_from_host_code_is_settled_in_the_kernel():
    kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP16, target_memory=pl.MemorySpace.Left)

    @pl.jit
    def kernel(unused: pl.DT_INT64):
        pl.make_tile(kind, addr=0)

    with pinned(None):
        assert "compact = as_written" in str(pypto_mlir.translate(kernel))


def meeting(space, compact):
    return f"""
        chosen = ring([32, 32], F16, {space}, 0, [0])[0]
        if m > 0:
            chosen = ring([32, 32], F16, {space}, 2048, [1], None, {compact})[0]
        pl.set_validshape(chosen, [m, m])
    """


@under_every_pin
@pytest.mark.parametrize("compact", [0, 1])
def test_tiles_with_and_without_compact_meet(release, compact):
    for space in ("Vec", "Mat"):
        assert "compact" not in type_of_the_last_tile(meeting(space, compact), release)
    if release in (None, (OLDER, NEWEST)[compact]):
        found = type_of_the_last_tile(meeting("Left", compact), release)
        assert found.endswith(("left>", "compact = 1>")[compact])
    else:
        with pytest.raises(errors.InvalidType, match="must have one type"):
            type_of_the_last_tile(meeting("Left", compact), release)
