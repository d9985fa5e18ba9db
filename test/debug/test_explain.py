"""`record()` and `explain`, on kernels whose values and lines are worked out by hand."""

import linecache
import re
import runpy
import threading
from html.parser import HTMLParser

import numpy as np
import pytest

import pypto_mlir
from pypto_mlir import KernelError
from pypto_mlir.errors import NotSupported
from pypto_mlir.runtime.debug.recorded import trace
from support.kernels import kernel, suite

SCALE = """
@pl.vector_function
def scale(src, dst, count):
    every = vf.create_mask(dtype=F32)
    for at in pl.range(0, 128, 64):
        tail = vf.update_mask(count - at, dtype=F32)
        value = vf.load_align(src, at)
        tripled = vf.muls(value, 3.0, tail)
        vf.store_align(dst + at, tripled, every)
"""
ROWS = "x: T[[N, 128], F32], y: T[[N, 128], F32], count: I64, rows: I64"
BODY = """
src, dst = tile([1, 128], F32), tile([1, 128], F32, addr=512)
for row in pl.range(pl.get_block_idx(), rows, pl.get_block_num()):
    pl.load(src, x, [row, 0])
    scale(src, dst, count)
    pl.store(y, dst, [row, 0])
"""
triple = kernel(ROWS, BODY, SCALE)


def numbered(rows=8):
    return np.arange(rows * 128, dtype=np.float32).reshape(rows, 128), np.zeros((rows, 128), "f4")


def recorded(launch, *arguments):
    with pypto_mlir.record() as run:
        launch(*arguments)
    return run


def elements(explanation):
    return {name: np.argwhere(mask).tolist() for name, mask in explanation.inputs.items()}


def test_each_step_has_its_line_core_iteration_lane_and_value():
    x, y = numbered()
    found = recorded(triple[3], x, y, 128, 8).explain(y, (7, 70))
    assert [(s.text, s.core, s.iteration, s.lane, s.value) for s in found.steps] == [
        ("pl.store(y, dst, [row, 0])", "vector core 1", (2,), None, 2898),
        ("vf.store_align(dst + at, tripled, every)", "vector core 1", (2, 1), None, 2898),
        ("tripled = vf.muls(value, 3.0, tail)", "vector core 1", (2, 1), 6, 2898),
        ("value = vf.load_align(src, at)", "vector core 1", (2, 1), 6, 966),
        ("pl.load(src, x, [row, 0])", "vector core 1", (2,), None, 966),
    ]
    assert elements(found) == {"x": [[7, 70]]}
    text = str(found)
    assert text.startswith("y[7, 70] = 2898.0\n")
    assert f"3. {found.steps[2].position.file}:7: tripled = vf.muls(value, 3.0, tail)" in text
    assert "vector core 1; iteration 2, 1 (row = 7, at = 64)" in text
    assert "from x[7, 70] = 966.0, an input" in text


def test_it_says_when_a_mask_zeroed_the_lane():
    x, y = numbered()
    found = recorded(triple[1], x, y, 100, 8).explain(y, (2, 100))
    assert "a mask zeroed this lane" in str(found.steps[2])
    assert found.steps[3].text == "tail = vf.update_mask(count - at, dtype=F32)"
    assert elements(found) == {}
    assert "It depends on count." in str(found)


def test_it_says_when_nobody_wrote_the_element():
    x, y = numbered()
    run = recorded(triple[2], x, y, 128, 7)
    assert not run.explain(y, (7, 0)).is_written
    assert "Nobody wrote this element: no store of main reached it" in str(run.explain(y, (7, 0)))
    assert "it is an input of main" in str(run.explain(x, (7, 0)))


def test_it_says_when_a_store_skipped_the_lane_and_when_a_tile_was_never_written():
    x, y = numbered()
    skipping = kernel(ROWS, BODY, SCALE.replace("tripled, every", "tripled, tail"))
    text = str(recorded(skipping[1], x, y, 100, 1).explain(y, (0, 101)))
    assert "the store left the element as it was" in text
    assert "on-chip memory that nobody wrote" in text


def test_a_block_does_not_see_what_another_has_left_on_chip():
    body = """
    t = tile([1, 64], F32)
    if pl.get_block_idx() == 0:
        pl.load(t, x, [0, 0])
    pl.store(y, t, [pl.get_block_idx(), 0])
    """
    x, y = np.ones((2, 2, 64), np.float32)
    run = recorded(kernel("x: T[[2, 64], F32], y: T[[2, 64], F32]", body)[2], x, y)
    assert elements(run.explain(y, (0, 3))) == {"x": [[0, 3]]}
    assert elements(run.explain(y, (1, 3))) == {}
    assert "nobody wrote" in str(run.explain(y, (1, 3)))


def test_a_reduction_summarises_its_operands_and_follows_the_maximum():
    body = """
    src, tmp = tile([8, 64], F32), tile([8, 64], F32, addr=2048)
    out = tile([8, 1], F32, layout=pl.DN, addr=4096)
    pl.load(src, x, [0, 0])
    pl.row_max(out, src, tmp)
    pl.store(y, out, [0, 0])
    """
    x, y = np.zeros((8, 64), np.float32), np.zeros((8, 1), np.float32)
    x[1, 17], x[1, 3] = 5, -2
    found = recorded(kernel("x: T[[8, 64], F32], y: T[[8, 1], F32]", body)[1], x, y).explain(
        y, (1, 0)
    )
    assert str(found.steps[1].operands[0]) == (
        "64 elements of src, -2.0 to 5.0, out of x[1, 0:64]; "
        "the maximum is src[1, 17] = 5.0 (step 3)"
    )


SUM = """
@pl.vector_function
def add_up(src, dst, rows):
    every = vf.create_mask(dtype=F32)
    total = vf.full(0.0)
    for row in pl.range(rows):
        value = vf.load_align(src, [row, 0])
        total = vf.add(total, value, every)
    vf.store_align(dst, total, every)
"""
column_sums = kernel(
    "x: T[[100, 64], F32], y: T[[1, 64], F32], rows: I64",
    """
    src, dst = tile([100, 64], F32), tile([1, 64], F32, addr=0x8000)
    pl.load(src, x, [0, 0])
    add_up(src, dst, rows)
    pl.store(y, dst, [0, 0])
    """,
    SUM,
)


@pytest.mark.parametrize(("rows", "shown"), [(3, [2, 1, 0]), (100, [99, 40])])
def test_a_short_loop_shows_every_trip_and_a_long_one_the_most_telling(rows, shown):
    x, y = np.ones((100, 64), np.float32), np.zeros((1, 64), np.float32)
    x[40] = 1000
    found = recorded(column_sums[1], x, y, rows).explain(y, (0, 9))
    assert [step.iteration[0] for step in found.steps if step.op == "vf.add"] == shown
    assert elements(found) == {"x": [[row, 9] for row in range(rows)]}
    assert f"It depends on x[0:{rows}, 9]." in str(found)


def test_it_follows_earlier_launches_up_to_what_the_host_has_changed():
    (x, y), z = numbered(), np.zeros((8, 128), np.float32)
    with pypto_mlir.record() as run:
        triple[1](x, y, 128, 8)
        y[1, 1] = 7
        triple[1](y, z, 128, 8)
    through = run.explain(z, (1, 2))
    assert [step.launch for step in through.steps] == [1] * 5 + [0] * 5
    assert through.steps[-1].value == 130
    assert [step.launch for step in run.explain(z, (1, 1)).steps] == [1] * 5


def test_it_explains_an_update_in_place_after_the_array_has_changed_and_leaves_that_alone():
    x, _ = numbered()
    run = recorded(triple[2], x, x, 128, 8)
    x[:] = -1
    found = run.explain(x, (0, 5))
    assert (found.value, found.steps[-1].value) == (15, 5)
    assert "The array has changed since, and now holds -1.0." in str(found)
    assert (x == -1).all()


@pytest.mark.parametrize("check", ["0", ""])
def test_a_launch_is_recorded_however_often_it_has_run_and_on_any_thread(check, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", check)
    copy = kernel("x: T[[4], F32], y: T[[4], F32]", "y[1] = x[2]")
    x, y = np.arange(8, dtype=np.float32).reshape(2, 4)
    for _ in range(20):
        copy[1](x, y)
    with pypto_mlir.record() as outer, pypto_mlir.record() as inner:
        thread = threading.Thread(target=copy[1], args=(x, y))
        thread.start()
        thread.join()
    copy[1](x, y)
    assert repr(outer) == repr(inner) == "<Recording of 1 launch of main>"
    assert elements(inner.explain(y, 1)) == {"x": [[2]]}


def test_a_replay_prints_and_warns_of_nothing_and_a_fault_ends_it(capsys):
    failing = kernel("y: T[[4], I64]", 'y[0] = 6\npl.printf("once")\npl.trap()\ny[1] = 7')
    y = np.zeros(4, np.int64)
    with pypto_mlir.record() as run, pytest.raises(KernelError):
        failing[1](y)
    assert [run.explain(y, k).is_written for k in (0, 1)] == [True, False]
    assert capsys.readouterr().out.count("once") == 1


@pytest.fixture
def tiny_cache(monkeypatch):
    monkeypatch.setattr(trace, "_LEAST_CACHE_BYTES", 1)
    monkeypatch.setattr(trace, "_SPARE_BYTES", 0)


def test_a_trace_that_is_larger_than_its_cache_gives_the_same_answer(tiny_cache):
    (x, y), z = numbered(6000), np.zeros((6000, 128), np.float32)
    with pypto_mlir.record() as run:
        triple[3](x, y, 128, 6000)
        triple[5](y, z, 128, 6000)
    for row in (5999, 0, 3001):
        found = run.explain(z, (row, 77))
        assert found.steps[-1].value == row * 128 + 77
        assert elements(found) == {"x": [[row, 77]]}
    assert not run._history.trace(run._history.launches[0]).is_resident


def test_a_kernel_that_the_clock_steers_is_refused_by_name(tiny_cache):
    body = "for k in pl.range(y.shape[0]):\n    y[k] = k\n    y[pl.get_cycle() % 1000] = 1"
    y = np.zeros(50000, np.int64)
    run = recorded(kernel("y: T[[N], I64]", body)[1], y)
    with pytest.raises(NotSupported, match="get_cycle"):
        run.explain(y, 20000)


def test_views_and_negative_indices_name_the_arguments_element():
    x, y = numbered()
    run = recorded(triple[1], x, y, 128, 8)
    assert run.explain(y, (-5, -126)).heading == "y[3, 2] = 1158.0"
    for view, index, text in [
        (y.T, [2, 3], "2, 3"),
        (y[::-1, 2], np.int64(4), "4"),
        (y.ravel(), 386, "386"),
    ]:
        heading = run.explain(view, index).heading
        assert heading == f"y[3, 2] = 1158.0 (at [{text}] in the given array)"


def test_a_step_quotes_its_whole_statement_as_it_was_compiled(tmp_path):
    source = """\
import pypto_mlir.language as pl
def halve(value):
    return value / 2.0  # 一半
@pl.jit
def main(x: pl.Tensor[[2], pl.DT_FP32], y: pl.Tensor[[2], pl.DT_FP32]):
    y[0] = (
        halve(x[0])
        + halve(x[1])
    )
"""
    (file := tmp_path / "my kernel.py").write_text(source, "utf-8-sig", newline="\r\n")
    x, y = np.ones((2, 2), np.float32)
    run = recorded(runpy.run_path(str(file))["main"][1], x, y)
    file.write_text("# Edited\n" * 9)
    linecache.checkcache()
    found = run.explain(y, 0)
    texts = {"y[0] = (halve(x[0]) + halve(x[1]))", "return value / 2.0  # 一半"}
    assert {step.text for step in found.steps} == texts
    assert re.findall(r"the division .*\n +called from .*kernel.py:(.)", str(found)) == ["7", "8"]
    assert "Edited" not in str(run.mismatch(y, 0))


def test_the_atomics_of_other_cores_are_no_trips():
    body = """
    t = tile([1, 8], F32)
    pl.load(t, x, [pl.get_block_idx(), 0])
    pl.store(y, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)
    """
    x, y = np.ones((24, 8), np.float32), np.zeros((1, 8), np.float32)
    run = recorded(kernel("x: T[[24, 8], F32], y: T[[1, 8], F32]", body)[24], x, y)
    text = str(run.explain(y, (0, 3)))
    assert "y[0, 3] = 23.0, made by 23 earlier runs" in text
    assert "trip" not in text


@pytest.mark.parametrize(
    ("array", "index", "error", "text"),
    [
        (lambda y: y.copy(), (0, 0), ValueError, "no recorded launch was given this array"),
        (lambda y: y, (8, 0), IndexError, r"shape \(8, 128\) has no element \(8, 0\)"),
        (lambda y: y, 3, IndexError, r"has no element \(3,\)"),
        (lambda y: y, (0, slice(2)), TypeError, "an int for each axis"),
        (lambda y: y.tolist(), (0, 0), TypeError, "the array must be a NumPy array"),
    ],
)
def test_a_bad_question_gets_a_clear_error(array, index, error, text):
    x, y = numbered()
    with pytest.raises(error, match=text):
        recorded(triple[1], x, y, 128, 8).explain(array(y), index)


def test_an_empty_recording_says_so():
    with pytest.raises(ValueError, match="kernel has been launched"):
        recorded(lambda: None).explain(np.zeros(1), 0)


def test_npu_tensors_go_by_the_indices_that_torch_shows_even_in_the_nz_format():
    torch = pytest.importorskip("torch")
    import torch_npu

    import pypto_pro.language  # noqa: F401

    body = """
    mat = tile([32, 48], F16, Space.Mat, pl.NZ)
    left = tile([32, 48], F16, Space.Left)
    pl.load(mat, a, [0, 0])
    pl.move(left, mat)
    other, right = tile([48, 16], F16, Space.Mat, addr=0x4000), tile([48, 16], F16, Space.Right)
    pl.load(other, b, [0, 0])
    pl.move(right, other)
    total = tile([32, 16], F32, Space.Acc)
    pl.matmul(total, left, right)
    pl.store(c, total, [0, 0])
    """
    parameters = "a: T[[32, 48], F16, pl.NZ], b: T[[48, 16], F16], c: T[[32, 16], F32]"
    product = kernel(parameters, suite("with pl.section_cube()", body))
    torch.npu.config.allow_internal_format = True
    a = torch_npu.npu_format_cast(torch.ones(32, 48, dtype=torch.float16).npu(), 29)
    torch.npu.config.allow_internal_format = False
    b, c = torch.ones(48, 16, dtype=torch.float16).npu(), torch.zeros(32, 16).npu()
    run = recorded(product[1], a, b, c)
    assert "It depends on a[19, 0:48] and b[0:48, 5]." in str(run.explain(c, (19, 5)))
    assert run.explain(a, (19, 37)).heading == "a[19, 37] = 1.0"
    assert not run.mismatch(c, torch.full((32, 16), 48.0))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def test_a_notebook_gets_a_table_in_which_source_text_stays_text():
    line = "y[0] = x[0] / x[1]  # <script>alert(1)</script> 除法 & {0}"
    x, y = np.zeros((2, 4), np.float32)
    run = recorded(kernel("x: T[[4], F32], y: T[[4], F32]", line)[1], x, y)
    for result in (run.explain(y, 0), run.first_nan(), run.mismatch(y, 0)):
        page = Page(result._repr_html_())
        assert "table" in page.tags
        assert "script" not in page.tags
        assert line in page.text
