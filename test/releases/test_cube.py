"""The rows of the table of releases that concern cube cores and 4-bit tensors."""

import numpy as np
import pytest

from pypto_mlir import CompileError, translate
from support.cube_programs import places
from support.data import unpack
from support.kernels import kernel, line_of
from support.releases import NEWEST, OLDER, expect_verdicts, pinned, under_every_pin

VEC_TILE = "pl.make_tile(pl.TileType(shape=[{}, 64], dtype=F4, layout=pl.{}), addr=0)"
DATA = np.random.default_rng(0).integers(0, 256, (32, 64), np.uint8)


@under_every_pin
@pytest.mark.parametrize("shape", ["N, N", "32, pl.STATIC"])
def test_the_last_axis_of_a_four_bit_tensor(release, shape):
    main = kernel(
        f"x: pl.Tensor[[{shape}], F4], y: pl.Ptr[U8], seen: pl.Tensor[[1], I64]",
        f"""
        with pl.section_vector():
            t = {VEC_TILE.format(2, "ND")}
            seen[0] = x.shape[1]
            pl.load(t, x, [1, 6])
            pl.store(pl.make_tensor(y, [2, x.shape[1]], dtype=F4), t, [0, 2])
        """,
    )
    y, seen = np.zeros((2, 64), np.uint8), np.zeros(1, np.int64)
    with pinned(release):
        main(DATA, y, seen)
    per_byte = 1 if release == OLDER else 2
    expected = np.zeros_like(y)
    expected[:, 2 // per_byte :][:, :32] = DATA[1:3, 6 // per_byte :][:, :32]
    np.testing.assert_array_equal(y, expected)
    assert seen[0] == 64 * per_byte


@pytest.mark.parametrize(("release", "unit"), [(OLDER, ", bytes"), (NEWEST, ""), (None, "")])
def test_a_shape_given_without_a_launch_is_in_the_pinned_unit(release, unit):
    main = kernel("x: pl.Tensor[[4, pl.STATIC], F4]", "pass")
    with pinned(release):
        assert f"<4x33xf4E2M1FN{unit}>" in str(translate(main, shapes={"x": (4, 33)}))


@pytest.mark.parametrize(("width", "fitting", "other"), [(64, OLDER, NEWEST), (128, NEWEST, OLDER)])
def test_a_launch_checks_the_last_extent_in_the_pinned_unit(width, fitting, other):
    main = kernel(
        f"x: pl.Tensor[[32, {width}], F4, pl.NZ], y: pl.Tensor[[16, {width // 2}], F4, pl.NZ], "
        "column: pl.DT_INT64",
        f"""
        with pl.section_vector():
            t = {VEC_TILE.format(16, "NZ")}
            pl.load(t, x, [16, column])
            pl.store(y, t, [0, 0])
        """,
    )
    y = np.zeros((16, 32), np.uint8)
    with pinned(fitting):
        main(DATA, y, width // 2)
    expected = unpack(DATA).ravel()[places("NZ", 32, 64, 16, 64, 16, 64)]
    np.testing.assert_array_equal(unpack(y), expected)
    with pinned(other), pytest.raises(ValueError, match="mismatched extent"):
        main(DATA, y, width // 2)


@under_every_pin
@pytest.mark.parametrize("call", ["set_cross_core", "wait_cross_core"])
def test_a_cube_core_has_no_pipe_v_for_events(release, call):
    def translate(on_cube, on_vector, common="S"):
        line = f"pl.system.{call}(pipe=pl.PipeType.{{}}, event_id=0)".format
        sections = f"with pl.section_cube(): {line(on_cube)}\nwith pl.section_vector(): "
        main = kernel("n: pl.DT_INT64", f"{line(common)}\n{sections}{line(on_vector)}")
        main.definition.translate(release=release)

    translate("S", "V")
    translate("FIX", "S")
    for pipes in (["V", "S"], ["S", "S", "V"]):
        with pytest.raises(CompileError, match="pipe V, which a cube core lacks") as caught:
            translate(*pipes)
        assert "PipeType.V" in line_of(caught.value)


@pytest.mark.parametrize(
    ("core", "space", "source", "verdicts"),
    [
        ("cube", "Mat", "x", "refuse run run"),
        ("cube", "Mat", "pl.make_tensor(x, [16, 16], dtype=F16)", "run run run"),
        ("vector", "Vec", "x", "run run run"),
    ],
)
@pytest.mark.parametrize("call", ["load", "load_tile"])
def test_a_load_from_another_dtype(call, core, space, source, verdicts):
    body = f"""
        with pl.section_{core}():
            kind = pl.TileType(shape=[16, 16], dtype=F16, target_memory=Space.{space})
            pl.{call}(pl.make_tile(kind, addr=0), {source}, [0, 0])
    """
    main = kernel("x: pl.Tensor[[16, 16], pl.DT_INT16]", body)
    expect_verdicts(main, verdicts, f"pl.{call}(", "pl.make_tensor")
