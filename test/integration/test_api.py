"""The compiler as a library."""

import gc
import os
import runpy
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from xdsl.builder import ImplicitBuilder
from xdsl.dialects import arith, llvm, math, scf
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, i1, i32, i64
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

import pypto_mlir
from pypto_mlir import CompileError, KernelError, Pipeline, Report
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import DataType
from support.cpus import needs_x86
from support.paths import EXAMPLES

DIVIDE = """\
pl.kernel @divide(%out: !pl.tensor<4xi64>, %by: i64) {
  %dividend = arith.constant 84 : i64
  %block = pl.get_block_idx : i64
  pl.printf [%by] format("by %d\\n")
  %quotient = pl.floordiv %dividend, %by : i64
  pl.setval %out[%block], %quotient
}
"""
CONVERSION = "convert-to-vector-llvm"


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


@pytest.fixture
def module():
    """Every test also shows that the caller's module is left alone."""
    module = pypto_mlir.parse(DIVIDE, "divide.mlir")
    text = pypto_mlir.to_text(module, locations=True)
    yield module
    assert pypto_mlir.to_text(module, locations=True) == text


def quotient(kernel, by=2):
    kernel(out := np.zeros(4, np.int64), by)
    return out[0]


def first(module, cls):
    return next(op for op in module.walk() if isinstance(op, cls))


class Edit(ModulePass):
    """All its instances look alike, so a cache must not go by the pass."""

    name = "edit"

    def __init__(self, change):
        self.change = change

    def apply(self, ctx, op):
        self.change(op)


def at_start(change):
    return Pipeline(Edit(change), Pipeline.host())


def test_importing_loads_no_compiler():
    code = "import sys, pypto_mlir; print({'xdsl', 'numpy', 'mlir'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_every_exported_name_exists():
    assert all(getattr(pypto_mlir, name).__doc__ for name in pypto_mlir.__all__)
    assert not hasattr(pypto_mlir, "keep_only")


def test_a_launch_reports_warnings_and_output(module):
    report = pypto_mlir.compile(module)[5](out := np.zeros(4, np.int64), 4)
    assert out.tolist() == [21] * 4
    assert report.output == "".join(f"=> Vec {block}\nby 4\n" for block in range(5))
    assert [warning.position[:2] for warning in report.warnings] == [("divide.mlir", 6)]


def test_a_fault_is_raised_and_keeps_the_output(module):
    with pytest.raises(KernelError, match="division by zero") as raised:
        pypto_mlir.compile(module)(np.zeros(4, np.int64), 0, report=(report := Report()))
    assert raised.value.position[:2] == ("divide.mlir", 5)
    assert report.output == "=> Vec 0\nby 0\n"


def test_text_as_editors_save_it():
    module = pypto_mlir.parse("\ufeff// 除法\r\n" + DIVIDE.replace("\n", "\r\n"))
    assert first(module, pl.FloorDivOp).location.line.data == 6


def test_a_kernel_is_chosen_by_name():
    module = pypto_mlir.parse(DIVIDE + DIVIDE.replace("@divide", "@other").replace("84", "10"))
    assert quotient(pypto_mlir.compile(module, "other")) == 5
    with pytest.raises(CompileError, match=r"by name \(this module has divide, other\)"):
        pypto_mlir.compile(module)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda m: pypto_mlir.compile(DIVIDE), r"ModuleOp, not str; pypto_mlir.parse\(\)"),
        (lambda m: pypto_mlir.parse(DIVIDE.encode()), "must be a str, not bytes"),
        (lambda m: pypto_mlir.compile(m, "devide"), "did you mean 'divide'"),
        (lambda m: pypto_mlir.compile(ModuleOp([])), "this module defines no kernel"),
        (lambda m: pypto_mlir.compile(m, pipeline=Pipeline()), f"lacks '{CONVERSION}'"),
        (lambda m: pypto_mlir.compile(m)[0], "must be a positive integer"),
        (lambda m: pypto_mlir.compile(m)(np.zeros(4), 1), "'out' has a dtype mismatch"),
        (lambda m: pypto_mlir.to_llvm_ir(m, Pipeline.host(cpu="z80")), "unknown CPU 'z80'"),
        (lambda m: Pipeline(Edit), "instances of xDSL's ModulePass"),
        (lambda m: Pipeline.host().until("vf-legalise-masks"), "mean 'vf-legalize-masks'"),
    ],
)
def test_misuse_is_refused(module, mistake, message):
    with pytest.raises(CompileError, match=message):
        mistake(module)


@pytest.mark.parametrize("tool", ["trace", "profile"])
def test_code_that_needs_a_tool_s_log_does_not_run_without_it(tool):
    text = "pl.kernel @k() {\n  pl.barrier pipe(all) ATTRIBUTES\n}"
    subscribed = text.replace("ATTRIBUTES", f'{{pypto.clients = ["debug.{tool}"]}}')
    with pytest.raises(CompileError, match=f"<ir>:2:3: .*'debug.{tool}' cannot be run as input"):
        pypto_mlir.compile(pypto_mlir.parse(subscribed))
    plain, pipeline = text.replace("ATTRIBUTES", ""), Pipeline.parse(f"debug-{tool},host-pipeline")
    for build in (pypto_mlir.compile, pypto_mlir.to_object):
        with pytest.raises(CompileError, match="only its own tool can launch"):
            build(pypto_mlir.parse(plain), pipeline=pipeline)


def test_check_ops_do_not_run_as_input():
    loop = "pl.kernel @k(%n: i64) {\n  pl.for %i = %n to %n step %n { pl.trap }\n}"
    checked = pypto_mlir.transform(
        pypto_mlir.parse(loop), Pipeline.host(check=True).until("check-loops")
    )
    with pytest.raises(CompileError, match=r"'check\.\w+' cannot be run as input"):
        pypto_mlir.compile(checked)


def test_a_pipeline_is_edited_by_name():
    pipeline, edit = Pipeline.parse("pl-split-sections, vf-canonicalize"), Edit(print)
    assert pipeline.before("vf-canonicalize", edit).passes[1] is edit
    assert pipeline.after("vf-canonicalize", edit).passes[2] is edit
    assert pipeline.until("pl-split-sections").names == ["pl-split-sections"]
    assert pipeline.names == ["pl-split-sections", "vf-canonicalize"]


def test_each_stage_is_its_own_module_and_compiles(module):
    stages = list(pypto_mlir.stages(module))
    assert [stage.name for stage in stages] == Pipeline.host().names
    assert "pl.section" in pypto_mlir.to_text(stages[0].module)
    assert quotient(pypto_mlir.compile(stages[-2].module)) == 42
    assert pypto_mlir.to_llvm_ir(stages[-1].module) == pypto_mlir.to_llvm_ir(module)


@needs_x86
def test_assembly_is_for_the_pipeline_s_cpu(module):
    assert "idiv" in pypto_mlir.to_assembly(module, Pipeline.host(cpu="x86-64"))


@pytest.mark.parametrize("place", ["pl-split-sections", "vf-legalize-masks", CONVERSION])
def test_a_pass_is_never_skipped_for_the_cache(module, place):
    def dividing(dividend):
        def change(module):
            for op in module.walk():
                if isinstance(op, arith.ConstantOp) and op.value == IntegerAttr(84, i64):
                    op.value = IntegerAttr(dividend, i64)

        return pypto_mlir.compile(module, pipeline=Pipeline.host().after(place, Edit(change)))

    assert [quotient(dividing(dividend)) for dividend in (10, 20)] == [5, 10]


def test_arguments_are_checked_against_the_kernel_that_a_pass_leaves():
    def add_store(module):
        body = first(module, pl.KernelOp).body.block
        body.add_op(pl.SetValOp.make(body.args[0], [index := body.insert_arg(i64, 1)], index))

    module = pypto_mlir.parse("pl.kernel @idle(%x: !pl.tensor<4xi64>) { }")
    kernel = pypto_mlir.compile(module, pipeline=at_start(add_store))
    kernel(x := np.zeros(4, np.int64), 3)
    assert x.tolist() == [0, 0, 0, 3]
    with pytest.raises(CompileError, match="read-only"):
        kernel(np.frombuffer(bytes(32), np.int64), 3)


def _use_before_definition(module):
    (constant := first(module, arith.ConstantOp)).detach()
    Rewriter.insert_op(constant, InsertPoint.after(first(module, pl.SetValOp)))


def _add(make):
    def change(module):
        op = first(module, pl.FloorDivOp)
        Rewriter.insert_op(make(op.results[0]), InsertPoint.after(op))

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (_use_before_definition, "(?s)mlir:5:3: .* not defined before.*the pass 'edit' made"),
        (lambda m: Rewriter.erase_op(first(m, pl.FloorDivOp), safe_erase=False), "not defined"),
        (lambda m: first(m, pl.PrintfOp).properties.clear(), "'pl.printf' is malformed"),
        (_add(lambda x: pl.ModOp.make(x, x, to=i32)), 'see current operation: .*"pl.mod"'),
        (_add(lambda x: pl.CheckIndexOp.create(operands=[x])), "'pl.check_index' is malformed"),
        (lambda m: 1 / 0, "the pass 'edit' failed: ZeroDivisionError"),
    ],
)
def test_a_faulty_pass_gives_a_diagnostic(module, change, message):
    with pytest.raises(CompileError, match=message):
        pypto_mlir.compile(module, pipeline=at_start(change))


def _add_to_lowered(make):
    def change(module):
        op = first(module, arith.ConstantOp)
        Rewriter.insert_op(make(op.result), InsertPoint.after(op))

    return change


def _use_math(module):
    store = first(module, llvm.StoreOp)
    Rewriter.insert_op(word := llvm.PtrToIntOp(store.ptr), InsertPoint.before(store))
    Rewriter.insert_op(count := math.CtPopOp(word.output), InsertPoint.before(store))
    store.operands[0] = count.result


def _rename_callee(module):
    first(module, llvm.FuncOp).sym_name = StringAttr("elsewhere")


def _call_missing_function(module):
    module.body.block.add_op(
        llvm.FuncOp("missing", llvm.LLVMFunctionType([]), llvm.LinkageAttr("external"))
    )
    _add_to_lowered(lambda _: llvm.CallOp("missing"))(module)


@pytest.mark.parametrize(
    "change",
    [
        _use_math,
        _add_to_lowered(lambda _: pl.TrapOp.make()),
        _rename_callee,
        _call_missing_function,
        lambda module: module.attributes.clear(),
    ],
)
def test_a_faulty_pass_after_lowering_gives_a_diagnostic(module, change):
    pipeline = Pipeline.host().after(CONVERSION, Edit(change))
    with pytest.raises(CompileError):
        pypto_mlir.compile(module, pipeline=pipeline)
    if change is not _call_missing_function:  # A linker may yet find it.
        with pytest.raises(CompileError):
            pypto_mlir.to_llvm_ir(module, pipeline)


def test_ir_from_xdsl_s_own_arith_compiles_under_an_implicit_builder():
    kernel = pl.KernelOp.declare("least", [pl.TensorType(pl.TensorSpec((4,), DataType.INT64)), i32])
    with ImplicitBuilder(kernel.body) as (out, word):
        zero, wide = arith.ConstantOp(IntegerAttr(0, i64)), arith.ExtSIOp(word, i64)
        pl.SetValOp.make(out, [zero], arith.SelectOp(arith.CmpiOp(wide, zero, "slt"), wide, zero))
    module = ModuleOp([kernel])
    with ImplicitBuilder(bystander := Block()):
        compiled = pypto_mlir.compile(module)
    assert not bystander.ops
    assert [quotient(compiled, word) for word in (-7, 7)] == [-7, 0]


def test_built_ir_meets_the_limit_on_nesting():
    kernel = pl.KernelOp.declare("deep", [i1])
    inner = []
    for _ in range(2000):
        inner = [scf.IfOp(kernel.body.block.args[0], [], Region(Block([*inner, scf.YieldOp()])))]
    kernel.body.block.add_ops(inner)
    with pytest.raises(CompileError, match="nest at most"):
        pypto_mlir.compile(ModuleOp([kernel]))


def test_an_invalid_module_can_be_shown():
    kernel = pl.KernelOp.declare("broken", [])
    kernel.body.block.add_op(pl.SectionOp.create(regions=[Region(Block())]))
    assert '"pl.section"' in pypto_mlir.to_text(ModuleOp([kernel]))


def test_threads_share_a_module_and_a_kernel(module):
    shared = pypto_mlir.compile(module)

    def work(by):
        pypto_mlir.transform(module, Pipeline.parse("pl-split-sections"))
        own = pypto_mlir.compile(pypto_mlir.parse(DIVIDE.replace("84", "60")))
        reports = [shared[2](np.zeros(4, np.int64), by).output for _ in range(20)]
        return quotient(own, by), set(reports)

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(1, 5)))
    assert results == [(60 // n, {f"=> Vec 0\nby {n}\n=> Vec 1\nby {n}\n"}) for n in range(1, 5)]
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_while_a_thread_compiles_can_compile(module):
    inherited, started = pypto_mlir.compile(module), threading.Event()
    pipeline = at_start(lambda _: started.set())
    (thread := threading.Thread(target=pypto_mlir.to_llvm_ir, args=(module, pipeline))).start()
    started.wait()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(60)
            own = pypto_mlir.compile(pypto_mlir.parse(DIVIDE.replace("84", "8")))
            os._exit(quotient(own) + quotient(inherited[4]) if gc.isenabled() else 1)
        finally:
            os._exit(1)
    thread.join()
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 4 + 42


@pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")
@pytest.mark.parametrize("is_cached", [False, True])
def test_dropping_a_kernel_unmaps_its_code(module, is_cached, tmp_path, monkeypatch):
    def is_executable(address):
        for line in Path("/proc/self/maps").read_text().splitlines():
            span, permissions = line.split()[:2]
            if "x" in permissions and address in range(*(int(end, 16) for end in span.split("-"))):
                return True
        return False

    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    if is_cached:
        pypto_mlir.compile(module)
    kernel = pypto_mlir.compile(module)[2]
    address = kernel._executable._entry_address
    assert quotient(kernel) == 42
    assert is_executable(address)
    del kernel
    assert not is_executable(address)


@pytest.mark.parametrize("expression", ["x", "maximum(-x * y - 2, y) / sqrt(abs(y))"])
def test_the_example_compiles_other_expressions(expression):
    example = runpy.run_path(EXAMPLES / "expressions.py")
    x, y, out = np.random.default_rng(1).normal(size=(3, 5, 64)).astype(np.float32)
    pypto_mlir.compile(example["build"](expression, ["x", "y"]))[2](x, y, out)
    np.testing.assert_array_equal(out, eval(expression, {**vars(np), "x": x, "y": y}))
