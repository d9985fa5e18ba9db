"""The threads that compile beside Python, and the short cuts that the lowering takes for speed."""

import dataclasses
import gc
import signal
import sys
import threading
import time

import pytest
from xdsl.dialects import arith, llvm
from xdsl.dialects.builtin import i64
from xdsl.ir import Block
from xdsl.irdl import IRDLOperation, irdl_op_definition, result_def
from xdsl.irdl.declarative_assembly_format import FormatProgram

from pypto_mlir import CompileError
from pypto_mlir.dialects.construction import insert, new_op
from pypto_mlir.lowering.backend import objects
from pypto_mlir.lowering.backend.generic_form import Parts
from pypto_mlir.lowering.emit.context import ModuleContext
from pypto_mlir.lowering.target import HOST, target_named
from pypto_mlir.runtime.host import workers
from pypto_mlir.runtime.host.importing import importing
from pypto_mlir.runtime.host.workers import Workers


def test_a_job_runs_beside_the_caller_and_leaves_nothing_behind():
    before, meeting = (threading.active_count(), sys.getswitchinterval()), threading.Barrier(2)
    with Workers(1) as team:
        team.start(lambda: meeting.wait(60))
        meeting.wait(60)
        team.finish()
    assert (threading.active_count(), sys.getswitchinterval()) == before


def test_without_threads_the_caller_runs_the_jobs(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(workers, "start_thread", refuse)
    runners = []
    with Workers(2) as team:
        for _ in range(3):
            team.start(lambda: runners.append(threading.current_thread()))
        team.finish()
    assert runners == [threading.current_thread()] * 3


def test_the_error_of_a_job_reaches_the_caller():
    started = threading.Event()

    def compile_nonsense():
        started.set()
        objects.compile_text(b'"arith.nonsense"():()->()', objects.Effort.LEAST)

    with Workers(1) as team:
        team.start(compile_nonsense)
        started.wait(60)
        with pytest.raises(CompileError, match=r"MLIR refused .*arith\.nonsense"):
            team.finish()


def test_ctrl_c_waits_for_the_running_job_and_drops_the_rest():
    ran, started, interrupted = [], threading.Event(), threading.Event()
    caller = threading.get_ident()

    def interrupt(*_):
        interrupted.set()
        raise KeyboardInterrupt

    def job():
        started.set()
        while sys._current_frames()[caller].f_back.f_code.co_name != "wait_for":
            time.sleep(0.001)
        signal.pthread_kill(caller, signal.SIGINT)
        interrupted.wait(60)
        time.sleep(0.01)
        ran.append("first")

    def fail():
        with team:
            team.start(job)
            team.start(lambda: ran.append("second"))
            started.wait(60)
            raise ValueError

    team, usual = Workers(1), signal.signal(signal.SIGINT, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            fail()
    finally:
        signal.signal(signal.SIGINT, usual)
    assert ran == ["first"]


def test_a_part_copies_its_helpers_and_declares_the_roots_of_others():
    module = ModuleContext(target_named(HOST))
    calls = {"helper": [], "unused": [], "left": ["helper"], "right": ["helper", "left"]}
    for name, callees in calls.items():
        cx, _ = module.define(name, [])
        for callee in callees:
            cx.call(callee, cx.core)
        cx.finish()
    text = Parts(module.functions, {"left", "right"}).text(["right"])
    found = {
        part.split('sym_name="')[1].split('"')[0]: ("^entry" in part, "external" in part)
        for part in text.split('"llvm.func"')[1:]
    }
    assert found == {"helper": (True, False), "left": (False, True), "right": (True, True)}


@pytest.mark.parametrize(("cls", "result"), [(arith.AddiOp, i64), (llvm.StoreOp, None)])
def test_a_quickly_made_op_equals_one_of_xdsl_s_making(cls, result):
    def description(block):
        ops = list(block.ops)
        assert ops[::-1] == list(reversed(block.ops))
        uses = [[(ops.index(use.operation), use.index) for use in arg.uses] for arg in block.args]
        fields = {name for op in ops for name in vars(op) if not hasattr(type(op), name)}
        return uses, fields, [(str(op), op.location, op.parent is block) for op in ops]

    quick, usual = Block(arg_types=[i64, i64]), Block(arg_types=[i64, i64])
    for _ in range(2):
        insert(new_op(cls, quick.args, result), quick)
        usual.add_op(cls.create(operands=usual.args, result_types=[result] if result else []))
    assert description(quick) == description(usual)


def test_a_quick_import_makes_the_usual_classes_and_leaves_nothing_patched():
    def state():
        return dict(vars(dataclasses)), dict(vars(FormatProgram)), gc.isenabled()

    before = state()
    with importing():
        first, second = (dataclasses.make_dataclass(name, ["x"], frozen=True) for name in "AB")

        @irdl_op_definition
        class MarkOp(IRDLOperation):
            name = "test.mark"
            result = result_def()
            assembly_format = "`as` type($result) attr-dict"

    assert state() == before
    assert (repr(first(1)), repr(second(2))) == ("A(x=1)", "B(x=2)")
    assert first(1) == first(1) != second(1)
    assert str(MarkOp.create(result_types=[i64])) == "%0 = test.mark as i64"
