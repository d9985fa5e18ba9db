"""`pypto_mlir.translate`: the module of a kernel, without a launch."""

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.runtime.specialization_keys import TilingKeyField


class Key:
    STEP = TilingKeyField(bits=2, values=[1, 5])


@pl.jit
def dynamic(x: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]):
    x[0] = x.shape[0]


@pl.jit
def static(x: pl.Tensor[[pl.STATIC, pl.DYNAMIC], pl.DT_INT64]):
    x[0, 0] = x.shape[0] * 10 + x.shape[1]


@pl.jit(tiling_key=Key, datatype={"x": "T"})
def keyed(x: pl.Ptr[pl.DT_INT64]):
    pl.make_tensor(x, [4], dtype=T)[0] = STEP  # noqa: F821


KEYS = {"STEP": 5, "x": pl.DT_INT64}


@pytest.mark.parametrize(
    ("kernel", "options", "shape", "signature", "first"),
    [
        (dynamic, {}, (7,), "!pl.tensor<?xi64>", 7),
        (static, {"shapes": {"x": (2, 9)}}, (2, 3), "!pl.tensor<2x?xi64>", 23),
        (static, {"shapes": {"x": np.array([4, 1])}}, (4, 3), "!pl.tensor<4x?xi64>", 43),
        (keyed, {"keys": KEYS}, (4,), "!pl.ptr<i64>", 5),
    ],
)
def test_the_module_prints_parses_and_runs(kernel, options, shape, signature, first):
    text = pypto_mlir.to_text(pypto_mlir.translate(kernel, **options))
    assert f"pl.kernel @{kernel.__name__}(%x: {signature})" in text
    pypto_mlir.compile(pypto_mlir.parse(text))(x := np.zeros(shape, np.int64))
    assert x.flat[0] == first


def test_each_call_gives_a_module_of_its_own():
    pypto_mlir.translate(dynamic).body.block.first_op.detach()
    assert "pl.kernel @dynamic" in pypto_mlir.to_text(pypto_mlir.translate(dynamic))


@pytest.mark.parametrize(
    ("kernel", "options", "message"),
    [
        ("dynamic", {}, "expected a @pl.jit kernel, not str"),
        (dynamic.__wrapped__, {}, "not function; a kernel is decorated"),
        (dynamic, {"shapes": {"x": (4,)}}, "no parameter 'x' has STATIC extents"),
        (dynamic, {"keys": {"STEP": 1}}, "'STEP' is neither a field of a tiling key nor"),
        (static, {}, r"api.py:\d+:\d+: error: .* as in shapes=\{'x': \(8, 64\)\}"),
        (static, {"shapes": [(2, 3)]}, "shapes must be a dict"),
        (static, {"shapes": {"x": 2}}, "must be a sequence of integers"),
        (static, {"shapes": {"x": (2.0, 3)}}, "must be a sequence of integers"),
        (static, {"shapes": {"x": np.zeros((2, 3), int)}}, "must be a sequence of integers"),
        (static, {"shapes": {"x": (2,)}}, "argument 'x' has rank 1"),
        (static, {"shapes": {"x": (0, 3)}}, "every extent must be positive"),
        (keyed, {}, r"missing \['STEP'\]"),
        (keyed, {"keys": KEYS | {"STEP": 2}}, r"not in its values \[1, 5\]"),
        (keyed, {"keys": KEYS | {"x": np.int64}}, r"must be a pl.DT_\* dtype"),
        (keyed, {"keys": KEYS | {"STEPS": 1}}, "did you mean 'STEP'"),
    ],
)
def test_mistakes_are_refused(kernel, options, message):
    with pytest.raises(CompileError, match=message):
        pypto_mlir.translate(kernel, **options)
