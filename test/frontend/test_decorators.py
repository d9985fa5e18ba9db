"""Decorators, annotations, keys and sizes that are refused, and calls made from the host."""

import re
import runpy
from dataclasses import dataclass

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.runtime.specialization_keys import TilingKeyField
from support.kernels import load

Out = pl.Tensor[[4], pl.DT_INT64]


class Key:
    Rows = TilingKeyField(bits=1, values=[1, 2])


def kernel(out: Out):
    out[0] = 1


def launch(source):
    load(source, Out=Out).kernel(np.zeros(4, np.int64))


def refused(message):
    return pytest.raises(CompileError, match=re.escape(message))


ON_THE_HOST = {
    "pl.jit(7)": "@pl.jit decorates a function, not int",
    "pl.vector_function(7)": "@pl.vector_function decorates a function, not int",
    "pl.vector_function(mode='mimd')": "is 'simd' or 'simt', not 'mimd'",
    "pl.vector_function(max_threads=32)": "max_threads belongs to mode='simt'",
    "pl.vector_function(kernel)(1)": "can only be called from a @pl.jit kernel",
    "pl.get_block_idx()": "works only inside a @pl.jit kernel",
    "pl.Vf.reg_tensor()": "'vf.reg_tensor' is a type name and cannot be called",
    "pl.jit(kernel, tiling_key=Key())": "tiling_key must be a class, not Key",
    "pl.jit(kernel, datatype=['out'])": "datatype must be a dict",
    "pl.jit(kernel, datatype={'x': 'io'})": "'x', which is not a parameter",
    "pl.jit(kernel, tiling_key=Key, datatype={'out': 'Rows'})": "conflicts with a tiling key",
    "pl.jit(kernel, datatype={'out': 'io'})[None, 1, {'out': int}]": "must be a pl.DT_* dtype",
}


@pytest.mark.parametrize("call", ON_THE_HOST)
def test_refused_on_the_host(call):
    with refused(ON_THE_HOST[call]):
        eval(call)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ("pl.Ptr[4]", "a pointer is annotated pl.Ptr[dtype]"),
        ("pl.Tensor[[4], pl.DT_INT64, 'NZ']", "takes a layout and a direction"),
    ],
)
def test_bad_annotations(annotation, message):
    with refused(message):
        launch(f"@pl.jit\ndef kernel(out: {annotation}): pass")


@pytest.mark.parametrize("parameters", ["*values", "value, **options"])
def test_a_helper_has_no_variadic_parameters(parameters):
    with refused("has * or ** parameters"):
        launch(f"def helper({parameters}): pass\n@pl.jit\ndef kernel(out: Out): helper(out)")


def test_calls_nest_to_a_limit():
    def chain(depth):
        helpers = "".join(f"def h{k}(out): h{k + 1}(out)\n" for k in range(1, depth))
        return f"{helpers}def h{depth}(out): out[0] = 1\n@pl.jit\ndef kernel(out: Out): h1(out)"

    launch(chain(64))
    with refused("calls may nest at most 64 deep"):
        launch(chain(65))


def test_branches_nest_to_a_limit():
    arms = "".join(f"    elif out[0] == {k}: out[1] = {k}\n" for k in range(1, 210))
    with refused("may nest at most 200 deep"):
        launch(f"@pl.jit\ndef kernel(out: Out):\n    if out[0] == 0: pass\n{arms}")


def test_statements_count_once_for_each_call():
    source = "def h0(out):\n" + "    pass\n" * 400 + "def h1(out):\n" + "    h0(out)\n" * 300
    with refused("limited to 100000 statements"):
        launch(f"{source}@pl.jit\ndef kernel(out: Out): h1(out)")


def test_a_duplicate_tiling_field_is_refused(tmp_path):
    (path := tmp_path / "tiling.py").write_text(
        "@dataclass\nclass T:\n    x: int\n    x: float\n"
        "@pl.jit\ndef kernel(out: Out, t: T): pass\nkernel(None, None)\n"
    )
    with refused("the duplicate field 'x'"):
        runpy.run_path(str(path), {"dataclass": dataclass, "pl": pl, "Out": Out}, "tiling")


def test_a_bad_setting_of_checked_mode_is_refused(monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "maybe")
    with refused("PYPTO_CHECK must be 0, 1 or strict, not 'maybe'"):
        pl.jit(kernel)(np.zeros(4, np.int64))
