"""`pl.array`: storage, conversion, refusals, and reads before any write."""

import numpy as np
import pytest

from pypto_mlir import KernelError
from pypto_mlir.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    NotSupported,
    OutOfRange,
)
from support.checked_cases import TensorCases, lines_of
from support.kernels import kernel, line_of, switch
from support.releases import expect_verdicts

_HELPERS = """
def bump(counts, at):
    counts[at] += 1

def pair(first):
    made = pl.array(2, dtype=I32)
    made[0] = first
    return made

@pl.vector_function
def takes(a):
    pass

@pl.vector_function
def makes():
    a = pl.array(2, dtype=I32)
"""
VALUES = {
    "a = pl.array(2, dtype=U8); a[0] = 200 + 256 * n; a[1] = 100; r = a[0] + a[1]": 44,
    "a = pl.array(1, dtype=I32); a[0] = -2.75 * n; r = a[0]": -8,
    "a = pl.array(4, dtype=pl.DT_BOOL); a[n] = 256; a[2] = 0; r = a[3] + a[n] + a[2]": 2,
    "a = pl.array(1, dtype=pl.DT_BF16); a[0] = 254 + n; r = a[0]": 256,
    "a = pair(n); old = a[0]; b = a; bump(b, 0); r = 10 * old + a[0]": 34,
    "a, b = pair(1), pair(2); r = 10 * a[0] + b[0]": 12,
    "a, b = pair(1), pair(2); c = a if n < 0 else b; c[0] = 7; r = 10 * a[0] + b[0]": 17,
    "a = pair(0)\nfor i in pl.range(5):\n    a[0] += i\nr = a[0]": 10,
    "if n:\n    d = pair(6)\nr = d[0]": 6,
    "a = pair(5); a[n - 2] = 1; r = a[n - 3]": 5,
}


@pytest.mark.parametrize("check", "01")
def test_values(check, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", check)
    body = switch(f"{case}\nout[0] = r" for case in VALUES)
    main, out = kernel("out: T[[1], I64], case: I64, n: I64", body, _HELPERS), np.zeros(1, np.int64)
    for number, (case, expected) in enumerate(VALUES.items()):
        main(out, number, 3)
        assert out[0] == expected, case
    for outside in (1, 4):
        with pytest.raises(KernelError, match=r"out of range \[0, 2\)") as caught:
            main(out, len(VALUES) - 1, outside)
        assert "a[n - 2]" in line_of(caught.value)


def test_each_core_has_its_own():
    main = kernel(
        "out: T[[3, 8], I64]",
        """
        a = pair(1)
        with pl.section_cube():
            a[0] = 9
            out[2, 0] = a[0]
        with pl.section_vector():
            a[0] += pl.get_subblock_idx()
            out[pl.get_subblock_idx(), 0] = a[0]
        """,
        _HELPERS,
    )
    main(out := np.zeros((3, 8), np.int64))
    assert out[:, 0].tolist() == [1, 2, 9]


UNDEFINED = TensorCases(
    {
        "another element": """
            counts = pl.array(4, dtype=F32)
            counts[1] = 1.0
            counts[n] = 2.0  # fix
            y[0, 0] = counts[n]
        """,
        "an earlier trip": """
            for i in pl.range(2):
                fresh = pl.array(4, dtype=F32)
                fresh[n] = 2.0  # fix
                if i == 0:
                    fresh[n] = 1.0
                y[0, i] = fresh[n]
        """,
        "unused": """
            idle = pl.array(4, dtype=F32)
            idle[n] = 2.0  # fix
            dropped = idle[n]
        """,
    }
)


@pytest.mark.parametrize(
    ("case", "name", "severity", "iteration"),
    [
        ("another element", "counts", "error", ()),
        ("an earlier trip", "fresh", "error", (1,)),
        ("unused", "idle", "warning", ()),
    ],
)
def test_a_read_before_any_write(case, name, severity, iteration):
    (finding,) = UNDEFINED.faulty(case, 3)
    assert (finding.kind, finding.severity, finding.iteration) == ("undefined", severity, iteration)
    assert f"element 3 of the array '{name}'" in finding.message
    assert lines_of(finding)[0].endswith(f"= {name}[n]")
    assert UNDEFINED.y[0, 1] == 0


@pytest.mark.parametrize(
    ("statement", "error", "phrase"),
    [
        ("pl.array(2, dtype=I32)", InvalidOperation, "assigned to a name"),
        ("bump(pl.array(2, dtype=I32), 0)", InvalidOperation, "assigned to a name"),
        ("a[0] = pl.array(2, dtype=I32)", InvalidOperation, "assigned to a name"),
        ("b = pl.array(0, dtype=I32)", InvalidArgument, "must be positive"),
        ("b = pl.array(2**20, dtype=I32)", OutOfRange, "limited to"),
        ("b = pl.array(n, dtype=I32)", InvalidType, "constant integer"),
        ("b = pl.array(True, dtype=I32)", InvalidType, "constant integer"),
        ("b = pl.array(2, I32)", InvalidArgument, "too many"),
        ("b = pl.array(2, dtype=F4)", InvalidType, "storage type"),
        ("a[2] = 0", OutOfRange, "index 2 is out of range"),
        ("b = a[-1]", OutOfRange, "index -1 is out of range"),
        ("b = a[0, 1]", InvalidShape, "one index"),
        ("b = a[0:1]", InvalidType, "integer scalar"),
        ("b = a[1.0]", InvalidType, "integer scalar"),
        ("a[0] = a", InvalidType, "expected a scalar"),
        ("takes(a)", InvalidType, "takes Vec tiles and scalars"),
        ("makes()", NotSupported, "not supported inside"),
    ],
)
def test_refused(statement, error, phrase):
    with pytest.raises(error, match=phrase):
        kernel("n: I64", f"a = pair(0)\n{statement}", _HELPERS)(0)


def test_releases():
    main = kernel("n: pl.DT_INT64", "a = pl.array(2, dtype=I32)")
    expect_verdicts(main, "refuse run run", "pl.array", "pl.struct")
