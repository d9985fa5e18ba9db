"""`profile()`, its comparisons and `pypto-run --profile`, around launches of every sort."""

import gc
import json
import os
import re
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from pypto_mlir.runtime.profiling import events
from pypto_mlir.runtime.profiling.simulation import Simulation
from support.kernels import kernel
from support.paths import EXAMPLES, ROOT
from support.profiles import matrices, profiled, streaming

COUNTDOWN = """
    row = pl.make_tile_group(type=pl.TileType([1, 8], I32), addrs=0, mutex_ids=[0])[0]
    with pl.section_vector():
        count = state[0, 0]
        for _ in pl.range(count):
            pl.load(row, x, [0, 0])
        pl.setval(state, 0, count - 1)
"""


@pytest.fixture(scope="module")
def exp():
    return streaming()


def test_only_launches_inside_count_even_once_they_are_warm(exp):
    arrays = matrices(16, 512)
    for _ in range(20):
        exp[2](*arrays)
    with pypto_mlir.profile() as outer:
        exp[2](*arrays)
        with pypto_mlir.profile("950DT") as inner:
            exp[2](*matrices(16, 512))
            exp[1](*arrays)
    exp[2](*arrays)
    assert [launch.blocks for launch in outer.launches] == [2, 2, 1]
    assert [launch.estimate.chip for launch in inner.launches] == ["950DT"] * 2
    assert outer.launches[0] is outer.launches[1]
    assert outer.estimated_us == pytest.approx(sum(each.estimated_us for each in outer.launches))
    assert str(outer).startswith("3 launches, estimated at ")
    assert (arrays[1] == 1).all()


def test_a_kernel_that_data_steers_runs_once_and_is_replayed_on_what_it_found():
    function = kernel("x: T[[1, 8], I32], state: T[[1, 8], I32]", COUNTDOWN)
    x, state = np.zeros((1, 8), np.int32), np.full((1, 8), 5, np.int32)
    with pypto_mlir.profile() as profile:
        for _ in range(3):
            function[1](x, state)
    assert state[0, 0] == 2
    assert [each.counts.by("op", "runs")["pl.load"] for each in profile.launches] == [5, 4, 3]


def test_a_list_of_tensors_is_written_once():
    body = """
        with pl.section_vector():
            target = pl.make_tensor(pl.dynamic_input_ptr(listed, 0), [8], [1])
            pl.setval(target, 0, pl.getval(target, 0) + 1)
    """
    x = np.zeros(8, np.int32)
    listed = np.asarray(pl.make_list_tensor_desc([x.ctypes.data]))
    counts = profiled(kernel("listed: P[I32]", body), 1, listed).counts
    assert (x[0], counts.by("path", "bytes")) == (1, {"GM to scalar": 4, "scalar to GM": 4})


def test_prints_and_findings_are_those_of_the_launch(capsys, monkeypatch):
    monkeypatch.setenv("PYPTO_CHECK", "1")
    body = """
        with pl.section_vector():
            pl.printf("once\\n")
            part = tile([1, 8], I32)
            pl.load(part, x, [0, 0])
            if has_barrier:
                pl.system.bar_all()
            pl.store(x, part, [0, 0])
    """
    function, x = kernel("x: T[[1, 8], I32], has_barrier: I32", body), np.zeros((1, 8), np.int32)
    with pypto_mlir.profile() as profile, pypto_mlir.record():
        function[1](x, 1)
        assert capsys.readouterr().out.count("once") == 1
        with pytest.raises(KernelError, match=r"\[race\]"):
            function[1](x, 0)
    assert len(profile.launches) == 1


def test_launches_on_other_threads(exp):
    with pypto_mlir.profile() as profile, ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda n: exp[1](*matrices(8 * n, 512)), range(1, 10)))
    assert sorted(each.counts.total("runs") for each in profile.launches) == list(range(3, 30, 3))


def test_a_launch_s_simulation_is_freed_without_the_collector(exp):
    gc.collect()
    gc.disable()
    try:
        profiled(exp, 1, *matrices(64, 512))
        assert not [each for each in gc.get_objects() if type(each) in (Simulation, events.Events)]
    finally:
        gc.enable()


def test_compiled_ir(exp):
    compiled = pypto_mlir.compile(pypto_mlir.translate(exp))
    ours, theirs = (profiled(each, 2, *matrices(32, 512)) for each in (compiled, exp))
    assert (ours.estimated_us, ours.counts.rows) == (theirs.estimated_us, theirs.counts.rows)


def test_a_launch_past_the_limit_runs_and_is_refused(exp, monkeypatch):
    monkeypatch.setattr(events, "MAX_EVENTS", 10)
    x, y = matrices(64, 512)
    with pytest.raises(CompileError, match="has run, but cannot be profiled: it has over 10 ops"):
        profiled(exp, 1, x, y)
    assert (y == 1).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"chip": "910B"}, "no chip '910B'; choose one of 950PR, 950PR-small, 950DT"),
        ({"figures": {"hbm_rat": 1}}, "no figure 'hbm_rat'.*hbm_rate"),
        ({"figures": {"hbm_rate": 0}}, "must be a number from 0.001"),
        ({"figures": {"flag": float("nan")}}, "must be a number"),
        ({"figures": {"flag": "10"}}, "must be a number"),
        ({"figures": {"vf.queue": 1.5}}, "must be a whole number from 1 to 1000"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        pypto_mlir.profile(**options)


def test_comparing(exp):
    def over(rows):
        return profiled(exp, 1, *matrices(rows, 512))

    short, similar, long = over(800), over(840), over(1600)
    assert (short.compare(long).faster, long.compare(short).faster) == ("first", "second")
    assert short.compare(long).reasons[0].startswith("GM latency: ")
    assert "bytes from GM to Vec: 1,638,400 against 3,276,800" in str(short.compare(long))
    assert short.compare(similar).faster is None
    assert "cannot tell" in str(short.compare(similar))
    with pytest.raises(ValueError, match="second profile has no launch"):
        short.compare(pypto_mlir.profile())
    with pytest.raises(TypeError, match="not float"):
        short.compare(1.0)


def test_the_manual_quotes_what_its_example_prints(capsys, monkeypatch):
    monkeypatch.chdir(EXAMPLES)
    runpy.run_path("tuning.py", run_name="__main__")
    printed = capsys.readouterr().out
    quotes = re.findall(r"(?s)```text\n(.*?)```", (ROOT / "docs/profiling.md").read_text("utf-8"))
    assert len(quotes) >= 4
    for piece in (piece for quote in quotes for piece in quote.split("...\n")):
        assert piece in printed


def command(*arguments, cwd):
    program = Path(sys.executable).with_name("pypto-run")
    environment = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    return subprocess.run(
        [program, *arguments], cwd=cwd, env=environment, capture_output=True, text=True
    )


def test_the_command_reports_however_the_script_ends(tmp_path):
    source = (EXAMPLES / "softmax.py").read_text().replace("[start, 0])", "[start, 0])  # 行")
    (tmp_path / "s.py").write_text(f"{source}\nimport os\nos.chdir('/')\nexit(3)\n", "utf-8")
    result = command("--profile", "a b/c", "--chip", "950DT", "s.py", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (3, "PASSED\n")
    folder = tmp_path / "a b" / "c"
    assert sorted(os.listdir(folder)) == ["profile.html", "profile.txt", "trace.json"]
    table = (folder / "profile.txt").read_text("utf-8")
    assert table.startswith("softmax[4] at s.py:")
    assert "Estimates for the 950DT" in result.stderr
    assert "softmax" in {event["name"] for event in json.loads((folder / "trace.json").read_text())}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--profile", "taken", "s.py"], "taken: File exists"),
        (["--chip", "950DT", "s.py"], "--chip says what --profile estimates for"),
        (["--profile", "out", "s.asc"], "not Ascend C"),
    ],
)
def test_the_command_refuses_before_it_runs_anything(tmp_path, arguments, message):
    for name in ("taken", "s.py"):
        (tmp_path / name).write_text("print('ran')")
    result = command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
