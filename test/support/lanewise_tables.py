"""Checking a table of lane-wise calls against their models, with one program for each dtype."""

from functools import cache

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError
from reference.formats import numpy_dtype
from support.cpus import AVX512, compiled_with
from support.data import ANY_DTYPE, INTEGERS, U8, assert_same_values, random_lanes, random_mask
from support.kernels import load
from support.vector_programs import MASK, program

F16_F32 = [pl.DT_FP16, pl.DT_FP32]
X16_UP = INTEGERS[2:]
CPUS = ["host", "x86-64", AVX512]
SETTINGS = ["launch", "saturating", "x86-64"]
"""CTRL as at launch; bits 48 and 53 switched at run time; the oldest CPU."""

_SATURATE = "".join(
    f"    pl.set_saturation_flag(pl.SaturationFlagMode.{mode}, n & 1)\n"
    for mode in ("INT", "FLOAT")
)


@cache
def launcher(run, setting):
    """A launch of a `VectorProgram`. When `saturating`, an odd `n` turns saturation on."""
    if setting == "saturating":
        return load(run.source.replace("    pl.load(raw", _SATURATE + "    pl.load(raw")).kernel
    return run.kernel if setting in ("launch", "host") else compiled_with(run.kernel, cpu=setting)


class Batch:
    """`calls` maps a call to the dtypes that it takes; `models` is a module of `reference`.

    A call may use the registers `x`, `y` and `z`, the scalar `s`, `mask`, and last `old`, which
    says that it reads its target.
    """

    def __init__(self, models, calls):
        self.models, self.calls = models, calls
        self.cases = [(call, dtype) for call, dtypes in calls.items() for dtype in dtypes]

    def parametrize(self, test):
        return pytest.mark.parametrize(("call", "dtype"), self.cases, ids=str)(test)

    @cache  # noqa: B019  (batches last as long as their modules)
    def _program(self, dtype):
        tiles = {call: f"out{i}" for i, call in enumerate(self.calls) if dtype in self.calls[call]}
        body = MASK + "x, y, z = vf.load_align(a), vf.load_align(b), vf.load_align(c)\n"
        body += f"s = {'f' if dtype.is_float() else 'n'}\n"
        for call, tile in tiles.items():
            merges = call.startswith(("add(", "max(", "min("))
            written = call.replace(", old", ", mode=pl.MergeMode.MERGING" if merges else "")
            body += f"r = vf.load_align(c)\nr = vf.{written}\n"
            body += f"vf.store_align({tile}, r, everything)\n"
        return program(body, m=U8, **dict.fromkeys(["a", "b", "c", *tiles.values()], dtype)), tiles

    def check(self, call, dtype, setting, rng, same=assert_same_values):
        run, tiles = self._program(dtype)
        (x, y, z), mask = (random_lanes(rng, dtype) for _ in range(3)), random_mask(rng)
        n = int(random_lanes(rng, pl.DT_INT64)[0])
        f = random_lanes(rng, pl.DT_FP32)[0]
        with np.errstate(all="ignore"):
            s = np.array(f if dtype.is_float() else n).astype(numpy_dtype(dtype))
            tiles_after = run(n, float(f), launcher(run, setting), a=x, b=y, c=z, m=mask)
        names = {"x": x, "y": y, "z": z, "old": z, "s": s, "mask": mask, "vf": self.models}
        saturate = setting == "saturating" and n % 2 == 1
        expected = eval(f"vf.{call[:-1]}, saturate={saturate})", names)
        same(getattr(tiles_after, tiles[call]), expected)

    def check_other_dtypes_are_refused(self, call):
        for dtype in ANY_DTYPE:
            if dtype not in self.calls[call]:
                with pytest.raises(CompileError, match=r"does not take|is a storage type"):
                    evaluate(call.replace(", old", ""), dtype, before="r = z = y; s = 1")


def evaluate(call, dtype, x=(), y=(), *, before="", setting="launch"):
    """The first lanes of `r = vf.<call>`, given those of `x` and `y`."""
    body = "mask = everything\nx, y = vf.load_align(a), vf.load_align(b)\n"
    body += f"{before}\nr = vf.{call}\nvf.store_align(a, r, everything)"
    run, lanes = program(body, a=dtype, b=dtype), numpy_dtype(dtype)
    tiles = run(1, launch=launcher(run, setting), a=np.array(x, lanes), b=np.array(y, lanes))
    return tiles.a[: len(x)]


def assert_lanes(actual, expected):
    assert_same_values(actual, np.array(expected, actual.dtype))
