"""Long sequences of constants under a run-time index or `in`, against Python's own."""

import ctypes
import math
import shutil
import subprocess

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from pypto_mlir.dialects import pl as ir
from pypto_mlir.frontend import tables
from pypto_mlir.tools import translate
from reference.formats import numpy_dtype
from support.checked_cases import findings_of
from support.data import FLOATS, INTEGERS, assert_same_bits
from support.kernels import kernel, line_of, load

RANDOM = np.random.default_rng(0).integers(-(2**63), 2**63, 65536)
SQUARES = [n * n for n in range(40)]


def module_of(jitted):
    return jitted.definition.translate().module


def count(jitted, cls=object):
    return sum(isinstance(op, cls) for op in module_of(jitted).walk())


def host_dtype(dtype):
    return bool if dtype is pl.DT_BOOL else numpy_dtype(dtype)


def each_item(table, dtype, expression="TABLE[i]"):
    """What a kernel stores for each position."""
    body = f"for i in pl.range({len(table)}):\n    out[i] = {expression}"
    main = kernel("out: T[[N], D]", body, TABLE=table, D=dtype)
    main(out := np.zeros(len(table), host_dtype(dtype)))
    return out


def test_a_long_table_is_data_and_its_ir_parses_again():
    main = kernel("x: T[[2], I64]", "x[0] = TABLE[x[1]]", TABLE=RANDOM.tolist())
    assert count(main) < 20
    again = pypto_mlir.compile(pypto_mlir.parse(pypto_mlir.to_text(module_of(main))))
    for index in (0, 1, 40000, 65535):
        for launch in (main, again):
            launch(x := np.array([0, index]))
            assert x[0] == RANDOM[index]


def test_lowered_ir_parses_again():
    table = [0x5C22_0A00_FF80_4142 - n for n in range(20)]
    module = pypto_mlir.transform(module_of(kernel("x: T[[1], I64]", "x[0] = A[x[0]]", A=table)))
    again = pypto_mlir.parse(pypto_mlir.to_text(module))
    assert pypto_mlir.to_llvm_ir(again) == pypto_mlir.to_llvm_ir(module)


def test_floats_keep_their_bits():
    bits = [0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00000, 0xFFC00000, 0x7FC12345]
    table = np.array(bits * 3, np.uint32).view(np.float32)
    for length in (len(bits), len(table)):  # Selected one by one, and looked up.
        assert_same_bits(each_item(table[:length].tolist(), pl.DT_FP32), table[:length])
    assert_same_bits(each_item([math.nan, -math.nan] * 9, pl.DT_FP32), np.tile(table[5:7], 9))


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS], ids=str)
def test_typed_constants_keep_their_dtype(dtype):
    host = numpy_dtype(dtype)
    values = (RANDOM[:20] / 2**60 if dtype.is_float() else RANDOM[:20]).astype(host)
    table = f"[pl.const(value, {dtype!r}) for value in TABLE]"
    plain = values.astype(float if dtype.is_float() else host).tolist()
    assert_same_bits(each_item(plain, dtype, f"{table}[i]"), values)
    signs = each_item(plain, pl.DT_BOOL, f"{table}[i] < pl.const(0, {dtype!r})")
    assert signs.tolist() == [value < 0 for value in plain]


@pytest.mark.parametrize(
    ("table", "dtype", "expected"),
    [
        ([True, False, False], pl.DT_BOOL, [True, False, False]),
        ([True, 5, False], pl.DT_INT64, [1, 5, 0]),
        ([2**24 + 1, 0.1, 1e39], pl.DT_FP32, [2**24, np.float32(0.1), np.inf]),
        ([2**64 - 1, 2**63, 3], pl.DT_UINT64, [2**64 - 1, 2**63, 3]),
        ([3, 2**64 - 1, 2**63], pl.DT_INT64, [3, -1, -(2**63)]),
        ([np.int8(-3), np.uint64(9), np.bool_(1)], pl.DT_INT64, [-3, 9, 1]),
    ],
    ids=str,
)
def test_mixed_numbers_meet_in_one_dtype(table, dtype, expected):
    assert each_item(table, dtype).tolist() == expected
    assert each_item(table * 7, dtype).tolist() == expected * 7


def test_what_all_items_share_stays_constant():
    table = [(n, 64, pl.DT_FP16) for n in range(20)]
    body = """
        n, width, dtype = TABLE[x[0]]
        x[0] = n + tile([1, width], dtype).shape[1] + len(TABLE[: SAME[n]])
    """
    main = kernel("x: T[[1], I64]", body, TABLE=table, SAME=[3] * 20)
    main(x := np.array([5]))
    assert x[0] == 5 + 64 + 3


CUBE = RANDOM[: 3 * 4 * 5].reshape(3, 4, 5)


@pytest.mark.parametrize(
    "body",
    [
        "out[0] = A[i][j][k]",
        "out[0] = A[2][j][k] + A[i][-1][k] + A[i][j][1] + A[i][0][0]",
        "plane = A[i]\nrow = plane[j]\nout[0] = row[k] - row[0] + len(plane) + plane[1][k]",
        "a, b, c, d = A[i]\nout[0] = (d + a)[j + k] ^ b[1:][j]",
        "row = A[i][j]\nif k > 1:\n    row = A[j % 3][i]\nout[0] = row[k]",
        "row = A[0][0]\nfor n in pl.range(j):\n    row = A[i][n]\nout[0] = row[k] ^ row[2]",
        "out[0] = (A[i][j][k] in A[1][j]) + 2 * (A[i][j][k] not in A[i][0])",
    ],
)
def test_nested_tables(body):
    names = {"A": CUBE.tolist()}
    main = kernel("out: T[[1], I64], i: I64, j: I64, k: I64", body, **names)
    for i, j, k in np.ndindex(CUBE.shape):
        main(found := np.zeros(1, np.int64), i, j, k)
        exec(
            body.replace("pl.range", "range"), names | {"i": i, "j": j, "k": k, "out": (out := [0])}
        )
        assert int(found[0]) % 2**64 == out[0] % 2**64


def test_each_column_has_its_own_dtype_before_the_row_has_one():
    table = [(2**40 + n, n / 4, 3 if n else 1, n % 2 == 0) for n in range(19)] + [
        (0, 0, 2**64 - 1, True)
    ]
    assert each_item(table, pl.DT_INT64, "TABLE[i][0]").tolist() == [row[0] for row in table]
    # The third column is INT64, in which the last item is -1.
    expected = [np.float32(row[2 - n % 3]) for n, row in enumerate(table[:18])] + [3, 0]
    assert each_item(table, pl.DT_FP32, "TABLE[i][2 - i % 3]").tolist() == expected
    assert each_item(table, pl.DT_FP32, "TABLE[i][2 + i * 0]")[-1] == -1


def test_a_row_costs_only_the_numbers_that_are_used():
    body = "row = A[x[0]]\nx[0] = row[x[1]] + row[7]"
    assert count(kernel("x: T[[2], I64]", body, A=RANDOM[:4096].reshape(2, -1).tolist())) < 40


@pytest.mark.parametrize(("i", "j"), [(20, 0), (-1, 0), (0, 2), (1, -1), (2**62, 0)])
def test_an_index_out_of_range_is_a_fault_at_its_line(i, j):
    body = "row = A[i]\nout[0] = row[j]"
    main = kernel("out: T[[1], I64], i: I64, j: I64", body, A=RANDOM[:40].reshape(20, 2).tolist())
    index, length, line = (j, 2, "out[0] = row[j]") if j else (i, 20, "row = A[i]")
    with pytest.raises(KernelError, match=f"index {index} is out of range for {length} ") as caught:
        main(np.zeros(1, np.int64), i, j)
    assert line_of(caught.value) == line


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([*SQUARES, "text"], "must have one type, but may be .* or a str"),
        ([(1, 2)] * 20 + [(1, 2, 3)], "may be a tuple of 2 or a tuple of 3"),
        ([*SQUARES, 2**64], "integers have 64 bits"),
        (np.arange(40), "needs a constant index; a list takes a run-time one"),
    ],
    ids=["text", "ragged", "huge", "array"],
)
def test_what_is_no_table_is_refused(table, message):
    with pytest.raises(CompileError, match=message) as caught:
        module_of(kernel("i: I64", "entry = A[i]", A=table))
    assert line_of(caught.value) == "entry = A[i]"


@pytest.mark.parametrize("lengths", [[101], [60, 41]])
def test_the_entries_of_a_kernel_are_limited(monkeypatch, lengths):
    monkeypatch.setattr(tables, "MAX_TABLE_ENTRIES", 100)
    body = "\n".join(f"entry = list(range({length}))[i]" for length in lengths)
    module_of(kernel("i: I64", body.replace("1)", "0)")))
    with pytest.raises(CompileError, match="looks up at run time are limited to 100;") as caught:
        module_of(kernel("i: I64", body))
    assert line_of(caught.value) == body.splitlines()[-1]


VECTOR = """
@pl.vector_function
def spread(source, result, passed, count):
    mask = vf.create_mask(dtype=I32)
    for i in pl.range(count):
        lanes = vf.adds(vf.load_align(source, 64 * ORDER[i]), passed[i], mask)
        vf.store_align(result, lanes, mask, 64 * i)

@pl.jit
def main(x: pl.Tensor[[20, 64], I32], count: pl.DT_INT64):
    kind = pl.TileType([20, 64], I32)
    tiles = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1])
    source, result = tiles.next(), tiles.next()
    pl.load(source, x, [pl.get_block_idx(), 0])
    spread(source, result, SQUARES, count + ORDER[count - 1])
    pl.store(x, result, [0, 0])
"""


@pytest.mark.parametrize("check", ["0", "1"])
def test_in_a_vector_function(monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    order = [n * 7 % 20 for n in range(1, 21)]
    main = load(VECTOR, ORDER=order, SQUARES=SQUARES, I32=pl.DT_INT32).main
    x = np.arange(20 * 64, dtype=np.int32).reshape(20, 64)
    expected = x[order] + np.array(SQUARES[:20])[:, None]
    assert not findings_of(main, x, 20)
    np.testing.assert_array_equal(x, expected)
    assert count(main, ir.TableOp) == 2


def test_checked_mode_sees_an_undefined_index_but_not_an_unused_search(monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    read, out = "i = tile([1, 64], I32)[0, 0] & 15\n", np.zeros(1, np.int64)
    assert not findings_of(kernel("out: T[[1], I64]", read + "unused = i in A", A=SQUARES), out)
    for use in ("out[0] = A[i]", "out[0] = i in A"):
        found = findings_of(kernel("out: T[[1], I64]", read + use, A=SQUARES), out)
        assert {finding.kind for finding in found} == {"undefined"}


SCRIPT = """
import pypto_mlir.language as pl
TABLE = [n * n for n in range(100)]
@pl.jit
def square(x: pl.Tensor[[1], pl.DT_INT64]):
    x[0] = TABLE[x[0]]
@pl.jit
def table(x: pl.Tensor[[1], pl.DT_INT64]):
    x[0] = TABLE[TABLE[x[0]]] + [0.5 * n for n in TABLE][x[0]]
"""


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_kernels_of_an_object_share_a_table(tmp_path, monkeypatch):
    monkeypatch.setattr(translate.scripts, "run", lambda *_, **__: vars(load(SCRIPT)))
    monkeypatch.chdir(tmp_path)
    assert translate.main(["k.py", "-ok.mlir"]) == 0
    assert (tmp_path / "k.mlir").read_text().count("pl.table") == 2
    assert translate.main(["k.mlir", "--emit=object", "-ok.o"]) == 0
    subprocess.run(["cc", "-shared", "k.o", "-lm", "-lpthread", "-ok.so"], check=True)
    library, x = ctypes.CDLL(tmp_path / "k.so"), ctypes.c_int64(2)
    for function, expected in ((library.square, 4), (library.table, 256 + 8)):
        assert function(ctypes.c_int64(1), ctypes.byref(x)) == 0
        assert x.value == expected
    assert library.square(ctypes.c_int64(1), ctypes.byref(x)) != 0


def memberships(members, values, dtype):
    body = "for i in pl.range(x.shape[0]):\n    out[i] = x[i] in MEMBERS"
    main = kernel("x: T[[N], D], out: T[[N], pl.DT_BOOL]", body, MEMBERS=members, D=dtype)
    main(np.array(values, host_dtype(dtype)), out := np.zeros(len(values), bool))
    return main, out.tolist()


@pytest.mark.parametrize(("make", "length"), [(list, 17), (set, 32), (tuple, 33), (list, 65536)])
def test_membership_is_a_search(make, length):
    members = RANDOM[:length].tolist()
    values = [*members, *(value ^ 1 for value in members), -(2**63), 2**63 - 1]
    main, found = memberships(make(members), values, pl.DT_INT64)
    assert found == [True] * length + [False] * (length + 2)
    assert count(main) < 150


@pytest.mark.parametrize(
    ("dtype", "members", "inside", "outside"),
    [
        (pl.DT_FP32, [math.nan, -0.0, math.inf, 0.1], [0.0, -0.0, math.inf, 0.1], [math.nan, 1]),
        (pl.DT_FP32, [math.nan], [], [math.nan, 0]),
        (pl.DT_FP16, [0.1, 0.5, 3], [0.5, 3], [0.1, 2]),
        (pl.DT_INT64, [2**40, 2.5, 7.0, True], [2**40, 7, 1], [2**40 + 1, 2, 0]),
        (pl.DT_UINT8, [-1, 256, 200], [200], [255, 0]),
        (pl.DT_UINT64, [2**64 - 1, 2**63, 1], [2**64 - 1, 2**63, 1], [2**63 - 1, 0]),
        (pl.DT_BOOL, [True, 2], [True], [False]),
    ],
    ids=str,
)
def test_each_member_is_compared_as_by_equals(dtype, members, inside, outside):
    for repeats in (1, 17):
        _, found = memberships(members * repeats, inside + outside, dtype)
        assert found == [True] * len(inside) + [False] * len(outside)
