"""Mistakes that no check sees, planted in the examples. The debugger must lead to each line."""

import contextlib
import io
import re
import sys
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import pypto_mlir
from support.kernels import load
from support.paths import EXAMPLES


class Bug(NamedTuple):
    example: str
    output: str
    right: str
    wrong: str
    """The text that replaces the last occurrence of `right`."""
    clue: str
    """What the step at the bug's line must say, as a pattern."""
    pattern: str = ""
    """What `mismatch` must find in common. Without one, the tool is `first_nan`."""
    data: tuple[str, str] = ("", "")
    """A change to the example's inputs that brings the bug out."""


BUGS = {
    "an accumulator under the tail's mask": Bug(
        "softmax",
        "y",
        "vf.add(total, weight, everything)",
        "vf.add(total, weight, tail)",
        "a mask zeroed this lane",
        "one store wrote them",
    ),
    "no maximum is subtracted": Bug(
        "softmax",
        "y",
        "vf.exp_sub(x, largest, tail)",
        "vf.exp(x, tail)",
        "weight = inf",
        data=("normal(0, 4,", "normal(0, 40,"),
    ),
    "the last pass drops the tail": Bug(
        "softmax",
        "y",
        "weight = vf.div(weight, total, tail)",
        "weight = vf.div(weight, total, vf.update_mask(columns // 64 * 64 - column))",
        "a mask zeroed this lane",
        "the tail lanes",
    ),
    "the gain is always read from its start": Bug(
        "layer_norm",
        "y",
        "vf.load_align(gain, column)",
        "vf.load_align(gain, 0)",
        r"from gain\[0, 0\]",
        "axis 1 is 64:1001",
    ),
    "the variance counts the lanes past the row": Bug(
        "layer_norm",
        "y",
        "centered = vf.sub(x, mean, tail)\n            squares",
        "centered = vf.sub(x, mean, everything)\n            squares",
        r"column = 960.*of x = 0\.0",
        "one store wrote them",
        data=("normal(3, 2,", "normal(30, 2,"),
    ),
    "the epsilon has the wrong sign": Bug(
        "layer_norm",
        "y",
        "vf.adds(variance, EPSILON,",
        "vf.adds(variance, -EPSILON,",
        r"variance = -1e-05",
        data=("    y = np.empty_like(x)", "    y = np.empty_like(x)\n    x[7] = 0"),
    ),
    "a tile of b is loaded from the row's offset": Bug(
        "matmul",
        "c",
        "pl.load(b_tile, b, [step, column])",
        "pl.load(b_tile, b, [step, 0])",
        r"from b\[\d+, 0\]",
        "axis 1 is 128:201",
    ),
    "the odd codes go to the wrong byte": Bug(
        "quantize_fp8",
        "codes",
        "layout=Layout.TWO",
        "layout=Layout.ONE",
        "the op puts a zero here",
        "every second lane: the odd ones",
    ),
    "the second vector core sees too few keys": Bug(
        "flash_attention",
        "out",
        "row + own_row + 1 - start",
        "row + 1 - start",
        r"vector core 1.*start = 0",
        "vector cores",
    ),
    "an empty bag divides by zero": Bug(
        "embedding_bag", "means", "total / max(stop - start, 1)", "total / (stop - start)", "nan"
    ),
    "the upper experts are off by one": Bug(
        "expert_routing",
        "chosen",
        "else lane + WARP",
        "else lane + WARP - 1",
        r"the subtraction.*1, a constant",
        "off by -1",
    ),
    "the high bins are loaded from the low ones": Bug(
        "histogram",
        "counts",
        "high = vf.load_align(bins, 128)",
        "high = vf.load_align(bins, 0)",
        r"from bins\[0, 0\]",
        "axis 1 is in 128:256",
    ),
}


class Ended(Exception):
    pass


def variables_of_main(source):
    """Runs an example as far as its first comparison, and gives its variables."""
    found = {}

    def stop(*_, **__):
        found.update(sys._getframe(1).f_locals)
        raise Ended

    with (
        mock.patch.multiple(np.testing, assert_allclose=stop, assert_array_equal=stop),
        contextlib.redirect_stdout(io.StringIO()),
        pytest.raises(Ended),
    ):
        load(source).main()
    return found


@cache
def right_variables(source):
    """Other tests compare the examples with NumPy."""
    return variables_of_main(source)


def hunt(bug):
    source = (EXAMPLES / f"{bug.example}.py").read_text().replace(*bug.data)
    before, right, after = source.rpartition(bug.right)
    assert right
    with pypto_mlir.record() as run:
        output = variables_of_main(before + bug.wrong + after)[bug.output]
    line = before.count("\n") + 1
    if not bug.pattern:
        return line, run.first_nan()
    return line, run.mismatch(output, right_variables(source)[bug.output], atol=0)


@pytest.mark.parametrize("bug", BUGS.values(), ids=BUGS)
def test_the_tools_lead_to_the_line(bug):
    line, result = hunt(bug)
    if bug.pattern:
        assert any(bug.pattern in str(pattern) for pattern in result.patterns), result
    steps = result.explanation.steps if bug.pattern else result.steps
    at_the_line = [str(step) for step in steps if step.position.line == line]
    assert any(re.search(bug.clue, text, re.DOTALL) for text in at_the_line), result
