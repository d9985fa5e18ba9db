"""Python's operators on registers, and names that `vf` lacks, say which op to use."""

import inspect
import math
import re

import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from pypto_mlir.frontend import register_advice
from support.kernels import line_of
from support.vector_programs import VectorProgram

ADVICE = {
    "y = -x": "vf.neg",
    "y = +x": "vf.move",
    "y = ~x": "vf.not_",
    "y = x + x": "vf.add",
    "x += 1": "vf.adds",
    "y = x - x": "vf.sub",
    "y = x - n": "vf.adds",
    "y = 1 - x": "vf.neg",
    "y = x * x": "vf.mul",
    "y = 2 * x": "vf.muls",
    "y = x / x": "vf.div",
    "y = x / 2": "vf.muls",
    "y = 1 / x": "vf.div",
    "y = x // x": "vf.div",
    "y = x % 2": "vf.div",
    "y = x ** 2": "vf.mul",
    "y = x @ x": "vf.mul",
    "y = x & 1": "vf.and_",
    "y = m | m": "vf.or_",
    "y = x ^ x": "vf.xor",
    "y = x << 1": "vf.shift_left",
    "y = x >> x": "vf.shift_right",
    "y = x == 0": "vf.eq",
    "y = x != x": "vf.ne",
    "y = x < x": "vf.lt",
    "y = x <= 1": "vf.le",
    "y = 0 > x": "vf.gt",
    "y = x >= x": "vf.ge",
    "y = m != m": "vf.xor",
    "y = not m": "vf.not_",
    "y = m and m": "vf.and_",
    "y = m or m": "vf.or_",
    "y = x if m else x": "vf.select",
    "y = abs(x)": "vf.abs",
    "y = max(x, 0)": "vf.maxs",
    "y = pl.min(x, x)": "vf.min",
    "y = math.exp(x)": "vf.exp",
    "y = vf.divs(x, 2.0, m)": "vf.muls",
    "y = vf.rsqrt(x, m)": "vf.sqrt",
    "y = vf.where(m, x, x)": "vf.select",
    "y = vf.compare(x, x, m)": "vf.eq",
    "y = vf.lts(x, 0, m)": "vf.lt",
}


@pytest.mark.parametrize("line", ADVICE)
def test_a_refusal_names_the_op(line):
    program = VectorProgram(
        f"x, m = vf.load_align(a), everything\n{line}", {"a": pl.DT_INT32}, math=math
    )
    with pytest.raises(CompileError, match=rf"; .*{ADVICE[line]}\b") as caught:
        program()
    assert line_of(caught.value) == line


def test_advice_names_only_ops_that_exist():
    advised = set(re.findall(r"\bvf\.(\w+)", inspect.getsource(register_advice)))
    assert advised <= vars(pl.vf).keys()
    assert not any(hasattr(pl.vf, name) for name in register_advice.FOR_MISSING_NAMES)
