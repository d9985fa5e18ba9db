"""Loops whose first trips run without masks."""

import numpy as np
import pytest

import pypto_mlir.language as pl
from support.data import assert_same_bits
from support.vector_programs import program

COUNTS = {
    "falling": ("n - i * 64", lambda n, i: n - i * 64),
    "carried": ("left", lambda n, i: n - i * 50),
    "rising": ("n + i * 30", lambda n, i: n + i * 30),
    "dipping": ("n * (1 - i % 2) + 3", lambda n, i: n * (1 - i % 2) + 3),
    "fixed": ("n", lambda n, i: n),
}


@pytest.mark.parametrize("name", COUNTS)
def test_each_trip_keeps_its_own_count(name):
    text, count_of = COUNTS[name]
    body = f"""
        total, left = vf.full(0, dtype=pl.DT_INT32), n
        for i in pl.range(4):
            mask = vf.update_mask({text}, dtype=pl.DT_INT32)
            left = left - 50
            total = vf.add(total, vf.adds(vf.load_align(a, i * 64), 1, mask), everything)
            vf.store_align(b, total, mask, i * 64)
    """
    a = np.arange(256, dtype=np.int32).reshape(4, 64)
    for n in (-1, 0, 1, 63, 64, 65, 128, 200, 256, 2**32 + 5):
        active = np.arange(64) < np.array([[count_of(n, i) % 2**32] for i in range(4)])
        expected = np.where(active, np.cumsum((a + 1) * active, axis=0, dtype=np.int32), -7)
        run = program(body, 1024, a=pl.DT_INT32, b=pl.DT_INT32)
        assert_same_bits(run(n, a=a, b=np.full(256, -7, np.int32)).b, expected.ravel())


@pytest.mark.filterwarnings("ignore:.*only one lane in 2")
def test_a_coarser_mask_is_not_full_for_narrower_lanes():
    body = """
        for i in pl.range(2):
            mask = vf.update_mask(n, dtype=pl.DT_INT32)
            vf.store_align(a, vf.full(1, mask, dtype=pl.DT_INT16), everything, i * 128)
    """
    assert program(body, 512, a=pl.DT_INT16)(64).a.tolist() == [1, 0] * 128
