"""The quick part of `python test/fuzz mutants`."""

import pytest

from fuzz.example_mutants import lines_named, mutants_of, run


@pytest.mark.parametrize(
    ("example", "mistake"),
    [
        ("histogram", "misplace a tile"),
        ("histogram", "widen a valid shape"),
        ("softmax", "mask an accumulator"),
        ("layer_norm", "swap a mask"),
    ],
)
def test_a_mutant_is_named_at_its_line(example, mistake):
    mutant = next(mutant for mutant in mutants_of(example) if mistake in mutant.name)
    diagnostics, _ = run(mutant)
    assert any(mutant.line in lines_named(diagnostic) for diagnostic in diagnostics)
