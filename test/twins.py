"""Faulty kernels and their mended twins, for checked mode."""

import linecache
import re
import textwrap
import warnings

import numpy as np

import pypto_mlir.language as pl
from harness import load
from pypto_mlir import KernelError, KernelWarning


def findings_of(launch, *arguments):
    """The errors and warnings that checked mode finds in one launch. A fault is raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        try:
            launch(*arguments)
        except KernelError as error:
            if not error.findings or error.message != error.findings[0].headline:
                raise
            return list(error.findings)
    return [finding for warning in caught for finding in getattr(warning.message, "findings", ())]


def lines_of(finding):
    """The source line of a finding, and that of its other place if it has one."""
    positions = filter(None, (finding.position, finding.other_position))
    return [linecache.getline(position.file, position.line).strip() for position in positions]


_HELPERS = """
def tile(addr, shape=(1, 64), dtype=F32, space=Space.Vec, layout=None):
    return pl.make_tile(pl.TileType(shape, dtype, space, layout=layout), addr=addr)

def group(addrs, ids, shape=(1, 64), dtype=F32, space=Space.Vec):
    return pl.make_tile_group(type=pl.TileType(shape, dtype, space), addrs=addrs, mutex_ids=ids)

def flag(source, target):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=7)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=7)
"""
_NAMES = {
    **pl.PipeType.__members__,
    "Space": pl.MemorySpace,
    "F16": pl.DT_FP16,
    "F32": pl.DT_FP32,
    "I32": pl.DT_INT32,
}


class Twins:
    """Many cases in one checked kernel, so that all share a compilation.

    A line that ends in `# mend` runs only in the mended twin, and one that ends in `# fault` only
    in the faulty one. A case has the FP32 tensors `x` and `y`, the FP16 tensor `h`, and a number
    `n`. Calling gives the findings, and leaves the tensors as attributes.
    """

    def __init__(self, cases, before="", prelude="", section=None, **names):
        self.numbers = {name: number for number, name in enumerate(cases)}
        body = textwrap.dedent(before).strip() + "\n"
        for number, case in enumerate(cases.values()):
            text = textwrap.dedent(case).strip()
            text = re.sub(r"(?m)^( *)(.*)  # mend$", r"\1if mended:\n\1    \2", text)
            text = re.sub(r"(?m)^( *)(.*)  # fault$", r"\1if not mended:\n\1    \2", text)
            body += f"if case == {number}:\n{textwrap.indent(text, '    ')}\n"
        if section:
            body = f"with pl.section_{section}():\n{textwrap.indent(body, '    ')}"
        source = (
            f"{_HELPERS}\n{textwrap.dedent(prelude)}\n@pl.jit(sanitizer=True)\n"
            "def main(x: Floats, y: Floats, h: Halves, case: pl.DT_INT64, mended: pl.DT_BOOL, "
            f"n: pl.DT_INT64):\n{textwrap.indent(body, '    ')}"
        )
        floats, halves = (pl.Tensor[[pl.DYNAMIC] * 2, dtype] for dtype in (pl.DT_FP32, pl.DT_FP16))
        self.kernel = load(source, Floats=floats, Halves=halves, **_NAMES | names).main

    def __call__(self, case, n=0, *, mended=False, blocks=1, shape=(16, 64), aliased=False):
        self.x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        self.y = self.x if aliased else np.zeros(shape, np.float32)
        self.h = np.ones(shape, np.float16)
        arguments = (self.x, self.y, self.h, self.numbers[case], mended, n)
        return findings_of(self.kernel[blocks], *arguments)

    def faulty(self, case, n=0, **options):
        """The findings of the faulty twin, once the mended one has run clean."""
        assert self(case, n, mended=True, **options) == []
        return self(case, n, **options)
