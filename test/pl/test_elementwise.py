"""Elementwise, fused, broadcast, compare and cast ops on tiles, against their models."""

from functools import cache

import numpy as np
import pytest
from hypothesis import given

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from reference.pl import elementwise as ref
from support.data import (
    FLOATS,
    INTEGERS,
    NUMBERS,
    U8,
    assert_same_values,
    assert_within_2_ulp,
    generators,
    random_lanes,
)
from support.releases import pinned
from support.tile_programs import (
    MEMORY_BYTES,
    PlacedTile,
    TileProgram,
    random_memory,
    zeroed_memory,
)

F16, BF16, F32 = FLOATS
I8, I16, I32 = pl.DT_INT8, pl.DT_INT16, pl.DT_INT32
REAL, NARROW, WIDE = [F16, F32], INTEGERS[:6], NUMBERS[2:]
BINARY = {
    **dict.fromkeys(["add", "sub", "maximum", "minimum"], NUMBERS),
    "mul": WIDE,
    **dict.fromkeys(["div", "rem"], (*INTEGERS[2:], *REAL)),
    **dict.fromkeys(["and_", "or_", "shl", "shr"], INTEGERS),
}
UNARY = {
    "neg": WIDE,
    "abs": [I8, I16, I32, *REAL],
    "relu": [I32, *REAL],
    **dict.fromkeys(["exp", "log", "sqrt", "rsqrt"], REAL),
    "recip": [I16, I32, *REAL],
    "not_": INTEGERS,
}
EXTREMES = {"max": ref.maximum, "min": ref.minimum}
SHAPE = (4, 96)
SHAPES = [SHAPE, (3, 33), (1, 5), (0, 96), (4, 0), (-1, 7)]
"""Full, partial and empty valid shapes."""


def check(program, statement, model, shape, rng):
    """`model` takes every tile's valid region, and gives those that change, in writing order."""
    memory = rng.integers(0, 256, MEMORY_BYTES, np.uint8)
    for tile in program.tiles.values():
        whole = tile.view(memory)
        whole[:] = random_lanes(rng, tile.dtype, whole.size).reshape(tile.shape)

    def update(old, new, shape):
        regions = {name: tile.view(old.memory, shape) for name, tile in program.tiles.items()}
        with np.errstate(all="ignore"):
            changes = model(**regions) if min(shape) > 0 else {}
        for name, values in changes.items():
            program.tiles[name].view(new.memory, shape)[:] = values
        return dict.fromkeys(changes, shape)

    ulps = 2 if statement.startswith(("pl.exp(", "pl.log(", "pl.expand_expdif(")) else 0
    program.check(statement, memory, shape, update, ulps)


def check_all(cases, shapes=SHAPES, ranged="out", **tiles):
    """Checks each statement of `cases` against its model."""
    program = TileProgram(cases, ranged, **tiles)
    for seed, (statement, model) in enumerate(cases.items()):
        rng = np.random.default_rng(seed)
        for shape in shapes:
            check(program, statement, model, shape, rng)


def gives(function, *operands):
    """The model `out = function(operands)`. An operand is a tile's name or a scalar."""

    def model(**tiles):
        dtype = tiles["a"].dtype
        values = (tiles[x] if isinstance(x, str) else np.array(x, dtype) for x in operands)
        return {"out": function(*values)}

    return model


def through_lhs(first, last):
    return lambda a, b, **_: {"a": first(a, b), "out": last(first(a, b))}


def expanded(function, dim):
    return lambda a, b, **_: {"out": function(a, b[:1] if dim else b[:, :1])}


def partly(function):
    return lambda out, a, c, **_: {"out": ref.partial(function, out, a, c[:2, :40])}


def mul_add_dst(out, a, b, **_):
    return {"a": ref.mul(a, b), "out": ref.add(ref.mul(a, b), out)}


def mul_add(out, a, b):
    return ref.add(ref.mul(out, a), b)


def cases_of(dtype):
    """Every statement whose tiles all hold `dtype`, and its model."""
    table = [
        ("xor(out, a, b, c)", INTEGERS, gives(ref.xor, "a", "b")),
        ("xor(out, a, 7, c)", INTEGERS, gives(ref.xor, "a", 7)),
        *((f"expand_add(out, a, b, dim={k})", NUMBERS, expanded(ref.add, k)) for k in (0, 1)),
        *((f"expand_expdif(out, a, b, dim={k})", REAL, expanded(ref.expdif, k)) for k in (0, 1)),
        ("expands(out, 7)", NUMBERS, gives(np.copy, 7)),
        ("add_relu(out, a, b)", UNARY["relu"], through_lhs(ref.add, ref.relu)),
        ("sub_relu(out, a, b)", REAL, through_lhs(ref.sub, ref.relu)),
        (f"mul_cast(out, a, b, target_type={dtype!r})", WIDE, through_lhs(ref.mul, np.copy)),
        ("mul_add_dst(out, a, b)", WIDE, mul_add_dst),
        ("fused_mul_add(out, a, b)", WIDE, gives(mul_add, "out", "a", "b")),
        (
            "fused_mul_add_relu(out, a, b)",
            UNARY["relu"],
            gives(lambda *x: ref.relu(mul_add(*x)), "out", "a", "b"),
        ),
        (
            "addc(out, a, b, c)",
            [*INTEGERS[2:6], *FLOATS],
            gives(lambda a, b, c: ref.add(ref.add(a, b), c), "a", "b", "c"),
        ),
        ("axpy(out, a, 1.5)", REAL, gives(lambda out, a: ref.axpy(out, a, 1.5), "out", "a")),
    ]
    for name, dtypes in BINARY.items():
        table.append((f"{name}(out, a, b)", dtypes, gives(getattr(ref, name), "a", "b")))
        table.append((f"{name}(out, a, 7)", dtypes, gives(getattr(ref, name), "a", 7)))
    for name, dtypes in UNARY.items():
        table.append((f"{name}(out, a)", dtypes, gives(getattr(ref, name), "a")))
    for name in ("add", "sub", "mul", "div"):
        table.append((f"{name}s(out, a, 3)", [F32], gives(getattr(ref, name), "a", 3)))
    for name, function in {"sub": ref.sub, "mul": ref.mul, "div": ref.div, **EXTREMES}.items():
        for dim, axis in enumerate(("row", "col")):
            model, older = expanded(function, dim), [] if name in EXTREMES else [F32]
            table.append((f"expand_{name}(out, a, b, dim={dim})", NUMBERS, model))
            table.append((f"{axis}_expand_{name}(out, a, b)", older, model))
    for name, function in {"add": ref.add, "mul": ref.mul, **EXTREMES}.items():
        dtypes = [*NARROW, *FLOATS] if name == "mul" else NUMBERS
        table.append(
            (f"set_validshape(c, [2, 40]); pl.part{name}(out, a, c)", dtypes, partly(function))
        )
    return {f"pl.{text}": model for text, dtypes, model in table if dtype in dtypes}


CASES = {dtype: cases_of(dtype) for dtype in NUMBERS}


def placed(dtype, addresses=(0, 4096, 8192, 12288), columns=(96, 96, 128, 96)):
    places = zip(("out", "a", "b", "c")[: len(addresses)], addresses, columns, strict=True)
    return {name: PlacedTile((4, count), dtype, address) for name, address, count in places}


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_every_op_on_full_partial_and_empty_tiles(dtype):
    check_all(CASES[dtype], **placed(dtype))


@pytest.mark.parametrize("addresses", [(0, 0, 0, 0), (64, 32, 0, 96)])
def test_every_op_reads_its_sources_first(addresses):
    check_all(CASES[I32], SHAPES[:2], **placed(I32, addresses))


SUMS = {
    "pl.add(out, a, b)": gives(ref.add, "a", "b"),
    "pl.add(out, a, columns)": lambda a, **_: {"out": ref.add(a, np.array(a.shape[1], a.dtype))},
}
"""The second adds a scalar that is known only at run time."""


@cache
def adder(dtype, addresses, columns):
    return TileProgram(SUMS, "out", **placed(dtype, addresses, columns))


def check_sums(rng, dtype, addresses=(0, 8192, 16384), columns=(96, 96, 96)):
    shape = int(rng.choice([0, 1, 3, 4, 4])), int(rng.choice([0, 5, 33, 96, 96]))
    for statement, model in SUMS.items():
        check(adder(dtype, addresses, columns), statement, model, shape, rng)


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
@given(rng=generators)
def test_add_on_full_partial_and_empty_tiles(dtype, rng):
    check_sums(rng, dtype)


@pytest.mark.parametrize(
    ("addresses", "columns"),
    [
        ((0, 0, 0), (96, 96, 96)),
        ((32, 0, 64), (96, 96, 96)),
        ((0, 0, 256), (128, 96, 104)),
        ((0, 384, 8192), (192, 192, 96)),
    ],
)
@given(rng=generators)
def test_sources_are_read_before_the_result_is_written(addresses, columns, rng):
    check_sums(rng, I32, addresses, columns)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_rsqrt_is_within_2_ulp_of_the_true_value(dtype):
    """Its model rounds twice, as documented. This says that the result is still accurate."""
    a = PlacedTile((64, 128), dtype)
    program = TileProgram(["pl.rsqrt(a, a)"], a=a)
    memory = random_memory(np.random.default_rng(0), dtype)
    values = a.view(memory)
    values[:] = np.abs(values)
    values[0, :5] = [0.0, -0.0, -1.0, np.inf, np.finfo(values.dtype).smallest_subnormal]
    with np.errstate(all="ignore"):
        expected = np.sqrt(1 / values.astype(np.float64)).astype(values.dtype)
    expected[0, 1] = -np.inf
    assert_within_2_ulp(a.view(program.run("pl.rsqrt(a, a)", memory)), expected)


@pytest.mark.parametrize("layouts", ["DN DN DN DN", "DN ND DN ND", "ND DN ND DN"])
def test_layouts_mix(layouts):
    wanted = (
        "pl.sub(",
        "pl.expand_sub(",
        "pl.mul_add_dst(",
        "pl.set_validshape(c, [2, 40]); pl.partadd",
    )
    cases = {text: model for text, model in CASES[F32].items() if text.startswith(wanted)}
    pairs = enumerate(zip(("out", "a", "b", "c"), layouts.split(), strict=True))
    tiles = {name: PlacedTile((40, 48), F32, 8000 * k, layout) for k, (name, layout) in pairs}
    check_all(cases, [(40, 48), (33, 1), (1, 35)], **tiles)


@pytest.mark.parametrize("dtype", INTEGERS[2:6], ids=str)
def test_fill_index(dtype):
    def model(out):
        return {"out": np.arange(out.size) + 5}

    shapes = [(1, 96), (1, 70), (0, 9)]
    check_all({"pl.fill_index(out, 5)": model}, shapes, out=PlacedTile((1, 96), dtype))


SELECTIONS = {
    f"pl.{name}(m, a, {rhs}); pl.select(out, m, a, {rhs}, c)": (getattr(ref, name), rhs)
    for name, rhs in [*((name, "b") for name in ("eq", "ne", "lt", "le", "gt", "ge")), ("lt", "7")]
}


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_compare_and_select(dtype):
    rng, tiles = np.random.default_rng(0), placed(dtype)
    mask = PlacedTile((4, 32), U8, 16384)
    program = TileProgram(SELECTIONS, "out a", m=mask, **tiles)
    for statement, (relation, rhs) in SELECTIONS.items():
        for shape in SHAPES:
            expected = random_memory(rng, dtype)
            memory = program.run(statement, expected, shape)
            out, a, b, _ = (tile.view(expected, shape) for tile in tiles.values())
            b = b if rhs == "b" else np.array(7, a.dtype)
            bits = np.unpackbits(mask.view(expected), axis=1, bitorder="little")
            with np.errstate(invalid="ignore"):
                bits[: a.shape[0], : a.shape[1]] = holds = relation(a, b)
            mask.view(expected)[:] = np.packbits(bits, axis=1, bitorder="little")
            out[:] = np.where(holds, a, b)
            np.testing.assert_array_equal(memory, expected)


CASTS = {
    "FP32": "FP32 FP16 BF16 INT16 INT32 INT64 FP8E4M3FN FP8E5M2 HF8",
    "FP16": "FP32 INT8 UINT8 INT16 INT32 HF8",
    "BF16": "FP32 FP16 INT32",
    "INT8": "FP16 INT16 INT32",
    "UINT8": "FP16 UINT16",
    "INT16": "FP16 FP32 INT32 UINT32 UINT8",
    "INT32": "FP32 INT64 INT16 UINT16 UINT8",
    "UINT32": "INT16 UINT16 UINT8",
    "INT64": "FP32 INT32",
    **dict.fromkeys(["FP8E4M3FN", "FP8E5M2", "HF8"], "FP32"),
}
MODES = ["NONE", "RINT", "ROUND", "FLOOR", "CEIL", "TRUNC", "ODD"]


@pytest.mark.parametrize("name", CASTS)
def test_cast_in_place_in_every_mode(name):
    source = pl.DataType[name]
    tiles = {target: PlacedTile(SHAPE, pl.DataType[target]) for target in CASTS[name].split()}

    def model(target, mode):
        return lambda a, **_: {target: ref.cast(a, source, pl.DataType[target], mode)}

    cases = {
        f"pl.cast({target}, a, mode=pl.RoundMode.CAST_{mode})": model(target, mode)
        for target in tiles
        for mode in MODES
    }
    check_all(cases, SHAPES[:4], " ".join(tiles), **tiles, a=PlacedTile(SHAPE, source))


@pytest.mark.parametrize("dtype", [pl.DT_FP4E2M1, pl.DT_FP4E1M2], ids=str)
def test_fp4_there_and_back(dtype):
    packed, a, out = (
        PlacedTile((4, 128), dtype),
        PlacedTile((4, 128), BF16),
        PlacedTile(SHAPE, BF16, 4096),
    )
    cases = {f"pl.cast(p, a, mode=pl.RoundMode.CAST_{m}); pl.cast(out, p)": m for m in MODES}
    program, rng = TileProgram(cases, "out p", out=out, p=packed, a=a), np.random.default_rng(0)
    for statement, mode in cases.items():
        for rows, columns in [(4, 96), (3, 34)]:
            expected, shape = random_memory(rng, BF16), (rows, columns)
            memory = program.run(statement, expected, shape)
            codes = ref.cast(a.view(expected, shape), BF16, dtype, mode)
            packed.view(expected, (rows, columns // 2))[:] = codes[:, ::2] + 16 * codes[:, 1::2]
            out.view(expected, shape)[:] = ref.cast(codes, dtype, BF16)
            np.testing.assert_array_equal(memory, expected)


@pytest.mark.parametrize(("source", "target"), [(F32, F16), (F16, F32), (I32, I16)], ids=str)
def test_fused_ops_that_change_dtype(source, target):
    def cast(values):
        return ref.cast(values, source, target)

    arguments = f"out, a, b, target_type={target!r}"
    cases = {
        f"pl.add_relu_cast({arguments})": through_lhs(lambda a, b: ref.relu(ref.add(a, b)), cast),
        f"pl.sub_relu_cast({arguments})": through_lhs(lambda a, b: ref.relu(ref.sub(a, b)), cast),
        f"pl.mul_cast({arguments})": through_lhs(ref.mul, cast),
    }
    if target is F32:
        cases["pl.axpy(out, a, 1.5)"] = lambda out, a, **_: {"out": ref.axpy(out, a, 1.5)}
    check_all(cases, **placed(source) | {"out": PlacedTile(SHAPE, target)})


def test_quant_and_dequant():
    def restored(name):
        return lambda s, z, **tiles: {"x": ref.dequant(tiles[name], s[:, :1], z[:, :1])}

    cases = {
        "pl.quant(q, x, s, offset=z)": lambda x, s, **_: {"q": ref.quant(x, s[:, :1])},
        "pl.quant(u, x, s, mode=pl.QuantMode.ASYM, offset=z)": lambda x, s, z, **_: {
            "u": ref.quant(x, s[:, :1], z[:, :1])
        },
        "pl.dequant(x, q, s, z)": restored("q"),
        "pl.dequant(x, h, s, z)": restored("h"),
    }
    data = {
        "q": PlacedTile(SHAPE, I8),
        "u": PlacedTile(SHAPE, U8),
        "h": PlacedTile(SHAPE, I16),
        "x": PlacedTile(SHAPE, F32),
    }
    s, z = (PlacedTile((8, 1), F32, address, "DN") for address in (8192, 16384))
    check_all(cases, ranged="x", s=s, z=z, **data)


def test_worked_examples():
    a, half, mask = (
        PlacedTile(SHAPE, F32),
        PlacedTile(SHAPE, F16, 4096),
        PlacedTile(SHAPE, U8, 8192),
    )
    statement = "pl.cast(out, a); pl.gt(m, a, 0)"
    memory = zeroed_memory()
    a.view(memory, (1, 8))[:] = [2049, 0, 0, 1, 1, 0, 0, 0]
    memory = TileProgram([statement], "out", out=half, a=a, m=mask).run(statement, memory, (1, 8))
    assert_same_values(half.view(memory, (1, 1))[0], np.float16([2050]))
    assert memory[mask.address] == 0x19


def test_a_remainder_has_the_sign_of_the_divisor():
    a, b = PlacedTile((1, 8), I32), PlacedTile((1, 8), I32, 32)
    memory, statement = zeroed_memory(), "pl.rem(a, a, b); pl.recip(b, b)"
    a.view(memory)[:] = [-7, 7, -7, 6, 5, -(2**31), 9, 2**31 - 1]
    b.view(memory)[:] = [3, -3, -3, -3, 0, -1, 1, -(2**31)]
    memory = TileProgram([statement], a=a, b=b).run(statement, memory)
    assert a.view(memory)[0].tolist() == [2, -2, -1, 0, 0, 0, 0, -1]
    assert b.view(memory)[0].tolist() == [0, 0, 0, 0, 0, -1, 1, 0]


def test_a_float_constant_is_truncated_for_an_integer_tile():
    a, statement = PlacedTile((1, 8), I32), "pl.expands(a, -2.9); pl.mul(a, a, 3.5)"
    memory = TileProgram([statement], a=a).run(statement, zeroed_memory())
    assert a.view(memory).tolist() == [[-6] * 8]


def test_select_takes_booleans():
    names = ("out", "other", "a", "b")
    tiles = {name: PlacedTile((1, 32), pl.DT_BOOL, 32 * k) for k, name in enumerate(names)}
    statement = "pl.select(out, m, a, b, m); pl.select(other, m, a, rows > 0, m)"
    memory = zeroed_memory()
    memory[64:68], memory[96:100], memory[128] = [1, 0, 1, 0], [0, 1, 0, 1], 0b0011
    program = TileProgram([statement], m=PlacedTile((1, 32), U8, 128), **tiles)
    memory = program.run(statement, memory, (1, 0))
    assert (memory[:5].tolist(), memory[32:37].tolist()) == ([1, 0, 0, 1, 0], [1, 0, 1, 1, 1])


@pytest.mark.parametrize("shape", [(1000, 96), (1, 2**62), (2**63 - 1, 2**63 - 1)])
def test_leaving_vec_memory_faults(shape):
    program = TileProgram(["pl.exp(out, a)", "pl.mul_add_dst(out, a, b)"], "out", **placed(F32))
    for statement in program.statements:
        with pytest.raises(KernelError, match="runs outside on-chip memory"):
            program.run(statement, zeroed_memory(), shape)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("pl.add(q, q, 128)", "out of range"),
        ("pl.mul(q, q, 2)", "does not take i8"),
        ("pl.sub(out, out, q)", "tiles of one dtype"),
        ("pl.rem(q, q, 3)", "does not take i8"),
        ("pl.or_(out, out, out)", "does not take f32"),
        ("pl.expand_expdif(n, n, n)", "does not take i32"),
        ("pl.fill_index(n, 0)", "one row"),
        ("pl.cast(q, out)", "cannot convert f32 to i8"),
        ("pl.mul_cast(n, out, out, target_type=pl.DT_FP16)", "target_type"),
        ("pl.quant(q, out, out, mode=pl.QuantMode.ASYM)", "needs an offset"),
        ("pl.maximum(out, out, 1, dim=0)", "needs a tile for 'tmp'"),
    ],
)
def test_refusals(statement, message):
    program = TileProgram(
        [statement],
        "out",
        out=PlacedTile(SHAPE, F32),
        q=PlacedTile(SHAPE, I8),
        n=PlacedTile(SHAPE, I32),
    )
    with pytest.raises(CompileError, match=message):
        program.run(statement, zeroed_memory(), (1, 1))


def test_maximum_and_minimum_reduce_when_given_dim():
    a, column, row = (
        PlacedTile(SHAPE, F32),
        PlacedTile((8, 1), F32, 4096, "DN"),
        PlacedTile((1, 96), F32, 8192),
    )
    statement = "pl.maximum(column, a, a, dim=0); pl.minimum(row, src=a, tmp=a, dim=1)"
    memory = np.random.default_rng(0).random(MEMORY_BYTES // 4, np.float32).view(np.uint8)
    program = TileProgram([statement], "a", a=a, column=column, row=row)
    memory = program.run(statement, memory, (3, 33))
    values = a.view(memory, (3, 33))
    np.testing.assert_array_equal(column.view(memory, (3, 1))[:, 0], values.max(axis=1))
    np.testing.assert_array_equal(row.view(memory, (1, 33))[0], values.min(axis=0))


@pytest.mark.parametrize("dtype", [I16, F32], ids=str)
def test_every_op_gives_the_same_bits_and_no_finding_when_it_is_checked(dtype):
    barrier = "pl.system.bar_all()"
    statements = [f"{barrier}; {statement}; {barrier}" for statement in CASES[dtype]]
    program = TileProgram(statements, "out", **placed(dtype))
    memory = np.random.default_rng(0).integers(0, 64, MEMORY_BYTES, np.uint8)  # Nothing negative.
    for statement in statements:
        expected = program.run(statement, memory, (3, 33))
        with pinned(None, check=True):
            np.testing.assert_array_equal(program.run(statement, memory, (3, 33)), expected)
