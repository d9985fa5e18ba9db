"""A client of the instrumentation layer from outside the package: counters, as a profiler has."""

from dataclasses import dataclass

import numpy as np
import pytest
from xdsl.passes import ModulePass

import pypto_mlir
from pypto_mlir import KernelError, Pipeline
from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl.footprints import Mode
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.emit.atomics import atomic_add, atomic_exchange
from pypto_mlir.lowering.emit.builder import pointer_to
from pypto_mlir.lowering.emit.context import ModuleContext, support
from pypto_mlir.lowering.instrumentation import Client, subscribe_all
from pypto_mlir.lowering.target import HOST, target_named
from support.checked_cases import findings_of
from support.kernels import kernel, line_of

_PER_CORE = [
    *(f"{pipe.name} {mode.name}" for pipe in pl.PipeType for mode in Mode),
    *("register READ", "register WRITE", "accesses done", "syncs reached", "syncs passed"),
    *("trips", "loops", "cores begun", "cores ended"),
]
_NAMES = [
    *_PER_CORE,
    "blocks begun",
    "blocks ended",
    "blocks stopped",
    "launches open",
    "last sync",
]
TOTALS = np.zeros(len(_NAMES), np.int64)


class _Counts(abi.Record):
    counts = abi.Array(abi.Word(), len(_PER_CORE))


@dataclass(frozen=True)
class SyncSite(abi.Description, kind="test-sync"):
    op: str


def _total(cx, name):
    return pointer_to(cx.constant(TOTALS[_NAMES.index(name) :].ctypes.data))


class Counters(Client, name="test.counters"):
    """Counts in each core's own memory, and adds that to `TOTALS` when the block ends."""

    bytes_per_core = _Counts.SIZE

    def _count(self, cx, name, amount=1):
        counter = _Counts(self.memory(cx)).counts[_PER_CORE.index(name)]
        counter.store(counter.load() + amount)

    def begin_launch(self, cx):
        atomic_add(_total(cx, "launches open"), 1)

    def end_launch(self, cx):
        atomic_add(_total(cx, "launches open"), -1)
        return 0

    def begin_block(self, cx, core):
        cx.clear(core.memory, _Counts.SIZE)
        atomic_add(_total(cx, "blocks begun"), 1)

    def end_block(self, cx, core):
        for name, counter in zip(_PER_CORE, _Counts(core.memory).counts, strict=True):
            atomic_add(_total(cx, name), counter.load())
        atomic_add(_total(cx, "blocks ended"), 1)

    def stop_block(self, cx):
        atomic_add(_total(cx, "blocks stopped"), 1)

    def begin_core(self, cx, kernel):
        self._count(cx, "cores begun")

    def end_core(self, cx, kernel):
        self._count(cx, "cores ended")

    def begin_trip(self, cx, loop):
        self._count(cx, "trips")

    def end_loop(self, cx, loop):
        self._count(cx, "loops")

    def before_access(self, cx, access):
        for footprint in access.footprints:
            self._count(cx, f"{access.pipe.name} {footprint.use.mode.name}", footprint.byte_count())

    def after_access(self, cx, access):
        self._count(cx, "accesses done")

    def before_register_access(self, cx, access):
        self._count(cx, f"register {access.mode.name}", access.byte_count())

    def before_sync(self, cx, op):
        self._count(cx, "syncs reached")

    def after_sync(self, cx, op):
        self._count(cx, "syncs passed")
        atomic_exchange(_total(cx, "last sync"), cx.site(SyncSite(op.name)))


class Count(ModulePass):
    name = "count"

    def apply(self, ctx, op):
        subscribe_all(op, Counters.NAME)


def counting(**options):
    return Pipeline.host(**options).before("convert-to-vector-llvm", Count())


def run(main, pipeline, blocks, *arguments):
    """The findings, the counts that are not 0, and the site of the last sync."""
    compiled = pypto_mlir.compile(pypto_mlir.translate(main), pipeline=pipeline)
    TOTALS[:] = 0
    findings = findings_of(compiled[blocks], *arguments)
    counts = {name: total for name, total in zip(_NAMES, TOTALS.tolist(), strict=True) if total}
    return findings, counts, compiled._executable._sites.get(counts.pop("last sync", 0))


ROWS = kernel(
    "x: T[[8, 512], F32], y: T[[8, 512], F32]",
    """
    a, b = tile([1, 512], F32), tile([1, 512], F32, addr=2048)
    for trip in pl.range(2):
        row = pl.get_block_idx() * 2 + trip
        pl.load(a, x, [row, 0])
        pl.system.bar_all()
        pl.add(b, a, a)
        pl.mul(b, b, a)
        negate(b, a)
        pl.system.bar_all()
        pl.store(y, b, [row, 0])
    """,
    """
    @pl.vector_function
    def negate(out, src):
        for k in pl.range(3):
            mask = vf.update_mask(138 - 64 * k)
            vf.store_align(out, vf.neg(vf.load_align(src, 64 * k), mask), mask, 64 * k)
    """,
)
ROW_COUNTS = {
    # 8 rows of 2,048 bytes. The sum reads one tile and the product two.
    **dict.fromkeys(("MTE2 READ", "MTE2 WRITE", "MTE3 READ", "MTE3 WRITE"), 8 * 2048),
    **{"V READ": 8 * 3 * 2048, "V WRITE": 8 * 2 * 2048, "accesses done": 8 * 4},
    **{"register READ": 8 * 3 * 256, "register WRITE": 8 * 138 * 4},
    **dict.fromkeys(("syncs reached", "syncs passed"), 8 * 2),
    **{"trips": 8 + 8 * 3, "loops": 4 + 8},
    **dict.fromkeys(("cores begun", "cores ended", "blocks begun", "blocks ended"), 4),
}


@pytest.mark.parametrize("options", [{"optimize": False}, {}, {"check": True}], ids=str)
def test_counts(options):
    x, y = np.arange(8 * 512, dtype=np.float32).reshape(8, 512), np.zeros((8, 512), np.float32)
    findings, counts, site = run(ROWS, counting(**options), 4, x, y)
    # The optimiser gives the trips with full masks a loop of their own, in each of 8 calls.
    expected = ROW_COUNTS if options else ROW_COUNTS | {"loops": 4 + 2 * 8}
    assert (findings, counts) == ([], expected)
    np.testing.assert_array_equal(y, np.hstack([-x[:, :138], (2 * x * x)[:, 138:]]))
    assert site.description == SyncSite("pl.barrier")
    assert line_of(site) == "pl.system.bar_all()"


MIXED = kernel(
    "y: T[[1, 64], F32], n: I64",
    """
    with pl.section_cube():
        pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=n)
    with pl.section_vector():
        row = tile([1, 64], F32)
        pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=0)
        pl.expands(row, pl.get_block_idx())
        pl.store(y, row, [0, 0])
    """,
)


def test_the_checker_and_another_client_do_not_disturb_each_other():
    y = np.zeros((1, 64), np.float32)
    checked = pypto_mlir.compile(pypto_mlir.translate(MIXED), pipeline=Pipeline.host(check=True))
    findings, counts, site = run(MIXED, counting(check=True), 2, y, 0)
    assert findings == findings_of(checked[2], y, 0)
    assert {finding.kind for finding in findings} == {"race", "core-race"}
    assert counts == {
        **dict.fromkeys(("V WRITE", "MTE3 READ", "MTE3 WRITE"), 4 * 256),
        **dict.fromkeys(("cores begun", "cores ended", "blocks begun", "blocks ended"), 6),
        **{"accesses done": 8, "syncs reached": 6, "syncs passed": 6},
    }
    assert site.description.op in ("pl.set_cross_core", "pl.wait_cross_core")


def test_a_block_that_faults_is_stopped_and_not_ended():
    with pytest.raises(KernelError, match="deadlock"):
        run(MIXED, counting(), 1, np.zeros((1, 64), np.float32), 1)
    totals = dict(zip(_NAMES, TOTALS.tolist(), strict=True))
    names = ("blocks begun", "blocks ended", "blocks stopped", "launches open")
    assert [totals[name] for name in names] == [3, 0, 1, 0]


FORMS = kernel(
    "n: I64",
    """
    a = tile([8, 64], F32)
    forms(a)
    """,
    """
    @pl.vector_function
    def forms(a):
        ten, index = vf.update_mask(10), vf.bit_cast(vf.arange(0, pl.DT_INT32), dtype=U32)
        x = vf.gather(a, index, ten)
        y = vf.load_align(a, ten, block_stride=2, data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY)
        z = vf.load_align(a, dist=pl.LoadDist.BRC)
        vf.scatter(a, vf.add(x, y, ten), index, vf.update_mask(3))
        vf.store_align(a, z, ten, dist=pl.StoreDist.FIRST_ELEMENT)
        state = vf.unalign_reg_for_store()
        vf.squeeze_store_unalign(a, vf.squeeze(z, ten), state)
    """,
)


def test_the_bytes_of_each_form_of_register_access():
    _, counts, _ = run(FORMS, counting(), 1, 0)
    # Ten lanes reach into a second block of 32 bytes.
    assert (counts["register READ"], counts["register WRITE"]) == (40 + 64 + 4, 12 + 4 + 40)


def test_a_client_that_the_input_names_is_never_cached(monkeypatch):
    module = pypto_mlir.translate(FORMS)
    subscribe_all(module, Counters.NAME)
    for counter in ("syncs reached", "syncs passed"):
        monkeypatch.setattr(
            Counters,
            "begin_launch",
            lambda _, cx, counter=counter: atomic_add(_total(cx, counter), 1000),
        )
        TOTALS[:] = 0
        pypto_mlir.compile(module)(0)
        assert [_NAMES[index] for index in np.flatnonzero(TOTALS >= 1000)] == [counter]


def test_the_order_of_keywords_does_not_choose_a_support_function():
    @support()
    def digits(cx, *, tens, ones=0):
        return cx.constant(10 * tens + ones)

    module = ModuleContext(target_named(HOST))
    cx, _ = module.define("caller", [])
    for keywords in ({"tens": 1, "ones": 2}, {"ones": 1, "tens": 2}, {"ones": 2, "tens": 1}):
        digits(cx, **keywords)
    assert [name.split(".digits.")[1] for name in module.functions if "digits" in name] == [
        "1.2.v",
        "2.1.v",
    ]


def test_a_name_belongs_to_one_client():
    with pytest.raises(ValueError, match="Counters already has the name"):

        class Other(Client, name="test.counters"):
            pass
