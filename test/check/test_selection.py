"""Choosing checks, and instrumented IR that meets further passes. One kernel has every mistake."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import CompileError, Pipeline
from pypto_mlir.dialects import check, pl
from pypto_mlir.dialects.effects import INSTRUMENTATION, touched_state
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.driver import schedule_in
from pypto_mlir.runtime.launch.executable import Executable
from support.checked_cases import findings_of, lines_of
from support.kernels import kernel

_BODY = """
@pl.vector_function
def body(src, dst, never, n):
    everything = vf.create_mask(dtype=F32)
    for k in pl.range(n):
        tail = vf.update_mask(n - 64)
        vf.store_align(dst, vf.full(1.0), tail)
        again = vf.add(vf.load_align(dst), vf.load_align(src), everything)
        vf.mem_bar(mode=pl.MemBarMode.VV_ALL)
        garbage = vf.squeeze(vf.load_align(never), everything)
        mixed = vf.select(again, garbage, vf.update_mask(8))
        first = vf.reduce_max(mixed, everything)
        second = vf.reduce_max(mixed, everything)
        vf.store_align(dst, vf.add(first, second, everything), everything)
        vf.mem_bar(mode=pl.MemBarMode.VV_ALL)
"""
MISTAKES = kernel(
    "x: T[[2, 64], F32], n: I64",
    """
    src, dst = tile([1, 64], F32), tile([1, 64], F32, addr=256)
    never = tile([1, 64], F32, addr=512)
    for row in pl.range(3):
        empty = src[n:, :]
        pl.neg(empty, empty)
        pl.load(src, x, [row, 0])
        body(src, dst, never, n)
        pl.system.bar_all()
    half = (1 - n) // 2
    pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=0)
    """,
    _BODY,
)

EXPECTED = {
    "portability": [("portability", "half = (1 - n) // 2", (), 1)],
    "traps": [("integer-trap", "tail = vf.update_mask(n - 64)", (0, 0), 6)],
    "quirks": [("quirk", "garbage = vf.squeeze(", (0, 1), 5)],
    "hazards": [("mem-bar", "again = vf.add(", (0, 0), 6)],
    "extents": [("bounds", "empty = src[n:, :]", (0,), 3), ("bounds", "pl.load(src", (2,), 1)],
    "races": [("race", "again = vf.add(", (0,), 3), ("sync", "pl.system.sync_src(", (), 1)],
    "undefined": [("undefined", "first = ", (0, 0), 6), ("undefined", "second = ", (0, 0), 6)],
}
"""For each check: the kind, the start of the line, the first iteration and the count."""


def translated():
    return pypto_mlir.translate(MISTAKES)


def findings_under(pipeline, module=None, blocks=1):
    """The public API refuses `check` ops as input, so this goes beneath it."""
    module = module or translated()
    (op,) = (op for op in module.ops if isinstance(op, pl.KernelOp))
    executable = Executable(module, op, pipeline)
    return findings_of(executable.launch, (np.ones((2, 64), np.float32), 2), blocks)


@cache
def all_findings():
    return findings_under(Pipeline.host(check=True))


def assert_are_those_of(findings, checks):
    expected = [row for name in checks for row in EXPECTED[name]]
    assert len(findings) == len(expected)
    for kind, line, iteration, count in expected:
        (found,) = (f for f in findings if f.kind == kind and lines_of(f)[0].startswith(line))
        assert (found.iteration, found.count) == (iteration, count)


def test_all_checks_together():
    assert_are_those_of(all_findings(), EXPECTED)


@pytest.mark.parametrize(
    "checks",
    [*((name,) for name in EXPECTED), ("undefined", "races"), ("hazards", "extents", "races")],
    ids="+".join,
)
def test_a_selection_gives_its_own_findings_and_no_others(checks):
    findings = findings_under(Pipeline.host(checks=checks))
    assert_are_those_of(findings, checks)
    assert findings == [finding for finding in all_findings() if finding in findings]


def test_the_load_warns_for_itself_unless_extents_are_checked():
    def own_warnings(name):
        compiled = pypto_mlir.compile(translated(), pipeline=Pipeline.host(checks=[name]))
        report = pypto_mlir.Report()
        findings_of(lambda: compiled(np.ones((2, 64), np.float32), 2, report=report))
        return [warning for warning in report.warnings if not warning.findings]

    assert len(own_warnings("traps")) == 1
    assert own_warnings("extents") == []


@pytest.mark.parametrize("name", EXPECTED)
def test_a_check_asks_only_for_what_it_needs(name):
    lowered = pypto_mlir.transform(translated(), Pipeline.host(checks=(name,)))
    schedule = schedule_in(lowered, abi.entry_symbol("main"))
    assert schedule.serial == (name in ("races", "undefined"))
    assert bool(schedule.instrumentation_bytes) == (name == "undefined")


LATER_BLOCKS = kernel(
    "x: T[[8, 64], F32]",
    """
    row, block = tile([1, 64], F32), pl.get_block_idx()
    for k in pl.range(3000 if block < 4 else 1):
        pl.expands(row, 1.0)
    if block >= 30:
        pl.store(x, row, [8, 0])
    pl.store(x, row, [block, 0])
    """,
)


def test_findings_do_not_depend_on_the_threads(monkeypatch):
    """The first blocks are slow, so later ones come to their mistakes first."""
    pipeline = Pipeline.host(checks=("extents",))
    compiled = pypto_mlir.compile(pypto_mlir.translate(LATER_BLOCKS), pipeline=pipeline)
    for threads in "1248" * 5:
        monkeypatch.setenv("PYPTO_NUM_THREADS", threads)
        findings = findings_of(compiled[32], np.ones((8, 64), np.float32))
        assert [(f.core, f.count) for f in findings] == [
            ("vector core 8", 24),
            ("vector core 30", 2),
        ]


def test_the_option_in_a_pipeline_text():
    assert Pipeline.parse("host-pipeline{checks=races,extents}") == Pipeline.host(
        checks=("extents", "races")
    )
    assert Pipeline.host(checks=tuple(EXPECTED)) == Pipeline.host(check=True)
    assert Pipeline.host(checks=()) == Pipeline.host()


@pytest.mark.parametrize("text", ["host-pipeline{checks}", "host-pipeline{checks=}"])
def test_a_slip_does_not_turn_the_checks_off(text):
    with pytest.raises(CompileError, match="the option 'checks' needs a list"):
        Pipeline.parse(text)


@pytest.mark.parametrize("option", ["check", "optimize"])
def test_a_switch_takes_no_text(option):
    with pytest.raises(CompileError, match=f"'{option}' takes True or False, not 'false'"):
        Pipeline.host(**{option: "false"})


@pytest.mark.parametrize("checks", [("races", "race"), "race", ("loops",), (1,), True])
def test_an_unknown_check_is_refused_with_the_list(checks):
    with pytest.raises(
        CompileError, match="portability, traps, quirks, hazards, extents, races, undefined"
    ):
        Pipeline.host(checks=checks)


def instrumented(**options):
    pipeline = Pipeline.host(**options)
    last = [name for name in pipeline.names if name.startswith("check-")][-1]
    return pypto_mlir.transform(translated(), pipeline.until(last))


def test_every_check_op_declares_its_effects():
    for cls in check.CHECK.operations:
        assert issubclass(cls, check.CheckOp)
    ops = [op for op in instrumented(check=True).walk() if isinstance(op, check.CheckOp)]
    silent = {op.name for op in ops if INSTRUMENTATION not in touched_state(op)}
    assert silent == {"check.tile_bounds"}


@pytest.mark.parametrize("passes", ["cse", "licm", "dce", "licm,cse,dce,licm"])
def test_stock_passes_change_no_finding(passes):
    before = instrumented(check=True)
    after = pypto_mlir.transform(before, Pipeline.parse(passes))
    is_unchanged = pypto_mlir.to_text(after) == pypto_mlir.to_text(before)
    assert is_unchanged == (passes == "dce")  # Our own passes have left nothing dead.
    assert findings_under(Pipeline.parse("convert-to-vector-llvm"), after) == all_findings()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"check": True}, {"check": True}),
        ({"check": True}, {}),
        ({"check": True, "optimize": False}, {}),
        ({"checks": ("portability", "races")}, {"check": True}),
    ],
    ids=str,
)
def test_a_second_trip_through_the_pipeline_reports_nothing_twice(first, second):
    text = pypto_mlir.to_text(instrumented(**first), locations=True)
    assert_are_those_of(findings_under(Pipeline.host(**second), pypto_mlir.parse(text)), EXPECTED)


@pytest.mark.parametrize(
    "pipeline", ["convert-to-vector-llvm", "host-pipeline", "host-pipeline{check=true}"]
)
def test_instrumented_ir_of_the_first_release(pipeline):
    path = Path(__file__).parents[1] / "compat" / "instrumented" / "markers.mlir"
    text = path.read_text()
    findings = findings_under(Pipeline.parse(pipeline), pypto_mlir.parse(text, str(path)))
    expected = [line.removeprefix("//= ") for line in text.splitlines() if line.startswith("//= ")]
    expected = [line for line in expected if not line.endswith("[constant]")]  # The frontend warns.
    findings = [f for f in findings if f.kind != "quirk"]  # That release had no such check.
    found = [f"{f.position.line} {f.iteration} {f.count} {f.headline}" for f in findings]
    assert sorted(found) == sorted(expected)  # Errors come first, and some are warnings now.
