"""AI-CPU kernels: what they may hold, how they are launched, and their statuses."""

from dataclasses import dataclass

import numpy as np
import pytest

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir import KernelError
from pypto_mlir.errors import InvalidArgument, InvalidType, InvalidVal, NotSupported
from pypto_mlir.runtime.npu.streams import Stream
from support.kernels import kernel, line_of
from support.releases import expect_verdicts, pinned, portability_warnings, under_every_pin

AI_CPU = "pl.jit(mode='aicpu_kernel')"
OUT = "out: pl.Tensor[[4], pl.DT_INT64]"


def rounded_up(count, unit):
    return (count + unit - 1) // unit * unit


@pl.jit(mode="aicpu_kernel")
def row_starts(
    lengths: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT32],
    extra: pl.Tensor[[pl.DYNAMIC], pl.DT_INT32],
    starts: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64],
    unit: pl.DT_INT32 = 8,
):
    if lengths is None or pl.numel(starts) != pl.numel(lengths):
        return 1
    state = pl.struct("State", end=0)
    for index in pl.range(pl.numel(lengths)):
        length = pl.getval(lengths, index)
        if extra is not None:
            length += extra[index]
        if length < 0:
            return length
        pl.setval(starts, index, state.end)
        state.end += rounded_up(length, unit)
    return 0


LENGTHS = np.array([[3, 8, 9], [0, 1, 2]], np.int32)


@pytest.mark.parametrize("check", [False, True])
def test_a_table_for_a_later_kernel(check):
    starts = np.zeros(6, np.int64)
    with pinned(None, check):
        row_starts(LENGTHS, None, starts)
        assert starts.tolist() == [0, 8, 16, 32, 32, 40]
        row_starts[Stream()](LENGTHS, np.ones(6, np.int32), starts, unit=2)
        assert starts.tolist() == [0, 4, 14, 24, 26, 28]
        row_starts[None](LENGTHS, None, starts, 1)
        assert starts.tolist() == [0, 3, 11, 20, 20, 21]


def test_a_status_fails_the_launch_at_its_line():
    starts = np.full(6, -1, np.int64)
    with pytest.raises(RuntimeError, match="failed with status 1") as caught:
        row_starts(None, None, starts)
    assert line_of(caught.value) == "return 1"
    with pytest.raises(KernelError, match="failed with status -2") as caught:
        row_starts(LENGTHS, np.array([0, 0, -11, 0, 0, 0], np.int32), starts)
    assert line_of(caught.value) == "return length"
    assert starts.tolist() == [0, 8, -1, -1, -1, -1]


def test_returns_that_mean_success():
    body = """
        out[0] = case + one()
        if case == 0:
            return
        if case == 1:
            return pl.const(0, pl.DT_UINT8)
        if case == 2:
            return case - 2
        out[1] = 7
    """
    main = kernel(f"{OUT}, case: I32", body, "def one(): return 1", AI_CPU)
    for case in range(4):
        main(out := np.zeros(4, np.int64), case)
        assert out.tolist() == [case + 1, 7 * (case == 3), 0, 0]


@under_every_pin
def test_a_plain_call_runs_once_and_draws_no_warning(release):
    main = kernel(OUT, "out[0] += pl.numel(out)", decorator=AI_CPU)
    if release == "2026.08":
        expect_verdicts(main, "refuse run run", phrase="need 2026.12")
        return
    with pinned(release, check=True), portability_warnings() as found:
        main(out := np.ones(4, np.int64))
    assert (out[0], found) == (5, [])


def test_the_newest_scalar_functions():
    body = """
        sizes = pl.array(2, dtype=I32)
        sizes[1] = pl.ceildiv(abs(out[0]), 4)
        pl.atomic_add(out, 1, sizes[1])
    """
    kernel(OUT, body, decorator=AI_CPU)(out := np.array([-9, 10, 0, 0]))
    assert out[1] == 13


def test_numel_of_constant_extents_is_constant():
    body = "out[0] = [0, 10, 20, 30, 40, 50, 60][pl.constexpr(pl.numel(x))] + pl.numel(point)"
    main = kernel(f"{OUT}, x: T[[2, pl.STATIC], I32], point: T[[], F32]", body, decorator=AI_CPU)
    main(out := np.zeros(4, np.int64), LENGTHS, np.zeros((), np.float32))
    assert out[0] == 61


@pytest.mark.parametrize("configuration", [1, (None, 1), (Stream(), 2)])
def test_there_is_no_block_count(configuration):
    with pytest.raises(InvalidArgument, match="takes no block count"):
        row_starts[configuration]


def test_the_stream_is_checked():
    with pytest.raises(TypeError, match="the stream must be None or"):
        row_starts["npu"]


@pytest.mark.parametrize(
    "keyword",
    [
        {"pipeline": pl.pipeline.PipelineConfig(preload=1)},
        {"tiling_key": object},
        {"datatype": {}},
        {"sk_cap": pl.SkCap.CAP_0_SK_ONLY},
        {"sanitizer": True},
        {"schedmode": 1},
    ],
)
def test_keywords_that_are_refused(keyword):
    with pytest.raises(NotSupported, match=f"does not support {next(iter(keyword))}="):
        pl.jit(mode="aicpu_kernel", **keyword)


def test_the_other_keywords_are_ignored():
    options = "arch='a3', max_threads=4, auto_mutex=False, name='t', sanitizer=False, schedmode=0"
    main = kernel(OUT, "out[0] = 1", decorator=f"pl.jit(mode='aicpu_kernel', {options})")
    assert "aicpu {" in pypto_mlir.to_text(pypto_mlir.translate(main))


REFUSED = {
    "with pl.section_vector(): pass": "pl.section_vector",
    "with pl.section_cube(): pass": "pl.section_cube",
    "kind = pl.TileType(shape=[1, 8], dtype=F32)": "pl.TileType",
    "view = pl.make_tensor(out, [2, 2])": "pl.make_tensor",
    "pl.load(None, out, [0])": "pl.load",
    "pl.init_output(out, size=4)": "pl.init_output",
    "mask = vf.create_mask()": "vf.create_mask",
    "pl.system.bar_all()": "pl.system.bar_all",
    "body()": "the vector function 'body'",
    "out.fill_(0)": "a tensor's .fill_",
}


@pytest.mark.parametrize("line", REFUSED)
def test_what_belongs_to_the_ai_cores(line):
    main = kernel(OUT, line, "@pl.vector_function\ndef body(): pass", AI_CPU)
    with pytest.raises(NotSupported) as caught:
        pypto_mlir.translate(main)
    assert caught.value.message.startswith(f"{REFUSED[line]} is not supported in an AI-CPU kernel")
    assert line_of(caught.value) == line


@pytest.mark.parametrize("value", ["1.0", "True", "out[0] > 0", "out[0] / 2", "out", "(0, 1)"])
def test_a_status_is_an_integer(value):
    with pytest.raises(InvalidVal, match="integer KERNEL_STATUS code"):
        pypto_mlir.translate(kernel(OUT, f"return {value}", decorator=AI_CPU))


@dataclass
class Tiling:
    rows: int


def test_tiling_data_is_refused():
    with pytest.raises(NotSupported, match="takes no tiling data"):
        kernel("tiling: Tiling", "pass", decorator=AI_CPU, Tiling=Tiling)(Tiling(1))


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("out[0] = pl.numel(out)", NotSupported, "works only in a kernel with mode="),
        ("out[0] = out is None", InvalidType, "or a pl.Ptr with None"),
        ("return 0", ValueError, "cannot return a value"),
    ],
)
def test_an_ordinary_kernel_has_none_of_this(line, error, message):
    with pytest.raises(error, match=message):
        pypto_mlir.translate(kernel(OUT, line))
