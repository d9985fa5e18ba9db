"""Many small cases in one checked kernel, since compiling is what takes the time."""

import linecache
import re
import textwrap
import warnings
from functools import cached_property

import numpy as np

import pypto_mlir.language as pl
from pypto_mlir import KernelError, KernelWarning, Pipeline
from pypto_mlir.runtime.launch.executable import Executable
from support.kernels import block, kernel, suite, switch
from support.tile_programs import PlacedTile, on_raw_memory
from support.vector_programs import vector_function

MEMORY_BYTES = 8192
_QUICK_CHECKS = ("traps", "hazards", "extents")
"""The other two take longest to compile, and have tests of their own."""

_HELPERS = """
def group(addrs, ids, shape=(1, 64), dtype=F32, space=Space.Vec):
    return pl.make_tile_group(type=pl.TileType(shape, dtype, space), addrs=addrs, mutex_ids=ids)

def flag(source, target):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=7)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=7)
"""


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


def _with_variants(case):
    text = textwrap.dedent(case).strip()
    text = re.sub(r"(?m)^( *)(.*)  # fix$", r"\1if fixed:\n\1    \2", text)
    return re.sub(r"(?m)^( *)(.*)  # fault$", r"\1if not fixed:\n\1    \2", text)


class Cases:
    """Named pieces of one kernel, which the statements `before` and `after` surround.

    Calling runs a case and gives its findings. A line that ends in `# fix` runs only in the case's
    fixed variant, and one that ends in `# fault` only in its faulty variant. Cases see the pipes
    by name, the flag `fixed` and a number `n`. A subclass gives them data to work on.
    """

    def __init__(self, cases, before="", after="", prelude=""):
        self.names = list(cases)
        self.pieces = [before, switch(map(_with_variants, cases.values())), after]
        self.prelude = _HELPERS + textwrap.dedent(prelude) + "\n"

    def faulty(self, case, *arguments, **options):
        """The findings of the faulty variant, once the fixed one has run clean."""
        assert self(case, *arguments, fixed=True, **options) == []
        return self(case, *arguments, **options)

    def _kernel(self, parameters, body, functions=""):
        return kernel(
            f"case: I64, fixed: pl.DT_BOOL, n: I64, {parameters}",
            body,
            self.prelude + functions,
            "pl.jit(sanitizer=True)",
            **pl.PipeType.__members__,
        )


class TensorCases(Cases):
    """Cases on the FP32 tensors `x` and `y` and the FP16 tensor `h`, kept as attributes."""

    def __init__(self, cases, section=None, **text):
        super().__init__(cases, **text)
        self.section = section

    @cached_property
    def kernel(self):
        body = block(*self.pieces)
        if self.section:
            body = suite(f"with pl.section_{self.section}()", body)
        return self._kernel("x: T[[N, N], F32], y: T[[N, N], F32], h: T[[N, N], F16]", body)

    def __call__(self, case, n=0, *, fixed=False, blocks=1, shape=(16, 64), aliased=False):
        self.x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        self.y = self.x if aliased else np.zeros(shape, np.float32)
        self.h = np.ones(shape, np.float16)
        arguments = self.names.index(case), fixed, n, self.x, self.y, self.h
        return findings_of(self.kernel[blocks], *arguments)


class TileCases(Cases):
    """Cases on Vec memory that is a copy of an array of bytes, with a second number `m`.

    They run between barriers. `tiles` gives the shape, dtype and address of each of their tiles.
    """

    def __init__(self, tiles, cases, **text):
        super().__init__(cases, **text)
        self.tiles = {name: PlacedTile(*fields) for name, fields in tiles.items()}

    @cached_property
    def executable(self):
        return self._compile(self.pieces)

    def _compile(self, pieces, functions=""):
        barrier = "pl.system.bar_all()"
        body = on_raw_memory(MEMORY_BYTES, self.tiles, barrier, *pieces, barrier)
        main = self._kernel(f"m: I64, memory: T[[1, {MEMORY_BYTES}], U8]", body, functions)
        module, op, _ = main.definition.translate()
        return Executable(module, op, Pipeline.host(checks=_QUICK_CHECKS))

    def __call__(self, case, n=0, m=0, *, fixed=False, **contents):
        """Afterwards `memory` holds what the case has left in Vec memory."""
        self.memory = np.zeros(MEMORY_BYTES, np.uint8)
        for name, values in contents.items():
            data, address = np.ravel(values).view(np.uint8), self.tiles[name].address
            self.memory[address : address + data.size] = data
        arguments = self.names.index(case), fixed, n, m, self.memory[None]
        return findings_of(self.executable.launch, arguments)


class VectorCases(TileCases):
    """Cases in one `vector_function`, which takes all the tiles."""

    @cached_property
    def executable(self):
        call = f"body({', '.join(self.tiles)}, case, fixed, n, m)"
        return self._compile([call], vector_function(call, *self.pieces))
