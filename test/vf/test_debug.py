"""printf, pto_assert and dump_data in vector functions."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.checked_cases import findings_of, lines_of
from support.kernels import kernel, line_of, suite
from support.printing import launches, table, tile_table  # noqa: F401
from support.releases import pinned, portability_warnings, under_every_pin

ROWS = "x: pl.Tensor[[N, 256], I32], y: pl.Tensor[[N, 256], I32], n: pl.DT_INT64"
SLOT = """
def slot(number):
    row = pl.TileType(shape=[1, 256], dtype=I32, target_memory=Space.Vec)
    return pl.make_tile_group(type=row, addrs=1024 * number, mutex_ids=[number]).current()
"""
EACH_ROW = """
    a, b, row = slot(0), slot(1), pl.get_block_idx()
    pl.load(a, x, [row, 0])
    {before}
    work(a, b, n)
    {after}
"""


def program(body, before="pass", after="pass", prelude=""):
    """Each block gives `work` its row of `x` in `a`. A row is large enough for copy elision."""
    work = suite("@pl.vector_function\ndef work(a, b, n)", body)
    section = suite("with pl.section_vector()", EACH_ROW.format(before=before, after=after))
    return kernel(ROWS, section, SLOT + prelude + work)


def rows(count=1):
    return np.arange(count * 256, dtype=np.int32).reshape(count, 256), np.zeros((count, 256), "i4")


def register(dtype, lanes):
    return table("Register", f"Data Type: {dtype}", [len(lanes)], lanes)


def mask(bits, active):
    lanes = [int(lane in active) for lane in range(2048 // bits)]
    return table("Mask", f"Granularity: b{bits}", [len(lanes)], lanes)


DOUBLING = """
    for i in pl.range(0, n, 64):
        tail = vf.update_mask(n - i, dtype=I32)
        value = vf.load_align(a, i)
        twice = vf.add(value, value, tail)
        {}
        vf.store_align(b + i, twice, tail)
"""
STORE = "pl.set_validshape(b, [1, n]); pl.store(y, b, [row, 0])"


def test_every_way_of_running_prints_the_same(launches, capsys):  # noqa: F811
    show = suite(
        "@pl.vector_function\ndef show(i, twice, tail, a)",
        """
        pl.printf("trip %d\\n", i // 64)
        pl.pto_assert(i < 256)
        pl.dump_data(twice, flag="twice")
        pl.dump_data(tail)
        pl.dump_data(a, [0, i], [1, 2])
        """,
    )
    body = DOUBLING.format("show(i, twice, tail, a)")
    main = program(body, "pl.printf('in\\n')", f"{STORE}; pl.printf('out')", show)
    for turn in launches:
        x, y = rows(3)
        x += turn
        main[3](x, y, 136)
        expected = ""
        for row, values in enumerate(x.tolist()):
            expected += f"=> Vec {row}\nin\n"
            for trip, count in enumerate((64, 64, 8)):
                own = values[64 * trip :][:count]
                twice = register("int32", [2 * v for v in own] + [0] * (64 - count))
                expected += f"trip {trip}\ntwice\n{twice}{mask(32, range(count))}"
                expected += tile_table("int32", own[:2])
            expected += "out\n"
        assert capsys.readouterr().out == expected[:-1]
        assert (y[:, :136] == 2 * x[:, :136]).all()


def test_a_function_that_would_be_a_map_prints_each_trip_once(capsys):
    x, y = rows(2)
    program(DOUBLING.format("pl.dump_data(value)"), after=STORE)[2](x, y, 256)
    trips = [[register("int32", lanes) for lanes in row] for row in x.reshape(2, 4, 64).tolist()]
    assert capsys.readouterr().out == "".join(["=> Vec 0\n", *trips[0], "=> Vec 1\n", *trips[1]])
    assert (y == 2 * x).all()


def test_a_tile_shows_what_earlier_ops_and_the_function_have_written(capsys):
    body = """
        pl.dump_data(b, [0, 63], [1, 2])
        vf.store_align(b, vf.full(7, dtype=I32), vf.create_mask(dtype=I32))
        pl.dump_data(b, [0, 63], [1, 2])
    """
    before = "pl.add(b, a, a); pl.mul(a, b, b); pl.store(y, a, [row, 0])"
    program(body, before)[1](*rows(), 0)
    expected = tile_table("int32", [126, 128]) + tile_table("int32", [7, 128])
    assert capsys.readouterr().out == "=> Vec 0\n" + expected


def test_a_whole_tile_is_its_valid_region(capsys):
    main = program("pl.dump_data(a, loc=True)", "pl.set_validshape(a, [1, n])")
    main[1](*rows(), 3)
    heading, text = capsys.readouterr().out.split("] ", 1)
    assert heading.startswith("=> Vec 0\n[kernel_")
    assert text == tile_table("int32", [0, 1, 2])


def test_prints_before_a_fault_are_shown(capsys):
    main = program("pl.dump_data(vf.load_align(a, 0))\nvalue = vf.load_align(a, n)", after=STORE)
    with pytest.raises(KernelError):
        main[1](*rows(), 1 << 20)
    assert capsys.readouterr().out == "=> Vec 0\n" + register("int32", range(64))


def test_registers_have_their_dtype_and_masks_their_granularity(capsys):
    body = """
        pl.dump_data(vf.full(-1.5, dtype=F16))
        pl.dump_data(vf.full(2.5, dtype=pl.DT_BF16))
        pl.dump_data(vf.full(200, dtype=U8))
        pl.dump_data(vf.full(-(1 << 40), dtype=I64))
        pl.dump_data(vf.bit_cast(vf.full(0xA3, dtype=U8), dtype=F4))
        pl.dump_data(vf.update_mask(n, dtype=U8))
        pl.dump_data(vf.update_mask(n, dtype=F16))
        carried = vf.create_mask(dtype=I64)
        for i in pl.range(n):
            carried = vf.update_mask(i, dtype=I64)
        pl.dump_data(carried)
    """
    program(body)[1](*rows(), 3)
    expected = [
        register("fp16", [-1.5] * 128),
        register("bf16", [2.5] * 128),
        register("uint8", [200] * 256),
        register("int64", [-(1 << 40)] * 32),
        register(pl.DT_FP4E2M1, [1.5, -1.0] * 256),
        *(mask(8, range(3)), mask(16, range(3)), mask(64, range(2))),
    ]
    assert capsys.readouterr().out == "=> Vec 0\n" + "".join(expected)


@pytest.mark.parametrize("check", ["0", "1"])
@pytest.mark.parametrize("is_mixed", [False, True])
def test_blocks_that_wait_for_each_other(is_mixed, check, monkeypatch, capsys):
    monkeypatch.setenv("PYPTO_NUM_THREADS", "2")
    monkeypatch.setenv("PYPTO_CHECK", check)
    work = suite("@pl.vector_function\ndef work(k)", "pl.printf('%d ', k)")
    loop = """
        for turn in pl.range(n):
            pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)
            work(10 * pl.get_block_idx() + turn)
    """
    body = suite("with pl.section_vector()", loop)
    body += "with pl.section_cube(): pl.printf('cube')" if is_mixed else ""
    kernel("n: I64", body, work)[2 if is_mixed else 4](3)
    cores = [f"=> Vec {k}\n{10 * k} {10 * k + 1} {10 * k + 2} " for k in range(4)]
    if is_mixed:
        cores = ["=> Cube 0\ncube", *cores[:2], "=> Cube 1\ncube", *cores[2:]]
    assert capsys.readouterr().out == "\n".join(cores)


def test_a_failed_assertion_prints_and_is_a_finding(monkeypatch, capsys):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    line = "pl.pto_assert(i < 2, 'i is %d', i)"
    (finding,) = findings_of(program(suite("for i in pl.range(n)", line))[1], *rows(), 4)
    assert (finding.kind, finding.count, lines_of(finding)) == ("assert", 2, [line])
    failures = "Assertion failed: i < 2\ni is 2\nAssertion failed: i < 2\ni is 3\n"
    assert capsys.readouterr().out == "=> Vec 0\n" + failures


FINDINGS = {
    "garbage": ("value = vf.load_align(b, 0)\n{}", []),
    "unused lanes beyond the tile": (
        "value = vf.load_align(a, 248)\n{}\nvf.store_align(b, value, vf.update_mask(8, dtype=I32))",
        [],
    ),
    "no barrier": (
        "every = vf.create_mask(dtype=I32)\nvalue = vf.load_align(a, 0)\n"
        "vf.store_align(b, value, every)\n{}\nvf.store_align(a + 64, vf.load_align(b, 0), every)",
        ["mem-bar"],
    ),
}


@pytest.mark.parametrize("case", FINDINGS)
@pytest.mark.parametrize("prints", ["", "pl.dump_data(value); pl.dump_data(b)"])
def test_a_dump_neither_adds_nor_hides_a_finding(case, prints, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    body, expected = FINDINGS[case]
    findings = findings_of(program(body.format(prints))[1], *rows(), 0)
    assert [finding.kind for finding in findings] == expected


@under_every_pin
def test_each_call_site_draws_one_portability_warning(release):
    lines = ["pl.printf('%d', n)", "pl.pto_assert(n < 9)", "pl.dump_data(a)"]
    main = program("\n".join(lines), "work(a, b, 1); pl.printf('the card has this')")
    with pinned(release), portability_warnings() as found:
        main[1](*rows(), 0)
    assert list(map(line_of, found)) == lines
    assert found[0].message == (
        "the card's compiler refuses `pl.printf` in a vector function; take it out before you "
        "build for the device [portability]"
    )


def test_strict_mode_makes_the_warning_an_error(monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "strict")
    with pytest.raises(KernelError, match=r"card's compiler refuses .*\[portability\]"):
        program("pl.printf('here')")[1](*rows(), 0)


REFUSALS = {
    "pl.pto_assert(every)": "pl.pto_assert needs a scalar condition, but got a mask.*pl.dump_data",
    "pl.printf('%d', value)": "got a data register.*print its lanes with pl.dump_data",
    "pl.dump_data(value, [0], [8])": "prints all lanes of a data register",
    "pl.dump_data(value, workspace=a)": "needs a tensor for 'workspace'",
    "pl.dump_data(n)": "needs a tensor or a tile or a data register or a mask",
    "pl.trap()": "not supported inside @pl.vector_function",
}


@pytest.mark.parametrize("line", REFUSALS)
def test_refusals(line):
    main = program(f"every = vf.create_mask()\nvalue = vf.load_align(a, 0)\n{line}")
    with pytest.raises(CompileError, match=REFUSALS[line]) as caught:
        main[1](*rows(), 0)
    assert line_of(caught.value) == line
