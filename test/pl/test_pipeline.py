"""SSBUF and pipeline stages: how the cores of a block pass on values and turns."""

import textwrap

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError
from support.kernels import line_of, load, suite
from support.releases import pinned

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


def test_a_pipeline_is_a_config():
    with pytest.raises(TypeError, match="PipelineConfig, not 2"):
        pl.jit(pipeline=2)


def pipelined(body, preload=2):
    prelude = (
        STAGES[: STAGES.index("@pl.jit")]
        + "@pl.pipeline.stage\ndef copy(log, to, at):\n    log[to] = log[at] + 1\n    return None\n"
    )
    header = f"@pl.jit(pipeline=pl.pipeline.PipelineConfig({preload}))\ndef kernel(log: Words)"
    return load(prelude + suite(header, body), Words=Words).kernel


@pytest.mark.parametrize(
    "between",
    [
        "with pl.section_cube():\n        stages.first(log, 10 + i)",
        "with pl.section_cube():\n        log[0] += 1; log[log[0]] = 10 + i",
    ],
    ids=["a stage under an indirect name", "a section between two stages"],
)
def test_other_sections_keep_the_serial_order(between):
    body = (
        "stages = pl.make_tuple(first=note)\nfor i in pl.range(2):\n"
        f"    with pl.section_vector():\n        note(log, i)\n    {between}\n"
        "    with pl.section_vector():\n        note(log, 20 + i)"
    )
    log = np.zeros(11, np.int64)
    pipelined(body)(log)
    assert log[1:].tolist() == [value + i for i in range(2) for value in (0, 0, 10, 20, 20)]


def test_a_stage_outside_a_section_ends_before_the_next_begins():
    body = """
        for i in pl.range(2):
            note(log, i)
            with pl.section_cube():
                note(log, 10 + i)
        with pl.section_vector():
            pass
    """
    log = np.zeros(9, np.int64)
    pipelined(body)(log)
    assert log[1:].tolist() == [0, 0, 0, 10, 1, 1, 1, 11]


WRITE, READ = "copy(log, 32 * b + 8, 32 * b)", "copy(log, 32 * b + 16, 32 * ((b + 1) % 3) + 8)"
TWO_LOOPS = {
    "mixed": f"""
        for i in pl.range(b + 1):
            with pl.section_cube():
                {WRITE}
        for i in pl.range(1):
            with pl.section_vector():
                {READ.replace("+ 16", "+ 16 + 8 * pl.get_subblock_idx()")}
    """,
    "in one section": f"""
        with pl.section_vector():
            for i in pl.range(1):
                {WRITE}
            for i in pl.range(1):
                {READ}
    """,
    "in two sections": f"""
        with pl.section_vector():
            for i in pl.range(1 - pl.get_subblock_idx()):
                {WRITE}
        with pl.section_cube():
            for i in pl.range(1):
                {READ}
    """,
    "under a condition, and with the script's own barrier": f"""
        if b < 3:
            for i in pl.range(1):
                with pl.section_cube():
                    {WRITE}
        pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)
        for i in pl.range(1):
            with pl.section_cube():
                {READ}
    """,
}


@pytest.mark.parametrize("shape", TWO_LOOPS)
def test_all_blocks_meet_between_two_pipelined_loops(shape):
    start = "b = pl.get_block_idx() // pl.get_subblock_num()\n"
    log = np.zeros((3, 32), np.int64)
    log[:, 0] = 10, 20, 30
    with pinned(None, check=shape == "mixed"):
        pipelined(start + textwrap.dedent(TWO_LOOPS[shape]), [1, 3])[3](log.ravel())
    assert log[:, 16].tolist() == [22, 32, 12]


def test_loops_in_the_arms_of_a_branch_have_no_barrier_between_them():
    loop = "for i in pl.range(1):\n    with pl.section_vector():\n        copy(log, {0}, {0})"
    body = suite("if pl.get_block_idx()", loop.format(1)) + suite("else", loop.format(0))
    log = np.array([10, 20], np.int64)
    pipelined(body)[2](log)
    assert log.tolist() == [11, 21]


def test_a_list_of_preloads_has_one_for_each_loop():
    with pytest.raises(CompileError, match=r"preload is \[1, 2\], but the kernel has 1 pipelined"):
        run(config="pl.pipeline.PipelineConfig(preload=[1, 2])")
