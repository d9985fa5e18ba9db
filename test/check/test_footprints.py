"""The table of what each op reads and writes."""

from types import SimpleNamespace

import pytest

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode, footprint, has_footprint
from support.kernels import kernel

# A vector function accounts for its own accesses, a dump is no part of the kernel's work, and
# checked mode announces no store.
EXEMPT = {pl.CallOp, pl.DumpDataOp, pl.ExpectStoreOp}


def test_every_op_on_a_pipe_has_a_footprint():
    piped = {op for op in pl.PL.operations if issubclass(op, pl.PipedOp)}
    assert set(filter(has_footprint, pl.PL.operations)) == piped - EXEMPT


class Number(int):
    smin = lambda self, other: Number(min(self, other))  # noqa: E731
    __add__ = lambda self, other: Number(int(self) + other)  # noqa: E731
    __mul__ = lambda self, other: Number(int(self) * other)  # noqa: E731
    __and__ = lambda self, other: Number(int(self) & other)  # noqa: E731


DECLARED = SimpleNamespace(
    valid_shape=lambda tile: [*map(Number, pl.tile_type_of(tile).data.initial_valid_shape)],
    number=Number,
)
TILES = """
    out = tile([8, 64], F32, valid_shape=(3, 20))
    a = tile([8, 64], F32, addr=4096, valid_shape=(5, 40))
    b, tmp = tile([8, 64], F32, addr=8192, valid_shape=(2, 10)), tile([8, 64], F32, addr=12288)
    column, row = tile([8, 1], F32, addr=16384), tile([1, 64], F32, addr=20480)
    bits = tile([8, 64], U8, addr=24576)
    wide, keys = tile([8, 256], pl.DT_UINT32, addr=28672), tile([8, 64], pl.DT_UINT32, addr=40960)
    records, codes = tile([8, 128], F32, addr=45056), tile([8, 64], pl.DT_INT8, addr=53248)
"""


@pytest.mark.parametrize(
    ("line", "reads", "writes"),
    [
        ("pl.add(out, a, 1.0)", {"a": (3, 20)}, {"out": (3, 20)}),
        ("pl.add_relu(out, a, b)", {"a": (3, 20), "b": (3, 20)}, {"a": (3, 20), "out": (3, 20)}),
        ("pl.axpy(out, a, 2.0)", {"a": (3, 20), "out": (3, 20)}, {"out": (3, 20)}),
        ("pl.partadd(out, a, b)", {"a": (3, 20), "b": (2, 10)}, {"out": (3, 20)}),
        ("pl.lt(bits, out, 0.0)", {"out": (3, 20)}, {"bits": (3, 3)}),
        ("pl.select(out, bits, a, 0.0, tmp)", {"bits": (3, 3), "a": (3, 20)}, {"out": (3, 20)}),
        ("pl.expand_sub(out, a, column)", {"a": (3, 20), "column": (3, 1)}, {"out": (3, 20)}),
        ("pl.expand_sub(out, a, row, dim=1)", {"a": (3, 20), "row": (1, 20)}, {"out": (3, 20)}),
        ("pl.sum(column, a, tmp)", {"a": (5, 40)}, {"column": (5, 1)}),
        ("pl.maximum(row, a, tmp, dim=1)", {"a": (5, 40)}, {"row": (1, 40)}),
        ("pl.quant(codes, a, column)", {"a": (5, 40), "column": (5, 1)}, {"codes": (5, 40)}),
        ("pl.transpose(tmp, b)", {"b": (2, 10)}, {"tmp": (10, 2)}),
        ("pl.histogram(wide, keys, bits, is_msb=True)", {"keys": (8, 64)}, {"wide": (8, 256)}),
        ("pl.sort32(records, tmp, keys)", {"tmp": (8, 64), "keys": (8, 64)}, {"records": (8, 128)}),
    ],
)
def test_worked_examples(line, reads, writes):
    module, *_ = kernel("x: T[[1], F32]", f"{TILES}\n    {line}").definition.translate()
    (op,) = (op for op in module.walk() if isinstance(op, pl.PipedOp))
    uses = footprint(op, DECLARED)
    for mode, expected in ((Mode.READ, reads), (Mode.WRITE, writes)):
        assert {u.operand.name_hint: u.extent[:2] for u in uses if u.mode is mode} == expected
