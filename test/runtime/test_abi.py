"""The layouts that kernels share with their hosts, and what a host needs in order to read them."""

import os
import subprocess
import sys

import pytest

import pypto_mlir
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi import arguments
from pypto_mlir.lowering.abi.thread_pool import Member
from pypto_mlir.runtime.launch import arrays

PARAMETERS = (
    "%flag: i1, %x: !pl.tensor<?x64x?xf16>, %p: !pl.ptr<f32>, "
    '%tiling: !pl.struct<"T", a: i8, b: 2xi32>, %y: !pl.tensor<4xi8>'
)


def test_the_layout_of_each_kind_of_parameter():
    kernel = abi.kernels_of(pypto_mlir.parse(f"pl.kernel @k({PARAMETERS}) {{}}"))["k"]
    slots, size = arguments.layout_of(kernel.body.block.arg_types)
    assert [(slot.record, slot.offset - abi.Launch.SIZE, slot.size) for slot in slots] == [
        (arguments.ScalarArgument, 0, 8),
        (arguments.TensorArgument, 8, 32),
        (arguments.BufferArgument, 40, 16),
        (arguments.StructArgument, 56, 16),  # 12 bytes, in whole words.
        (arguments.TensorArgument, 72, 16),
    ]
    assert size == abi.Launch.SIZE + 88


def test_what_different_threads_write_shares_no_cache_line():
    first, second = (Member.item(abi.ORIGIN, index) for index in range(2))
    groups = [
        [first.entry_call.core, first.share, first.shares_visited],
        [first.own_share.next, first.own_share.end],
        [first.started.count, first.started.has_sleeper, first.is_offered],
        [first.started.mutex, first.started.condition],
        [first.finished.count, first.finished.has_sleeper, first.reports],
        [first.finished.mutex, first.finished.condition],
        [first.job.entry, first.job.threads, first.job.spin_time],
        [second.entry_call.core, second.share, second.shares_visited],
    ]
    lines = [{field.offset // 128 for field in group} for group in groups]
    assert all(len(of_group) == 1 for of_group in lines)
    assert len(set.union(*lines)) == len(groups)
    assert first.job.is_running.offset // 64 != first.job.spin_time.offset // 64


def test_a_numpy_with_another_layout_is_refused(monkeypatch):
    monkeypatch.setattr(arrays, "NUMPY_DATA", arrays.NUMPY_DATA[1:])
    with pytest.raises(ImportError, match="cannot find the data of arrays in NumPy"):
        arrays._check_numpy_data()


PRINTS = """
import sys
import numpy as np
import pypto_mlir.language as pl

@pl.jit
def kernel(x: pl.Tensor[[2], pl.DT_FP8E5M2]):
    pl.printf("%d\\n", 7)
    pl.dump_data(x)

kernel(np.array([0x3C, 0xC0], np.uint8))
compiler = ("pypto_mlir.lowering.backend.objects", "xdsl.dialects.llvm", "pypto_mlir.lowering.emit")
print(sum(name in sys.modules for name in compiler))
"""


def test_printing_after_a_cache_hit_imports_no_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(PRINTS)
    environment = os.environ | {"PYPTO_CACHE_DIR": str(tmp_path / "cache")}
    for imported in ("3", "0"):
        output = subprocess.check_output([sys.executable, script], env=environment, text=True)
        lines = output.splitlines()
        assert [lines[1], *lines[-2:]] == ["7", "  1.0000  -2.0000", imported]
