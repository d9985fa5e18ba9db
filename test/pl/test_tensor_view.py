"""`pl.tensor_view`: a window with the strides of its tensor."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pypto_mlir import CompileError, KernelError, KernelWarning
from pypto_mlir.errors import InvalidFormat, InvalidShape, InvalidType
from support.data import WILD
from support.kernels import kernel, switch

WINDOWS = [
    "view = pl.tensor_view(x, [i, j], [4, 8])",
    "view = pl.tensor_view(x, i * x.shape[1] + j, [4, 8])",
    "view = pl.tensor_view(pl.tensor_view(x, [i, -1], [i + 4, 9]), [0, j + 1], shape=[4, 8])",
    "view = pl.tensor_view(pl.make_tensor(x, [5, 20], [40, 1]), [i, j], [4, 8])",
]


@pytest.fixture(scope="module")
def window():
    """Copies a window to `y`, and then sets its element [1, 2] to its own first extent."""
    run = kernel(
        "case: I64, x: T[[N, N], I32], y: T[[4, 8], I32], i: I64, j: I64",
        "view = pl.tensor_view(y, 0, [4, 8])\n"
        + switch(WINDOWS)
        + "t = tile([4, 8], I32)\npl.load(t, view, [0, 0])\npl.system.bar_all()\n"
        + "pl.store(y, t, [0, 0])\nview[1, 2] = -view.shape[0]",
    )

    def launch(case, i, j):
        x, y = np.arange(200, dtype=np.int32).reshape(10, 20), np.zeros((4, 8), np.int32)
        run(case, x, y, i, j)
        return x, y

    launch.kernel = run
    return launch


@pytest.mark.parametrize("check", ["0", "1"])
def test_a_window_has_the_strides_of_its_tensor(window, monkeypatch, check):
    monkeypatch.setenv("PYPTO_CHECK", check)
    original = np.arange(200).reshape(10, 20)
    for case, step in enumerate([1, 1, 1, 2]):
        x, y = window(case, 1, 5)
        assert_array_equal(y, original[::step][1:5, 5:13])
        assert np.argwhere(x != original).tolist() == [[2 * step, 7]]
        assert x[2 * step, 7] == -4


def test_a_window_is_bounded_by_the_buffer_alone(window):
    assert window(0, 0, 16)[1][0].tolist() == list(range(16, 24))
    for i in set(WILD) - {-1, 0}:
        with pytest.warns(KernelWarning, match="outside a tensor"):
            assert not window(0, i, 0)[1].any()


def test_a_write_through_a_window_is_a_write_of_the_argument(window):
    (x := np.zeros((10, 20), np.int32)).flags.writeable = False
    with pytest.raises(CompileError, match="'x' is read-only"):
        window.kernel(0, x, np.zeros((4, 8), np.int32), 0, 0)


def test_checked_mode_keeps_an_access_within_the_window():
    body = "pl.tensor_view(x, [1, 1], [2, 2])[0, 2] = 1"
    with pytest.raises(KernelError, match=r"on axis 1 of .*, whose extent is 2"):
        kernel("x: T[[4, 4], I32]", body, decorator="pl.jit(sanitizer=True)")(np.zeros((4, 4), "i"))


def test_set_stride_belongs_to_the_tensor_under_any_name_but_not_to_its_views():
    run = kernel(
        "x: T[[100, 16], I32], y: T[[6, 16], I32]",
        """
        t, alias = tile([2, 16], I32), x
        pl.set_stride(x, [80, 1])
        sources = (alias, pl.tensor_view(x, 0, [100, 16]), pl.make_tensor(x, [100, 16], None))
        for k in pl.range(3):
            pl.load(t, sources[k], [3, 0])
            pl.store(y, t, [2 * k, 0])
        """,
    )
    x = np.arange(1600, dtype=np.int32).reshape(100, 16)
    run(x, y := np.zeros((6, 16), np.int32))
    assert_array_equal(y, x[[3, 8, 3, 4, 3, 4]])


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ("pl.make_ptr(x), 0, [2, 2]", InvalidType, "needs a tensor"),
        ("tile([1, 8], I32), 0, [2, 2]", InvalidType, "needs a tensor"),
        ("x, [0], [2, 2]", InvalidShape, "1 offsets for a tensor of rank 2"),
        ("x, [0, 0], [2]", InvalidShape, "a shape of rank 1"),
        ("x, 0.5, [2, 2]", InvalidType, "integer scalar"),
        ("pl.make_tensor(x, [4], dtype=F4), 0, [2]", InvalidType, "sub-byte"),
        ("packed, 0, [16, 16]", InvalidFormat, "NZ tensor"),
    ],
)
def test_refusals(arguments, error, message):
    parameters = "x: T[[4, 4], I32], packed: T[[32, 32], F16, pl.NZ]"
    with pytest.raises(error, match=message):
        kernel(parameters, f"pl.tensor_view({arguments})").definition.translate()
