"""Atomics, advice to the device and windows on tensors, which only the newest release has."""

import numpy as np
import pytest

from support.checked_cases import findings_of
from support.kernels import kernel, suite
from support.releases import expect_verdicts, pinned

TILE = "t = pl.make_tile(pl.TileType(shape=[1, 8], dtype=I32, target_memory=Space.Vec), addr=0)"


@pytest.mark.parametrize(
    ("line", "verdicts"),
    [
        ("pl.atomic_add(x, 0, 1)", "refuse run run"),
        ("pl.atomic_dec(pl.make_tensor(x, [8], dtype=U32), 0, 1)", "refuse run run"),
        ("pl.get_cycle()", "refuse run run"),
        ("pl.system.nop(1)", "refuse run run"),
        ("pl.mark_stamp(pl.PipeType.V, 1)", "refuse run run"),
        ("pl.load(t, x, [0, 0], l2_cache_mode=pl.TLoadL2Hint.NotAllocKeep)", "refuse run run"),
        ("pl.store_tile(x, t, [0, 0], l2_cache_mode=None)", "refuse run run"),
        ("pl.tensor_view(x, [1, 2], [2, 4])", "refuse run run"),
        ("pl.make_tensor(pl.addptr(pl.make_ptr(x), 10), [2, 4], [8, 1])", "run run run"),
        ("pl.store(x, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)", "run run run"),
    ],
)
def test_the_older_release_lacks_them(line, verdicts):
    body = suite("with pl.section_vector()", TILE, line)
    expect_verdicts(kernel("x: pl.Tensor[[4, 8], pl.DT_INT32]", body), verdicts, line)


def test_a_plain_call_warns_of_an_atomic_update_but_not_of_a_load_or_a_store():
    run = kernel(
        "x: pl.Tensor[[2], pl.DT_INT32], n: pl.DT_INT64",
        """
        pl.atomic_store(x, 1, pl.atomic_load(x, 0))
        if n > 0:
            pl.atomic_add(x, 0, n)
        """,
    )
    with pinned(None, check=True):
        assert not findings_of(run, np.zeros(2, np.int32), 0)
        assert not findings_of(run[1], np.zeros(2, np.int32), 1)
        (finding,) = findings_of(run, np.zeros(2, np.int32), 1)
    assert "pl.atomic_add updates x atomically" in finding.message.replace("'", "")
