"""What an element depends on through branches, loops, variables, calls and other cores."""

import numpy as np
import pytest

from support.explanations import explained, in_threads, inputs_of
from support.kernels import kernel, switch

X = np.array([5, 3, 9, 0, 7, 2, 0, 1], np.int64)
SCALAR = {
    "v = 1\nif x[3] > 0: v = 2\ny[0] = v": [3],
    "v = 1\nif x[2] > 0: v = 2\ny[0] = v": [2],
    "v = 1\nif x[3] > 0: v = 2\nv = x[4]\ny[0] = v": [4],
    "v = 1\nif x[0] > 0:\n  if x[3] > 0: v = 2\ny[0] = v": [0, 3],
    "v = 0\nfor i in pl.range(6):\n  if x[i] > v: v = x[i]\ny[0] = v": range(6),
    "v = 0\nfor i in pl.range(x[3]): v += 1\ny[0] = v": [3],
    "v = 0\nfor i in pl.range(x[1]): v += 1\ny[0] = v": [1],
    "v = 0\nwhile x[v] > 0: v += 1\ny[0] = v": range(4),
    "v = 0\nfor i in pl.range(8):\n  v += 1\n  if x[i] == 0: break\ny[0] = v": range(4),
    "for i in pl.range(2):\n  if x[i] == 0: continue\n  y[1 - i] = 7": [1],
    "for i in pl.range(x[5]): y[0] = 7": [5],
    "y[0] = x[x[1] + 1]": [1, 4],
    "y[x[3]] = x[7]": [3, 7],
    "y[0] = x[1] if x[3] > 0 else x[2]": [2, 3],
    "y[0] = x[0] > 0 or x[1] > 0": [0],
    "v = x[0] > 0\nfor i in pl.range(60): v = v or x[1] > i\ny[0] = v": [0],
    "a = pl.array(4, dtype=I64)\na[1] = x[0]\na[2] = x[4]\ny[0] = a[x[5]]": [4, 5],
}
ARGUMENTS = "x: T[[8], I64], y: T[[2], I64], case: I64"
IN_KERNEL = kernel(ARGUMENTS, switch(SCALAR))
IN_THREADS = in_threads(ARGUMENTS, switch(body for body in SCALAR if "array" not in body), 1)


@pytest.mark.parametrize(
    ("launch", "case", "body"),
    [
        pytest.param(launch, case, body, id=f"{name}: {body}")
        for name, launch in (("kernel", IN_KERNEL), ("threads", IN_THREADS))
        for case, body in enumerate(SCALAR)
        if launch is IN_KERNEL or "array" not in body
    ],
)
def test_scalar_code(launch, case, body):
    y = np.zeros(2, np.int64)
    assert inputs_of(explained(launch, X, y, case, of=y, at=0)) == {"x": list(SCALAR[body])}


def test_a_branch_that_was_not_taken_is_a_step_of_its_own():
    y = np.zeros(2, np.int64)
    store, branch, *_ = explained(IN_KERNEL, X, y, 0, of=y, at=0).steps
    assert [(operand.value, operand.steps) for operand in store.operands] == [
        (1, []),
        (False, [branch]),
    ]
    assert branch.text == "if x[3] > 0: v = 2"


def test_what_steers_only_a_threads_own_loop_is_named():
    body = "v = 0\nfor i in pl.range(8):\n  if x[i] == 0: break\n  v = i\ny[0] = v"
    run = in_threads(ARGUMENTS, body, 1)
    y = np.zeros(2, np.int64)
    assert explained(run, X, y, 0, of=y, at=0).steering == ["x"]


def test_what_could_have_led_to_a_store_is_named_when_there_was_none():
    run, y = kernel(ARGUMENTS, "if x[3] > 0: y[0] = 1"), np.zeros(2, np.int64)
    found = explained(run, X, y, 0, of=y, at=0)
    assert (found.is_written, found.steering) == (False, ["x"])


def test_a_functions_stores_depend_on_what_has_led_to_its_call():
    fill = "@pl.vector_function\ndef fill(t): vf.store(t, vf.full(7, dtype=I64), 4)"
    body = "t = tile([1, 32], I64)\nif x[4] > 0: fill(t)\ny[0] = t[0, 1]"
    y = np.zeros(2, np.int64)
    assert inputs_of(explained(kernel(ARGUMENTS, body, fill), X, y, 0, of=y, at=0)) == {"x": [4]}


def test_a_struct_keeps_its_fields_apart_through_ssbuf():
    body = """
    sent = pl.struct("S", a=0, b=0)
    got = pl.struct("S", a=0, b=0)
    sent.a, sent.b = x[1], x[2]
    pl.ssbuf_store(sent, 16)
    pl.ssbuf_load(got, 16)
    y[0] = got.b
    """
    y = np.zeros(2, np.int64)
    assert inputs_of(explained(kernel(ARGUMENTS, body), X, y, 0, of=y, at=0)) == {"x": [2]}


COMPACT = kernel(
    "x: T[[1, 192], I32], y: T[[1, 192], I32], size: T[[1], I64]",
    """
    src, dst = tile([1, 192], I32), tile([1, 192], I32, addr=1024)
    pl.load(src, x, [0, 0])
    keep_positive(src, dst)
    size[0] = pl.get_spr()
    pl.store(y, dst, [0, 0])
    """,
    """
@pl.vector_function
def keep_positive(src, dst):
    every, rest = vf.create_mask(dtype=I32), vf.unalign_reg_for_store()
    vf.clear_spr()
    for at in pl.range(0, 192, 64):
        value = vf.load_align(src, at)
        vf.squeeze_store_unalign(dst, vf.squeeze(value, vf.gt(value, 0, every)), rest)
    vf.squeeze_store_unalign_post(dst, rest)
""",
)


@pytest.mark.parametrize(("place", "last"), [(0, 1), (31, 63), (32, 65), (70, 141)])
def test_a_compacted_element_depends_on_all_before_it(place, last):
    x, y = np.arange(192, dtype=np.int32)[None] % 2, np.zeros((1, 192), np.int32)
    found = explained(COMPACT, x, y, np.zeros(1, np.int64), of=y, at=(0, place))
    assert inputs_of(found) == {"x": list(range(last + 1))}


def test_the_count_of_a_compaction_depends_on_all():
    x, size = np.arange(192, dtype=np.int32)[None] % 2, np.zeros(1, np.int64)
    found = explained(COMPACT, x, np.zeros_like(x), size, of=size, at=0)
    assert (found.value, inputs_of(found)) == (96 * 4, {"x": list(range(192))})


def test_code_outside_sections_belongs_to_the_core_that_runs_it():
    body = """
    floats, whole = tile([1, 8], F32), tile([1, 8], I32, addr=32)
    for i in pl.range(4):
        pl.cast(whole, floats)
        v = x[i] + 1
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=pl.PipeType.S, event_id=0)
            y[i] = v
        with pl.section_vector():
            pl.system.set_cross_core(pipe=pl.PipeType.S, event_id=0)
    """
    y = np.zeros(4, np.int64)
    found = explained(kernel("x: T[[8], I64], y: T[[4], I64]", body), X, y, of=y, at=0)
    assert inputs_of(found) == {"x": [0]}
    assert {step.core for step in found.steps} == {"cube core 0"}


@pytest.mark.parametrize("name", ["a", "b"])
def test_one_store_of_a_warp_may_write_several_tensors(name):
    body = "k = pl.simt.linear_thread_idx()\nout = a\nif k % 2 == 1: out = b\nout[k] = x[k]"
    run = in_threads("x: T[[8], I64], a: T[[8], I64], b: T[[8], I64]", body, 8)
    arrays, at = {key: np.zeros(1 << 16, np.int64)[:8] for key in "ab"}, 4 + (name == "b")
    found = explained(run, X, *arrays.values(), of=arrays[name], at=at)
    assert (found.is_written, inputs_of(found)) == (True, {"x": [at]})


def test_bytes_that_hold_a_float_which_numpy_lacks_are_not_blamed_on_the_replay():
    body = """
    floats, narrow = tile([1, 32], F32), tile([1, 32], pl.DT_HF8, addr=256)
    pl.load(floats, x, [0, 0])
    pl.cast(narrow, floats)
    pl.store(pl.make_tensor(y, [1, 32], dtype=pl.DT_HF8), narrow, [0, 0])
    """
    run, y = kernel("x: T[[1, 32], F32], y: T[[1, 32], U8]", body), np.zeros((1, 32), np.uint8)
    found = explained(run, np.ones((1, 32), np.float32), y, of=y, at=(0, 3))
    assert inputs_of(found) == {"x": [3]}
