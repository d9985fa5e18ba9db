"""Loops that poll and count their trips in memory: an error only if they can never end."""

import numpy as np
import pytest

from pypto_mlir import KernelError
from support.kernels import line_of
from support.threads import run_threads

WAIT = "while simt.atomic_add(words[0], 0) == 0:"


def run(body):
    words, counts = np.zeros(2, np.int32), np.zeros((2, 64), np.int32)
    run_threads(body, 64, grid=2, words=words, counts=counts)
    return words, counts


@pytest.mark.parametrize(
    "trip",
    [
        "simt.atomic_add(words[1], 1)",
        "counts[simt.block_idx().x, i] += 1",
        "simt.this_grid().sync()",
    ],
)
def test_a_wait_for_a_flag_that_nobody_sets(trip):
    with pytest.raises(KernelError, match="deadlock") as caught:
        run(f"{WAIT}\n    {trip}")
    assert line_of(caught.value) == WAIT


@pytest.mark.parametrize(
    ("trip", "counter"),
    [("simt.atomic_add(words[1], 1)", "words[1]"), ("counts[1, i] += 1", "counts[1, 40]")],
)
def test_a_counter_that_another_block_waits_for(trip, counter):
    words, _ = run(f"""
        if simt.block_idx().x == 1:
            {WAIT}
                {trip}
        elif i == 0:
            while simt.atomic_add({counter}, 0) < 5000:
                pass
            simt.atomic_exch(words[0], 1)
    """)
    assert words[0] == 1


def test_a_loop_of_grid_barriers_in_which_only_one_block_gets_further():
    words, _ = run(f"""
        {WAIT}
            simt.this_grid().sync()
            if simt.block_idx().x == 0 and i == 0 and simt.atomic_add(words[1], 1) == 99:
                simt.atomic_exch(words[0], 1)
            simt.this_grid().sync()
    """)
    assert words.tolist() == [1, 100]
