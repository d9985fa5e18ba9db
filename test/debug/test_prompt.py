"""`breakpoint()` in a kernel: where it stops, and the commands of the prompt."""

import builtins
import pdb
import sys
import warnings
from bdb import BdbQuit

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import CompileError, KernelWarning
from support.kernels import NAMES, kernel, load
from support.prompt import debug, line_number

SOURCE = """
def triple(k):
    '''No stop is made at a docstring.'''
    tripled = k * 3
    return tripled

@pl.vector_function
def fill(t, value):
    lanes = vf.create_mask(dtype=pl.DT_INT32)
    filled = vf.full(value, lanes, dtype=pl.DT_INT32)
    vf.store_align(t, filled, lanes)

@pl.jit
def main(out: T[[2, 64], I32]):
    t = tile([1, 64], I32)
    with pl.section_vector():
        row = pl.get_block_idx()
        total = 10 * row
        pl.printf("row %d\\n", row)
        breakpoint()
        for i in pl.range(3):
            # A comment.
            total += triple(
                i
            )
        fill(t, pl.astype(total, I32))
        pl.store(out, t, [row, 0])
"""
LOOP, ADD, FILL = "for i in pl.range(3):", "total += triple(", "fill(t, pl.astype(total, I32))"
STORE = "pl.store(out, t, [row, 0])"


@pytest.fixture(scope="module")
def main():
    return load(SOURCE, **NAMES, OFFSET=7).main


@pytest.fixture
def run(main):
    def run(*commands, blocks=1, **options):
        out = np.zeros((2, 64), np.int32)
        transcript = debug(main[blocks], out, commands=commands, **options)
        if "raises" not in options:
            assert out[:, 0].tolist() == [9, 19 * (blocks - 1)]
        return transcript

    return run


def test_each_core_stops_at_the_next_line_after_its_output(run, main):
    seen = run("p row, total", "c", "total + OFFSET", "continue", blocks=2)
    assert seen.prompts == ["vector core 0"] * 2 + ["vector core 1"] * 2
    assert seen.first.startswith("=> Vec 0\nrow 0\n> /")
    assert seen.first.endswith(f".py({line_number(main, LOOP)})main()\n-> {LOOP}\n")
    assert seen.replies[0::2] == ["(0, 0)", "17"]
    assert seen.text.count("row 0") == seen.text.count("row 1") == 1


def test_next_steps_over_calls_and_an_empty_line_repeats_it(run):
    stops = run("n", *[""] * 9).stops
    assert stops == [*[LOOP, ADD] * 3, LOOP, FILL, STORE, f"Return: {STORE}"]


def test_step_enters_helpers_and_vector_functions(run):
    seen = run("n", "n", "n", "s", "a", "s", "s", "retval", "s", "unt", "unt", "s", "n", "r", "s")
    assert seen.stops[3:] == [
        *(ADD, "Call: tripled = k * 3", "return tripled", "Return: return tripled", LOOP, ADD),
        *(FILL, "Call: lanes = vf.create_mask(dtype=pl.DT_INT32)"),
        "filled = vf.full(value, lanes, dtype=pl.DT_INT32)",
        *("Return: vf.store_align(t, filled, lanes)", STORE),
    ]
    assert (seen.replies[4], seen.replies[7]) == ("k = 1", "3")
    assert "triple()->3\n" in seen.replies[6]


def test_frames_have_their_own_variables(run):
    seen = run("b fill", "c", "w", "value", "total", "d", "u", "total", "value", "u", "n")
    where = seen.replies[2].splitlines()
    assert (where[0][-6:], where[1], where[2][0], where[2][-6:]) == (
        "main()",
        f"-> {FILL}",
        ">",
        "fill()",
    )
    assert seen.replies[3:6] == [
        "9",
        "*** NameError: name 'total' is not defined",
        "*** Newest frame",
    ]
    assert seen.replies[7:10] == [
        "9",
        "*** NameError: name 'value' is not defined",
        "*** Oldest frame",
    ]
    assert seen.stops[-1] == STORE


def test_a_call_does_not_see_the_variables_of_the_last(run):
    seen = run("b triple", "c", "c", "k", "tripled")
    assert seen.replies[3:5] == ["1", "*** NameError: name 'tripled' is not defined"]


def test_conditional_breakpoints_last_until_they_are_cleared(run, main):
    line = line_number(main, ADD) + 1
    seen = run(f"b {line}, i == 2 and row == 1", "c", "c", "total", "b", "c", blocks=2)
    assert seen.replies[0].startswith("Breakpoint 1 at /")
    assert seen.replies[3] == "13"
    assert seen.replies[4].endswith(
        "stop only if i == 2 and row == 1\n\tbreakpoint already hit 6 times"
    )
    seen = run(
        "condition 1", "c", "disable 1", "enable 1", "c", "i", "cl 1", "c", keep_breakpoints=True
    )
    assert (seen.stops, seen.replies[5]) == ([LOOP, ADD, ADD], "1")


def test_a_condition_can_choose_a_core(run, main):
    commands = [f"b {line_number(main, STORE)}, pl.get_block_idx() == 1", "c", "c"]
    commands += ["row, pl.get_block_num(), pl.get_subblock_idx()", "pl.simt.lane_id()"]
    seen = run(*commands, blocks=2)
    assert seen.stops == [LOOP, LOOP, STORE]
    assert seen.replies[3:5] == ["(1, 2, 0)", "*** lane_id() has a value only in a SIMT function"]


def test_a_stop_that_is_not_below_its_breakpoint_names_it(run):
    main = kernel("n: I64", "for i in pl.range(n):\n    j = i\n    breakpoint()")
    seen = debug(main[1], 1)
    assert seen.stops == ["for i in pl.range(n):"]
    line = line_number(main, "breakpoint()")
    assert seen.first.startswith(f"(after the breakpoint() on line {line})\n")
    assert "after the" not in run().first


def test_a_temporary_breakpoint_stops_once(run, main):
    file = main.__wrapped__.__code__.co_filename
    seen = run(f"tbreak {file}:{line_number(main, ADD)}", "c", "c")
    assert seen.stops == [LOOP, ADD]
    assert seen.replies[1].startswith("Deleted breakpoint 1 at ")


def test_a_condition_that_fails_stops(run, main):
    seen = run(f"b {line_number(main, STORE)}, nothing", "c")
    assert seen.replies[1].startswith("*** the condition of breakpoint 1: NameError")


def test_mistakes_are_answered(run, main):
    answers = {
        f"b {line_number(main, '# A comment')}": "*** Blank or comment",
        "b 999": "*** End of file",
        "b absent": "*** this kernel calls no function 'absent'",
        "b absent.py:3": "*** 'absent.py' not found",
        "b 3, i ==": "*** SyntaxError: invalid syntax",
        "cl 5": "*** Breakpoint number 5 out of range",
        "p 1 / row": "*** ZeroDivisionError: division by zero",
        "p i": "*** NameError: name 'i' is not defined",
        "total = 1": "*** the kernel's 'total' cannot be changed; the prompt shows a copy of it",
        "out[0] += 1": "*** the kernel's 'out' cannot be changed; the prompt shows a copy of it",
        "out.fill(5)": "",
        "jump 3": "*** pdb's 'jump' is not supported in a kernel",
        "thread 1": "*** there are threads only in a SIMT function",
        "unt 1": '*** "until" line number is smaller than current line number',
        "l x": "*** Error in argument: 'x'",
        "h p": "p EXPRESSION: print a value",
    }
    assert run(*answers).replies[:-1] == [*answers.values()]


def test_the_prompt_is_python(run):
    seen = run(
        "c = 4", "!c", "c + 1", "p([c + total for _ in 'ab'])", "pp sorted(locals())", "del c"
    )
    assert seen.replies[1:5] == ["4", "5", "[4, 4]", "['c', 'out', 'row', 't', 'total']"]


def test_listing(run, main):
    line = line_number(main, LOOP)
    first, following, whole = (text.splitlines() for text in run("l", "", "ll").replies[:3])
    assert (len(first), first[5]) == (11, f"{line:3}  ->\t        {LOOP}")
    assert following == [f"{line + 6}  \t        {STORE}", "[EOF]"]
    assert (whole[0][-7:], whole[-1][-len(STORE) :]) == ("@pl.jit", STORE)


def test_quitting_ends_only_this_launch(run):
    assert run("q", blocks=2, raises=BdbQuit).stops == [LOOP]
    assert run("c", "c", blocks=2).stops == [LOOP, LOOP]


def test_the_end_of_input_lets_every_launch_run_on(main):
    out = np.zeros((2, 64), np.int32)
    seen = debug(lambda: [main[2](out) for _ in range(3)], commands=["b triple"])
    assert (seen.stops, seen.text.count("row 1"), out[1, 0]) == ([LOOP], 3, 19)


def test_ctrl_c_gives_another_prompt(run, monkeypatch):
    def interrupt(prompt):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(builtins, "input", interrupt)
    seen = run("total")
    assert (seen.first.splitlines()[-1], seen.replies[0]) == ("--KeyboardInterrupt--", "0")


def test_pythonbreakpoint_is_read_at_each_launch(run, monkeypatch):
    for value, stops in [("0", []), ("0", []), ("", [LOOP]), ("0", [])]:
        monkeypatch.setenv("PYTHONBREAKPOINT", value)
        assert run("c").stops == stops


def test_a_kernel_can_be_launched_from_the_prompt(run, main):
    seen = run("main[1](np.zeros((2, 64), np.int32))", "n", "c", "p t.shape", "n")
    assert (seen.stops, seen.replies[3]) == ([LOOP, LOOP, ADD, ADD], "(1, 64)")


def test_only_the_path_that_is_taken_stops():
    body = """
        for i in pl.range(n):
            if i == 2: pdb.set_trace()
        if False:
            breakpoint()
        last = 5
        breakpoint()
    """
    seen = debug(kernel("n: I64", body, pdb=pdb), 4, commands=["i", "c", "last"])
    assert seen.stops == ["for i in pl.range(n):", "Return: breakpoint()"]
    assert seen.replies[0:3:2] == ["2", "5"]


def test_stepping_stays_with_one_core_of_a_mixed_block():
    body = """
        breakpoint()
        pl.system.sync_all()
        with pl.section_cube():
            out[0] = 1
        with pl.section_vector():
            out[8 + 8 * pl.get_block_idx()] = 2
    """
    main, out = kernel("out: T[[24], I64]", body), np.zeros(24, np.int64)
    everyone = ["cube core 0", "vector core 0", "vector core 1"]
    assert sorted(debug(main[1], out, commands="ccc").prompts) == everyone
    seen = debug(main[1], out, commands="nc")
    assert seen.prompts[0] == seen.prompts[1]
    assert seen.replies[0].startswith("(2 breakpoint hits elsewhere were skipped by this step)")
    assert out[::8].tolist() == [1, 2, 2]


PIPELINE = """
@pl.pipeline.stage
def produce(task):
    pass
@pl.pipeline.stage
def consume(task):
    breakpoint()
@pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=2), sanitizer=True)
def main(n: I64):
    for i in pl.range(n):
        with pl.section_vector():
            produce(i)
        if i == 9:
            breakpoint()
        with pl.section_cube():
            consume(i)
"""


def test_a_breakpoint_between_stages_keeps_the_schedule():
    seen = debug(load(PIPELINE, **NAMES).main[1], 3, commands=["task", "u", "i", "c"] * 3)
    assert seen.replies[0::4] == ["0", "1", "2"]
    assert seen.replies[2::4] == ["1", "2", "2"]


HOST_HELPER = """
def log2(n):
    bits = 0
    while n > 1:
        breakpoint()
        n, bits = n // 2, bits + 1
    return bits
"""


def test_the_compiler_never_stops_and_warns_once_for_each_site(monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", hook := lambda: pytest.fail("it has stopped"))
    main = kernel("out: T[[1], I64]", "out[0] = log2(8)\nbreakpoint()", HOST_HELPER)
    monkeypatch.setenv("PYTHONBREAKPOINT", "0")
    out = np.zeros(1, np.int64)
    for compile_ in (pypto_mlir.translate, lambda main: main(out)):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = compile_(main)
        assert [(w.category, w.lineno) for w in caught] == [(KernelWarning, 4), (KernelWarning, 11)]
        assert all(
            "`breakpoint()`" in str(w.message) and "[portability]" in str(w.message) for w in caught
        )
        assert "debug." not in str(result)
    assert (out[0], sys.breakpointhook) == (3, hook)


def test_breakpoint_takes_no_arguments():
    with pytest.raises(CompileError, match="takes no arguments in a kernel"):
        kernel("n: I64", "breakpoint(n)")(1)


# SIMT

THREADS = """
@pl.vector_function(mode="simt")
def halve(k):
    return k // 2

@pl.jit(mode="simt", max_threads=40)
def main(even: T[[2, 40], I32], odd: T[[2, 40], I32]):
    me, block = pl.simt.thread_idx().x, pl.simt.block_idx().x
    if me % 2:
        target, share = odd, 0.5
        rest = halve(me)
    else:
        target, share = even, -1
    if me % 16 == 1:
        breakpoint()
    target[block, me] = me + 1
    pl.simt.syncthreads()
    done = True
"""


@pytest.fixture(scope="module")
def threads():
    main = load(THREADS, **NAMES).main

    def run(*commands):
        even, odd = np.zeros((2, 2, 40), np.int32)
        odd[:, 0] = -1
        transcript = debug(main[2, 40], even, odd, commands=commands)
        assert ((even + odd)[:, 1:] == np.arange(2, 41)).all()
        return transcript

    run.line = lambda text: line_number(main, text)
    return run


def test_each_active_thread_stops_in_turn(threads):
    seen = threads(*["p me, rest, share", "c"] * 6)
    expected = [(b, t) for b in range(2) for t in (1, 17, 33)]
    assert seen.prompts[::2] == [f"vector core {b}, thread {t} of block {b}" for b, t in expected]
    assert seen.replies[::2] == [f"({t}, {t // 2}, 0.5)" for _, t in expected]


def test_looking_at_another_thread(threads):
    look = "p me, share, int(target[0, 0])"
    seen = threads(look, "thread 4", look, "rest", "thread 35", "thread 40")
    assert seen.prompts[2] == "vector core 0, thread 4 of block 0"
    assert seen.replies[0:3:2] == ["(1, 0.5, -1)", "(4, -1, 0)"]
    assert seen.replies[3:6] == [
        "*** NameError: name 'rest' is not defined",
        "*** thread 35 has not started: warps of 32 threads run in turn",
        "*** this block has the threads 0 to 39",
    ]


def test_stepping_follows_a_thread_through_a_barrier(threads):
    seen = threads("c", "n", "n", "p int(odd[0, 39])", "n", "done")
    assert set(seen.prompts[1:]) == {"vector core 0, thread 17 of block 0"}
    assert seen.stops[2:] == ["pl.simt.syncthreads()", "done = True", "Return: done = True"]
    assert seen.replies[3:6:2] == ["40", "True"]


def test_a_condition_is_tested_for_each_thread(threads):
    seen = threads(f"b {threads.line('k // 2')}, k == 37", "c", "c", "w", "u", "me")
    assert seen.prompts[3] == "vector core 0, thread 37 of block 0"
    assert (seen.replies[3].count("\n-> "), seen.replies[5]) == (2, "37")


def test_the_prompt_gives_a_thread_its_own_position():
    calls = "thread_idx", "block_idx", "block_dim", "grid_dim"
    position = ", ".join(f"*pl.simt.{call}()" for call in calls)
    position += ", pl.simt.linear_thread_idx(), pl.simt.lane_id()"
    body = """
        if pl.simt.linear_thread_idx() == 47 and pl.simt.block_idx().y == 2:
            if pl.simt.block_idx().x == 1:
                breakpoint()
    """
    main = kernel("n: I64", body, "", "pl.jit(mode='simt', max_threads=64)")
    seen = debug(main[(2, 3), (4, 5, 3)], 0, commands=[f"p [{position}]"])
    assert seen.replies[0] == str([3, 1, 2, 1, 2, 0, 4, 5, 3, 2, 3, 1, 47, 15])


def test_stepping_into_and_out_of_a_launch_of_threads():
    prelude = """
        @pl.vector_function(mode="simt", max_threads=4)
        def count(t):
            t[0, pl.simt.thread_idx().x] = 7
    """
    body = """
        with pl.section_vector():
            t = tile([1, 8], I32, valid=[1, 4])
            breakpoint()
            count[4](t)
            pass
    """
    seen = debug(
        kernel("n: I64", body, prelude), 5, commands=["s", "u", "n + 0", "d", "n", "n", "t"]
    )
    assert seen.prompts[1] == "vector core 0, thread 0 of block 0"
    assert (seen.stops[-1], seen.prompts[6]) == ("pass", "vector core 0")
    assert (seen.replies[2], seen.replies[6]) == ("5", "array([[7, 7, 7, 7]], dtype=int32)")
