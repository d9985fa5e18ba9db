"""Many small cases in one checked kernel, since compiling is what takes the time."""

import linecache
import re
import textwrap
import warnings
from functools import cached_property

import numpy as np

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.runtime.launch.executable import Executable
from support.kernels import load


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


MEMORY_BYTES = 8192


class _WithoutShadowMemory(HostPipelinePass):
    """Leaves out the checks that take longest to compile, and have tests of their own."""

    @property
    def passes(self):
        slow = ("check-races", "check-undefined")
        return [step for step in super().passes if step.name not in slow]


def _arms(bodies):
    return "".join(
        f"    if case == {number}:\n{textwrap.indent(textwrap.dedent(body).strip(), ' ' * 8)}\n"
        for number, body in enumerate(bodies)
    )


def tile(shape, dtype, address):
    return pl.make_tile(pl.TileType(shape, dtype, valid_shape=[-1, -1]), addr=address)


class Cases:
    """Named pieces of a kernel, which see the run-time integers `n` and `m`.

    They run between barriers, on Vec memory that is a copy of an array of bytes. `tiles` gives the
    shape, dtype and address of each of their tiles.
    """

    def __init__(self, tiles, bodies, prelude=""):
        self.tiles, self.bodies, self.prelude = tiles, bodies, textwrap.dedent(prelude)

    def source(self):
        return self.prelude + self.kernel_source(_arms(self.bodies.values()))

    def kernel_source(self, statements):
        makers = "".join(f"    {name} = tile{spec!r}\n" for name, spec in self.tiles.items())
        return (
            f"@pl.jit\ndef kernel(memory: pl.Tensor[[1, {MEMORY_BYTES}], "
            "pl.DT_UINT8], case: pl.DT_INT64, n: pl.DT_INT64, m: pl.DT_INT64):\n"
            f"    raw = tile([1, {MEMORY_BYTES}], pl.DT_UINT8, 0)\n{makers}"
            "    pl.load(raw, memory, [0, 0])\n    pl.system.bar_all()\n"
            f"{statements}    pl.system.bar_all()\n    pl.store(memory, raw, [0, 0])\n"
        )

    @cached_property
    def executable(self):
        module, op, _ = load(self.source(), tile=tile).kernel.definition.translate()
        return Executable(module, op, _WithoutShadowMemory(check=True))

    def __call__(self, name, n=0, m=0, **contents):
        """The findings of one case. Afterwards `memory` holds what it has left in Vec memory."""
        self.memory = np.zeros(MEMORY_BYTES, np.uint8)
        for key, values in contents.items():
            data, address = np.ravel(values).view(np.uint8), self.tiles[key][2]
            self.memory[address : address + data.size] = data
        arguments = self.memory[None], list(self.bodies).index(name), n, m
        return findings_of(self.executable.launch, arguments)


class VectorCases(Cases):
    """Pieces of one vector function, which the statements `before` and `after` surround.

    `everything` is an all-true b8 mask, which also suits data of any other width.
    """

    def __init__(self, tiles, bodies, before="", after=""):
        super().__init__(tiles, bodies)
        self.around = [textwrap.indent(textwrap.dedent(text), "    ") for text in (before, after)]

    def source(self):
        call, (before, after) = f"body({', '.join(self.tiles)}, case, n, m)", self.around
        return (
            f"@pl.vector_function\ndef {call}:\n"
            "    everything = vf.create_mask(dtype=pl.DT_UINT8)\n"
            f"{before}\n{_arms(self.bodies.values())}{after}\n"
        ) + self.kernel_source(f"    {call}\n")
