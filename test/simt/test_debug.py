"""printf, pto_assert and dump_data in threads."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelWarning
from support.checked_cases import findings_of, lines_of
from support.kernels import block, kernel, line_of, suite
from support.printing import launches, table, tile_table  # noqa: F401
from support.releases import pinned, portability_warnings, under_every_pin
from support.threads import run_threads


def said(block, thread, text):
    return f"=> Block {block}, thread {thread}\n{text}"


def grid_kernel(body, parameters="x: T[[4096], I32]", prelude=""):
    body = block("i = simt.linear_thread_idx()", body)
    return kernel(parameters, body, prelude, "pl.jit(mode='simt', max_threads=2048)", simt=pl.simt)


def with_entry(body, section):
    """A kernel that has a tile `t`, a tensor `x`, and an entry which takes both."""
    header = "@pl.vector_function(mode='simt', max_threads=64)\ndef entry(t, x)"
    entry = suite(header, "i = simt.linear_thread_idx()", body)
    section = suite("with pl.section_vector()", "t = tile([4, 64], I32)", section)
    return kernel("x: T[[4, 64], I32]", section, entry, simt=pl.simt)


def numbers(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


def test_every_way_of_running_prints_the_same(launches, capsys):  # noqa: F811
    helper = suite("def show(k)", "pl.printf(' %d', k)")
    body = """
        pl.pto_assert(x[i] >= 0)
        if i % 16 == 1:
            pl.printf("value %d", x[i])
            for k in pl.range(i // 16):
                show(k)
        elif i == 34:
            pl.printf("other")
        simt.syncthreads()
        if i == 0 or i == 39:
            pl.printf("after\\n")
    """
    main = grid_kernel(body, prelude=helper)
    for turn in launches:
        main[2, 40](numbers(4096) + turn)
        before = {1: f"value {1 + turn}", 17: f"value {17 + turn} 0", 33: f"value {33 + turn} 0 1"}
        texts = [*before.items(), (34, "other"), (0, "after"), (39, "after")]
        expected = "".join(said(b, thread, f"{text}\n") for b in (0, 1) for thread, text in texts)
        assert capsys.readouterr().out == expected


@pytest.mark.parametrize("check", ["0", "1"])
def test_the_order_of_the_warps_does_not_show(check, monkeypatch, capsys):
    """Without checks, this loop is peeled, split into rows, and interleaved with other warps'."""
    monkeypatch.setenv("PYPTO_CHECK", check)
    body = """
        for k in pl.range(i, 6000, 512):
            pl.printf("%d;", x[k // 40, k % 40])
    """
    run_threads(body, 512, x=numbers(150, 40))
    texts = ("".join(f"{k};" for k in range(i, 6000, 512)) for i in range(512))
    assert capsys.readouterr().out == "\n".join(said(0, *pair) for pair in enumerate(texts))


@pytest.mark.parametrize("host_threads", ["1", "3"])
def test_a_grid_comes_block_by_block(host_threads, monkeypatch, capsys):
    monkeypatch.setenv("PYPTO_NUM_THREADS", host_threads)
    main = grid_kernel("pl.printf('%u %d\\n', simt.block_idx().y, simt.thread_idx().y)")
    main[(10, 15), (1, 2)](numbers(4096))
    expected = (said(b, i, f"{b // 10} {i}\n") for b in range(150) for i in range(2))
    assert capsys.readouterr().out == "".join(expected)


def test_threads_that_wait_for_each_other(capsys):
    body = """
        if i == 0:
            while simt.atomic_add(x[0], 0) == 0:
                pass
            pl.printf("woken\\n")
        elif i == 32:
            pl.printf("waking\\n")
            simt.atomic_add(x[0], 1)
    """
    run_threads(body, 64, x=np.zeros(1, np.int32))
    assert capsys.readouterr().out == said(0, 0, "woken\n") + said(0, 32, "waking\n")


def test_launches_and_the_kernel_print_in_program_order(launches, capsys):  # noqa: F811
    section = """
        pl.load(t, x, [0, 0])
        pl.printf("before")
        pl.system.bar_all()
        entry[2](t, x)
        entry[2](t, x)
        pl.printf("after\\n")
    """
    body = """
        pl.dump_data(t, [i, 1], [1, 2], flag="mine")
        if i == 1:
            pl.dump_data(x, [2, i], [2, 1])
    """
    main = with_entry(body, section)
    for turn in launches:
        x = numbers(4, 64) + turn
        main[2](x)
        first, second = ("mine\n" + tile_table("int32", row) for row in x[:2, 1:3].tolist())
        facts = "Data Type: int32, Layout: ND"
        second += table("GlobalTensor", facts, [2, 1], [129 + turn], [193 + turn])
        threads = [(said(b, 0, first) + said(b, 1, second)) * 2 for b in (0, 1)]
        expected = (f"=> Vec {b}\nbefore\n{threads[b]}=> Vec {b}\nafter\n" for b in (0, 1))
        assert capsys.readouterr().out == "".join(expected)


def test_threads_choose_what_they_dump(capsys):
    body = "chosen = x if i == 0 else y\npl.dump_data(chosen, [0], [i + 1])"
    run_threads(body, 2, x=numbers(2), y=numbers(2) + 5)
    facts = "Data Type: int32, Layout: ND"
    tables = table("GlobalTensor", facts, [1], [0]), table("GlobalTensor", facts, [2], [5, 6])
    assert capsys.readouterr().out == said(0, 0, tables[0]) + said(0, 1, tables[1])


def test_a_window_beyond_a_tensor_warns_and_names_the_block():
    main = grid_kernel("if simt.block_idx().x == 99: pl.dump_data(x, [4095 + i], [2])")
    with pytest.warns(KernelWarning, match=r"pl.dump_data from element 4095 .* \(block 99\)"):
        main[100, 1](numbers(4096))


def test_conversions(capsys):
    body = """
        big = simt.cast(i - 1, U32)
        pl.printf("%d %u %x %d %d %f", big, big, big, i - 1, i == 0, x[i])
    """
    run_threads(body, 2, x=np.array([0.5, -2], np.float32))
    first = said(0, 0, "4294967295 4294967295 ffffffff -1 1 0.500000\n")
    assert capsys.readouterr().out == first + said(0, 1, "0 0 0 0 0 -2.000000")
    with pytest.raises(CompileError, match=r"use %d, or convert it with pl\.simt\.cast"):
        run_threads("pl.printf('%u', x[i])", 1, x=numbers(1))


def test_output_is_cut_at_the_limit_of_a_core(capsys):
    run_threads("for k in pl.range(100): pl.printf('%d\\n', k)", 2048, x=numbers(1))
    assert capsys.readouterr().out.endswith("1 MiB of printed values per launch\n")


def test_a_failed_assertion_names_its_thread_also_after_clean_launches(monkeypatch, capsys):
    monkeypatch.delenv("PYPTO_CHECK")
    line = "pl.pto_assert(x[k] >= 0, 'found %d', x[k])"
    main = grid_kernel(f"k = 64 * simt.block_idx().x + i\nif i > 0:\n    {line}")[2, 64]
    x = numbers(4096)
    x[0] = -1
    for _ in range(200):
        assert not findings_of(main, x)
    x[[101, 102]] = -5, -6
    (finding,) = findings_of(main, x)
    assert (finding.kind, lines_of(finding)) == ("assert", [line])
    assert "thread 37 of block 1" in finding.message
    text = "Assertion failed: x[k] >= 0\nfound {}\n"
    assert capsys.readouterr().out == said(1, 37, text.format(-5)) + said(1, 38, text.format(-6))


def test_prints_of_garbage_and_of_what_others_write_give_no_finding(monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    body = """
        t[0, i] = 1
        pl.dump_data(t, [0, 0], [2, 4])
        if t[1, i] == 0:
            t[2, i] = 1
            pl.printf("%d", t[3, i])
    """
    assert not findings_of(with_entry(body, "entry[64](t, x)")[1], numbers(4, 64))


@under_every_pin
def test_each_call_site_draws_one_portability_warning(release):
    lines = ["pl.printf('%u', i)", "pl.pto_assert(i < 9)", "pl.dump_data(x, [0], [1])"]
    entry = suite("@pl.simt.function(max_threads=2)\ndef entry(x)", "show(x, 0)\nshow(x, 1)")
    launch = "with pl.section_vector(): pl.simt.launch(entry, threads=2, args=(x,))"
    main = kernel("x: T[[1], I32]", launch, suite("def show(x, i)", *lines) + entry)
    with pinned(release), portability_warnings() as found:
        main[1](numbers(1))
    assert list(map(line_of, found)) == lines
    assert "the card's compiler refuses `pl.printf` in SIMT code" in found[0].message
