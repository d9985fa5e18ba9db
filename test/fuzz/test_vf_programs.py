"""Random vector functions against the models. `python test/fuzz vf` runs any range of seeds."""

import re

import numpy as np
import pytest

from fuzz.vf_programs import PROGRAMS_PER_KERNEL, SHORT_PROGRAMS, Program, failures
from pypto_mlir.frontend.operation import OPERATIONS
from reference.vf.special import CTRL_AT_LAUNCH


@pytest.mark.parametrize("first", range(0, SHORT_PROGRAMS, PROGRAMS_PER_KERNEL))
def test_random_programs(first):
    reports = failures(range(first, first + PROGRAMS_PER_KERNEL))
    assert not reports, "\n".join(reports)


def test_the_generator_reaches_every_operation():
    text = "".join(Program(seed).source for seed in range(1000))
    operations = {name for name in OPERATIONS.values() if name.startswith("vf.")}
    assert operations - set(re.findall(r"vf\.\w+", text)) == set()
    assert {"for", "while", "if", "else", "break", "continue"} <= set(re.findall(r"\w+", text))


@pytest.mark.parametrize("byte", [0, 12288, 32767])
def test_one_wrong_bit_is_noticed(byte):
    program = Program(0)
    expected = program.expected(program.initial_memory(0), 5, 1.5, CTRL_AT_LAUNCH)
    wrong = expected ^ (np.arange(expected.size) == byte).astype(np.uint8)
    with pytest.raises(AssertionError):
        program.compare(wrong, expected)
