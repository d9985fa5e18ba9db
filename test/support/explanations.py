"""Getting explanations, and what must hold of every one."""

import re

import numpy as np

import pypto_mlir
import pypto_mlir.language as pl
from support.kernels import kernel, suite


def _is_same(a, b):
    return a is None or b is None or a.dtype != b.dtype or a.tobytes() == b.tobytes()


def assert_consistent(explanation, array):
    """The replay has given the array's value, and each operand is what its step has made."""
    text = str(explanation)
    assert explanation.value.tobytes() == array[explanation.index].tobytes(), text
    assert "The replay gives it another value" not in text, text
    operands = (operand for step in explanation.steps for operand in step.operands)
    for operand in operands:
        # The steps of such a remark are for another trip.
        made = [step.value for step in operand.steps if "earlier " not in operand.remark]
        assert not made or any(_is_same(operand.value, v) for v in made), f"{operand} in\n{text}"


def inputs_of(explanation):
    """The row-major numbers of the elements of each array that it depends on."""
    return {name: np.flatnonzero(mask).tolist() for name, mask in explanation.inputs.items()}


def explained(launch, *arguments, of, at):
    """Records a launch, and explains an element of the argument `of`."""
    with pypto_mlir.record() as run:
        launch(*arguments)
    assert_consistent(found := run.explain(of, at), of)
    str(run.first_nan())
    return found


def in_threads(parameters, body, count):
    """A kernel that has some threads run `body` on its parameters."""
    names = ", ".join(re.findall(r"(\w+):", parameters))
    header = f'@pl.vector_function(mode="simt", max_threads={count})\ndef run({names})'
    launch = suite("with pl.section_vector()", f"run[{count}]({names})")
    return kernel(parameters, launch, suite(header, body), simt=pl.simt)
