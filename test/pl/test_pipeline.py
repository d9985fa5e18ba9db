"""SSBUF and pipeline stages: how the cores of a block pass on values and turns."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.kernels import line_of, load

Words = pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]


def test_ssbuf_carries_a_struct_within_each_block():
    @pl.jit
    def kernel(out: Words, offset: pl.DT_INT64):
        job = pl.struct("Job", on=False, rows=[0, 0], gain=0.0)
        with pl.section_cube():
            job.on, job.rows, job.gain = True, [7, pl.get_block_idx()], 2.0
            pl.ssbuf_store(job, offset)
            pl.system.set_cross_core(pipe=pl.PipeType.S, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=pl.PipeType.S, event_id=0)
            pl.ssbuf_load(job, offset)
            out[pl.get_block_idx()] = job.on + job.rows[0] * job.gain + 100 * job.rows[1]

    out = np.zeros(4, np.int64)
    kernel[2](out, 4096 - 32)
    assert out.tolist() == [15, 15, 115, 115]
    for offset in (4096 - 31, -1, 2**63 - 1):
        with pytest.raises(KernelError, match="leaves the 4096 of SSBUF"):
            kernel(out, offset)
    kernel(out, 4)
    for offset in (1, 2, 7):
        with pytest.raises(KernelError, match=f"offset {offset} is not aligned"):
            kernel(out, offset)


STAGES = """
@pl.pipeline.stage
def note(log, value):
    log[0] += 1
    log[log[0]] = value
@pl.pipeline.stage
def nested(log):
    note(log, 0)
@pl.pipeline.stage
def answer():
    return 1
def indirect(log):
    note(log, 0)
@pl.jit(pipeline={config})
def kernel(log: Words):
    for outer in pl.range(2):
        for i in pl.range(2 * outer, 2 * outer + 2):
            with pl.section_cube():
                {line}
            with pl.section_vector():
                note(log, 20 + i)
"""


def run(line="note(log, 10 + i)", config="pl.pipeline.PipelineConfig(preload=[2])"):
    log = np.zeros(13, np.int64)
    load(STAGES.format(line=line, config=config), Words=Words).kernel(log)
    return log[1:].tolist()


def test_stages_run_in_source_order():
    assert run() == [value + i for i in range(4) for value in (10, 20, 20)]


def test_without_a_pipeline_stages_are_plain_helpers():
    assert sorted(run("note(log, answer())", None)) == [1] * 4 + sorted([20, 21, 22, 23] * 2)


@pytest.mark.parametrize(
    ("line", "message", "culprit"),
    [
        ("nested(log)", "cannot call the stage 'note'", "note(log, 0)"),
        ("answer()", "cannot return a value", "answer()"),
        ("if i: note(log, 1)", "under a run-time condition", "if i: note(log, 1)"),
        ("indirect(log)", "called by the section itself", "note(log, 0)"),
    ],
)
def test_refused_stages(line, message, culprit):
    with pytest.raises(CompileError, match=message) as caught:
        run(line)
    assert line_of(caught.value) == culprit


@pytest.mark.parametrize("preload", [-1, [], 1.5, [1, None]])
def test_refused_preloads(preload):
    with pytest.raises(ValueError, match="preload"):
        pl.pipeline.PipelineConfig(preload=preload)
