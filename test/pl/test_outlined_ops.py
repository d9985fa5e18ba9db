"""What holds for every op that is lowered to a call of an outlined function."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir.errors import KernelError
from pypto_mlir.lowering.pipeline import HostPipelinePass
from support.cpus import compiled_with
from support.tile_programs import PlacedTile, TileProgram, random_memory, zeroed_memory

F16 = pl.DT_FP16
STATEMENTS = [
    "pl.row_sum(out, src, src)",
    "pl.col_sum(out, src, src)",
    "pl.row_max(out, src, src)",
    "pl.argmin(words, src, src)",
    "pl.argmax(words, src, src, dim=1)",
    "pl.transpose(out, src)",
    "pl.gather(out, src, shorts, src)",
    "pl.gather(words, src, shorts, words, src, cmp_mode=4)",
    "pl.scatter(out, src, shorts)",
    "pl.gatherb(out, src, words)",
    "pl.gathermask(out, src, pattern_mode=6)",
    "pl.sort32(out, src, words)",
    "pl.mrgsort(out, src, block_len=64)",
    "pl.mrgsort2(src, src, out, out)",
    "pl.histogram(words, shorts, column, is_msb=False)",
]


def program_of(statements):
    return TileProgram(
        statements,
        "src out shorts",
        src=PlacedTile((1, 256), F16),
        out=PlacedTile((1, 256), F16, 8192),
        words=PlacedTile((1, 256), pl.DT_UINT32, 16384),
        shorts=PlacedTile((1, 256), pl.DT_UINT16),
        column=PlacedTile((32, 1), pl.DT_UINT8),
    )


@pytest.fixture(scope="module")
def program():
    return program_of(STATEMENTS)


@pytest.mark.parametrize("statement", STATEMENTS)
def test_huge_extents_fault_unless_the_range_is_empty(program, statement):
    for shape in [(1, 1 << 62), (2**63 - 1, 2**63 - 1)]:
        with pytest.raises(KernelError, match="runs outside on-chip memory"):
            program.run(statement, zeroed_memory(), shape)
    for shape in [(-(2**63), 1 << 62), (1 << 62, 0)]:
        assert not program.run(statement, zeroed_memory(), shape).any()


def test_a_cpu_without_fp16_instructions_gives_the_same_bytes(program):
    launch = compiled_with(program.kernel, cpu="x86-64")
    for case, statement in enumerate(STATEMENTS):
        if not statement.startswith(("pl.gather(out", "pl.gatherb")):  # These read stale bytes.
            memory = random_memory(np.random.default_rng(case), F16, tame=True)
            expected = program.run(statement, memory, (3, 256))
            launch(memory[None], case, 3, 256)
            np.testing.assert_array_equal(memory, expected, statement)


def test_each_outlined_function_is_emitted_once():
    module = program_of(STATEMENTS[:1] * 5).kernel.definition.translate().module
    HostPipelinePass().apply(None, module)
    assert sum("sum_rows" in function.sym_name.data for function in module.ops) == 1
