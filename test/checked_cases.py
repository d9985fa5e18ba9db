"""Many small cases in one checked kernel, since compiling is what takes the time."""

import textwrap
from functools import cached_property

import numpy as np

import pypto_mlir.language as pl
from harness import load
from pypto_mlir.lowering.pipeline import HostPipelinePass
from pypto_mlir.runtime.launch.executable import Executable
from twins import findings_of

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
