"""Loops that wait: those that can end do, the others are errors, and Ctrl-C ends any."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import KernelError
from support.kernels import ended_by_ctrl_c, kernel, line_of
from support.threads import run_threads

WAIT = "while simt.atomic_add(flags[0], 0) == 0:"


def test_a_loop_that_only_its_active_lanes_steer_is_no_deadlock():
    body = """
        trips = 0
        while simt.lane_id() != simt.ffs(simt.cast(simt.warp_active_mask(), pl.DT_INT32)) - 1:
            trips += 1
        out[i] = trips
    """
    run_threads(body, 40, out=(out := np.zeros(40, np.int32)))
    assert out.tolist() == [*range(32), *range(8)]


@pytest.mark.parametrize(
    "inner",
    [
        "while j < 4: j += 1; simt.nop(10)",
        "while simt.atomic_add(flags[1], 0) == 1: pass",
        "while True:\n        if simt.atomic_add(flags[1], 0) == 0: break",
        "while j == 0: j = simt.atomic_add(flags[1], 0) + 1",
        "for _ in pl.range(3): simt.syncthreads()",
    ],
)
def test_a_loop_in_a_wait_hides_no_deadlock(inner):
    with pytest.raises(KernelError, match="deadlock") as caught:
        run_threads(f"{WAIT}\n    j = 0\n    {inner}", 64, flags=np.zeros(2, np.int32))
    assert line_of(caught.value) == WAIT


def test_a_chain_through_more_blocks_than_are_alive_with_a_lock_in_each_wait():
    body = """
        if simt.lane_id() == 0:
            mine, turn = simt.block_idx().x * 3 + 2 - i // 32, -1
            while turn != mine:
                while simt.atomic_cas(state[0], 0, 1) != 0:
                    simt.nop(1)
                turn = simt.atomic_add(state[1], 0)
                if turn == mine:
                    order[simt.atomic_add(state[1], 1)] = i
                simt.atomic_exch(state[0], 0)
    """
    state, order = np.zeros(2, np.int32), np.zeros(210, np.int32)
    run_threads(body, 96, grid=70, state=state, order=order)
    assert order.tolist() == [64, 32, 0] * 70


def test_many_barriers_in_one_trip_of_a_wait_are_no_deadlock():
    body = f"""
        {WAIT}
            for _ in pl.range(500):
                simt.syncthreads()
            if i == 0 and simt.block_idx().x == 1 and simt.atomic_add(flags[1], 1) == 5:
                simt.atomic_exch(flags[0], 1)
            simt.syncthreads()
    """
    run_threads(body, 64, grid=2, flags=(flags := np.zeros(2, np.int32)))
    assert flags.tolist() == [1, 6]


def test_threads_and_the_scalar_code_of_another_core_wait_for_each_other():
    entry = """
        @pl.vector_function(mode="simt", max_threads=64)
        def answer(flags, question):
            while simt.atomic_add(flags[0], 0) < question:
                pass
            simt.atomic_add(flags[1], 1)
    """
    body = """
        with pl.section_vector():
            for k in pl.range(1, 41):
                if pl.get_block_idx() == 0:
                    answer[64](flags, k)
                else:
                    flags[0] = k
                    while flags[1] < 64 * k:
                        pass
    """
    flags = np.zeros(2, np.int32)
    kernel("flags: pl.Tensor[[2], pl.DT_INT32]", body, entry, simt=pl.simt)[2](flags)
    assert flags.tolist() == [40, 2560]


def test_ctrl_c_ends_a_loop_around_a_barrier():
    decorator, body = (
        "pl.jit(mode='simt', max_threads=64)",
        "for _ in pl.range(n): simt.syncthreads()",
    )
    main = kernel("n: pl.DT_INT64", body, "", decorator, simt=pl.simt)[1, 64]
    main(1)
    with ended_by_ctrl_c(after=0.2):
        main(1 << 60)
