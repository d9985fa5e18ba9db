"""Any text gives a diagnostic or runs safely. `python test/fuzz ir` runs a longer campaign."""

import os
import random
from collections import Counter

import pytest

import pypto_mlir
from fuzz.ir_mutants import mutant
from fuzz.ir_runner import compiled, read, run_in_child
from pypto_mlir import CompileError, KernelError


def test_mutants_are_refused_or_valid():
    verdicts = Counter(read(mutant(random.Random(seed))) is None for seed in range(60))
    assert min(verdicts[True], verdicts[False]) > 2


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_valid_mutants_run_safely():
    outcomes, rng = [], random.Random(0)
    while len(outcomes) < 3:
        if module := read(text := mutant(rng)):
            outcomes.append(run_in_child(module, rng))
            assert not outcomes[-1].startswith("FAILED"), f"{outcomes[-1]}\n{text}"


def test_a_counter_that_would_wrap_round_faults():
    kernel = compiled("""(%stop: i8, %step: i8) {
      %c0 = arith.constant 0 : i8
      scf.for %i = %c0 to %stop step %step : i8 { pl.printf [%i] format("%d ") }""")
    assert kernel(127, 127).output.endswith("\n0 ")
    assert kernel(120, 60).output.endswith("\n0 60 ")
    with pytest.raises(KernelError, match="above 127, but the last increment adds 64 to 64"):
        kernel(127, 64)


def test_structs_may_outgrow_a_thread_s_stack():
    made = (f'%s{i} = pl.make_struct : !pl.struct<"S", a: 32768xi64>' for i in range(40))
    used = (
        f"""pl.set_field %s{i}, %n index(%n) field("a")
        %v{i} = pl.get_field %s{i} index(%m) field("a") : i64
        pl.printf [%v{i}] format("%d")"""
        for i in range(40)
    )
    kernel = compiled("\n".join(["(%n: i64, %m: i64) {", *made, *used]))
    assert kernel[2](7, 7).output == f"=> Vec 0\n{'7' * 40}\n=> Vec 1\n{'7' * 40}"


@pytest.mark.parametrize("name", ["pipe", "nul\\00"])
def test_a_location_need_not_name_a_file(name, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(CompileError, match=r":1:1: error: 'vf.clear_spr' can only be used"):
        compiled(f'() {{ vf.clear_spr loc("{tmp_path}/{name}":1:1)')


@pytest.mark.parametrize(
    "text",
    [
        "pl.trap loc(" + 'callsite("a":1:1 at ' * 1300 + "unknown" + ")" * 1301,
        "#a0 = []\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(4000)),
    ],
    ids=["locations", "aliases"],
)
def test_nesting_that_the_parser_would_survive_is_limited_too(text):
    with pytest.raises(CompileError, match="nested too deeply"):
        pypto_mlir.parse(text)
