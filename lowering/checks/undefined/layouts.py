"""Fractal tiles that are written at one pitch and read at another, as after a wrong `compact`.

Each core lists the pitches at which its tiles were last written. The read is then the finding, and
not the stale or never-written bytes that it meets.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from xdsl.dialects import scf
from xdsl.dialects.builtin import i1, i8, i32
from xdsl.ir import Operation, SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import MemorySpace
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.lowering import abi
from pypto_mlir.lowering.abi.checks import Dependence
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.lowering.checks import findings
from pypto_mlir.lowering.checks.undefined import origins, problems
from pypto_mlir.lowering.checks.undefined.shadow_memory import MAX_LAYOUTS, Shadow
from pypto_mlir.lowering.checks.undefined.shadow_tiles import Area, has_undefined
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.context import FunctionContext, support
from pypto_mlir.lowering.instrumentation.footprints import Footprint

_FRACTAL_OPS = (pl.CopyingOp, pl.ProductOp, pl.Img2ColOp)


def _two_pitches(space: MemorySpace, compact: int | None, lines: str) -> Problem:
    if space is MemorySpace.Vec:
        fix = (
            f"a move from ND packs the tile to its valid {lines}, rounded up to 16; declare it "
            "with compact=1, and keep that valid shape until it has been read"
        )
    elif space in (MemorySpace.ScaleLeft, MemorySpace.ScaleRight):
        fix = (
            "an MX product reads its scales packed to the valid k; declare the tile with "
            "compact=1, and give it k // 32 valid groups before the move"
        )
    elif compact == 0:
        fix = (
            f"a product always packs its tiles to their valid {lines}, while transfers with "
            "compact=0 do not; declare the tile with compact=1, or multiply whole tiles and narrow "
            "only the Acc tile for its store"
        )
    else:
        fix = (
            f"such a tile is packed to the valid {lines} of the moment, and a product packs Acc to "
            "the rows of its left operand; give Left, Right and Acc the same tail before any is "
            "written, or multiply whole tiles and declare them with compact=0"
        )
    stated = "no compact" if compact is None else f"compact={compact}"
    message = (
        f"{{here.op}} reads {{here.tile}}, which has {stated}, at a pitch of {{0}} {lines}, but "
        "{other.op} wrote it at a pitch of {1}, so the data is scrambled"
    )
    return Problem("undefined", message, fix, "warning")


class _Spaces:
    """The spaces of a module in which the pitch of a tile can vary. Only those are watched."""

    found: set[MemorySpace] | None = None

    def of(self, op: Operation) -> set[MemorySpace]:
        if self.found is None:
            self.found = {
                s.target_memory for o in ops_in(op.get_toplevel_object()) for s in _odd(o)
            }
        if self.found & {MemorySpace.Left, MemorySpace.Right}:  # They give a product its shape.
            self.found.add(MemorySpace.Acc)
        return self.found


def _odd(op: Operation) -> list[pl.TileSpec]:
    """The tiles to which an op gives another pitch than the declared one, or may."""
    if isinstance(op, pl.SetValidShapeOp):
        return [spec for spec in [pl.tile_type_of(op.target).data] if spec.can_be_packed]
    values = [r for r in op.results if isinstance(r.type, pl.TileType | pl.TileGroupType)]
    return [
        spec
        for spec in (pl.tile_type_of(value).data for value in values)
        if spec.can_be_packed
        and (
            tuple(spec.initial_valid_shape) != tuple(spec.shape)
            or spec.shape[spec.pitch_axis] % pl.FRACTAL_ROWS
        )
    ]


class _Strips(NamedTuple):
    """A tile as one op addresses it."""

    spec: pl.TileSpec
    area: Area

    @property
    def start(self) -> Val:
        return self.area.space + self.area.grid.origin

    @property
    def form(self) -> int:
        spec = self.spec
        return (spec.shape[spec.pitch_axis] << 8 | spec.dtype.width) << 1 | spec.pitch_axis

    @property
    def pitch(self) -> Val:
        """The pitch, or 0 if it does not matter because the op keeps to the first strip."""
        along, across = (self.area.grid.rows, self.area.grid.columns)[
            :: -1 if self.spec.pitch_axis else 1
        ]
        block = self.spec.block[1 - self.spec.pitch_axis]
        leaves = (across.length + across.first > block) | self.area.grid.start.ne(0)
        return (leaves & (along.length > 0)).select(across.step >> (block.bit_length() - 1), 0)


def _watched(
    cx: FunctionContext, op: Any, footprints: Sequence[Footprint]
) -> list[tuple[Footprint, _Strips]]:
    found = list[tuple[Footprint, _Strips]]()
    for footprint in footprints if isinstance(op, _FRACTAL_OPS) else ():
        spec = pl.tile_type_of(footprint.use.operand).data
        if spec.can_be_packed and spec.target_memory in cx.module.extension(_Spaces).of(op):
            found.append((footprint, _Strips(spec, Area.of(cx, footprint))))
    return found


def _follows_move(reader: Operation, tile: SSAValue) -> bool:
    """Whether a move has filled the tile, with no other op on pipe V since."""
    op = reader
    while op := op.prev_op or (isinstance(outer := op.parent_op(), scf.IfOp) and outer):
        if isinstance(op, pl.TileCopyOp) and op.dst is tile:
            return True
        inner = () if op.is_ancestor(reader) else op.walk()
        if any(isinstance(o, pl.PipedOp) and o.runs_on is pl.PipeType.V for o in inner):
            break
    return False


def check_reads(cx: FunctionContext, op: Any, reads: Sequence[Footprint]) -> Val:
    """Reports reads at a wrong pitch. Gives the origin id for the op's results then, or else 0."""
    origin = cx.constant(0, i8)
    for footprint, strips in _watched(cx, op, reads):
        spec, area = strips
        lines = ("rows", "columns")[spec.pitch_axis]
        problem = findings.number_of(cx, _two_pitches(spec.target_memory, spec.compact, lines))
        here = findings.place(cx, footprint.use.operand, op=op)
        pitch, is_lenient = strips.pitch, cx.constant(0, i1)
        if spec.effective_layout in pl.SCALE_LAYOUTS:
            is_lenient = ~has_undefined(cx, area)
        elif footprint.space is MemorySpace.Vec and not _follows_move(op, footprint.use.operand):
            # A vector function may have laid the tile out anew. Then a pitch only explains garbage.
            pitch = has_undefined(cx, area).select(pitch, 0)
        found = _check(cx, problem, here, area.shadow, strips.start, strips.form, pitch, is_lenient)
        origin = found if origin.known == 0 else origin.intrinsic("umax", found)
    return origin


def note_writes(cx: FunctionContext, op: Any, writes: Sequence[Footprint]) -> None:
    for footprint, strips in _watched(cx, op, writes):
        here = findings.place(cx, footprint.use.operand, op=op, note="the tile was written here")
        pitch = cx.constant(0) if getattr(op, "transposes", False) else strips.pitch
        _note(cx, here, strips.start, strips.form, pitch, *strips.area.flatten())


@support("noinline", "optsize", shared=True)
def _note(cx: FunctionContext, writer: Val, start: Val, form: Val, pitch: Val, *area: Val) -> None:
    """Drops the layouts that a write touches, and adds its own while there is room."""
    written = Area.unflatten(area)
    shadow, (rows, columns), end = Shadow(written.shadow), written.shape, written.hull()[1]

    def keep(index: Val, count: Val) -> list[Val]:
        old = shadow.layouts[index]
        is_apart = (old.end.load() <= start) | (end <= old.start.load())
        cx.call_intrinsic(
            "memmove", shadow.layouts[count].ptr, old.ptr, cx.constant(old.SIZE), cx.constant(0, i1)
        )
        return [count + is_apart.resize(64)]

    def update() -> None:
        (count,) = cx.for_(0, shadow.layout_count.load(), 1, keep, [cx.constant(0)], plain=True)
        count = count.smin(MAX_LAYOUTS - 1)
        shadow.layouts[count].assign(start=start, end=end, form=form, pitch=pitch, writer=writer)
        shadow.layout_count.store(count + 1)

    cx.if_((rows > 0) & (columns > 0), update)


@support("noinline", "optsize", shared=True)
def _check(cx: FunctionContext, problem: Val, here: Val, memory: Val, *read: Val) -> Val:
    """With `is_lenient` it excuses bytes that are all the same, as scales often are."""
    shadow, (start, form, pitch, is_lenient) = Shadow(memory), read

    def compare(index: Val, origin: Val) -> Sequence[Val]:
        layout = shadow.layouts[index]
        written = layout.pitch.load()

        def report() -> list[Val]:
            capacity, other = abi.MAX_FINDINGS // 2, layout.writer.load()
            findings.record(cx, capacity, problem, here, other, (0, 0), [pitch, written])
            return [origins.blame(cx, problems.SCRAMBLED, here)]

        def excuse() -> list[Val]:
            findings.note_dependence(cx, Dependence.VALUES)
            return [origin]

        def judge() -> Sequence[Val]:
            first, size = cx.core.at(start), layout.end.load().smin(abi.ON_CHIP_BYTES) - start
            size = is_lenient.select((size - 1).smax(0), 0)
            is_uniform = cx.call_libc("memcmp", first, first.at(1), size, result=i32).eq(0)
            return cx.if_(is_lenient & is_uniform, excuse, report)

        is_same = layout.start.load().eq(start) & layout.form.load().eq(form)
        return cx.if_(is_same & written.ne(0) & written.ne(pitch), judge, lambda: [origin])

    count = pitch.ne(0).select(shadow.layout_count.load(), 0)
    return cx.for_(0, count, 1, compare, [cx.constant(0, i8)], plain=True)[0]
