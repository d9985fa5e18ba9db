"""The dependence rules of the ops on whole tiles: arithmetic, products and transfers."""

import numpy as np

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.dtypes import scalar_dtype
from pypto_mlir.passes.analysis.dependence import addressing_operands
from pypto_mlir.runtime.debug.recorded.events import Area, Event
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort, port_of
from pypto_mlir.runtime.debug.recorded.rules.base import (
    ONLY,
    PORTS,
    RULES,
    Answer,
    Note,
    Role,
    Source,
    chief_by,
    chief_of_reduction,
    dtype_in,
    memory_ports,
    numbers,
    plain_port,
    read_of,
    reads,
    values_of,
)
from pypto_mlir.runtime.debug.recorded.rules.registers import regrouped
from pypto_mlir.runtime.debug.values import Array, mask_bits


def _indices(port: MemoryPort, at: Array) -> tuple[Array, Array]:
    return np.divmod(at, port.shape[1])


def _is_inside(port: MemoryPort, rows: Array, columns: Array) -> Array:
    return (rows < port.shape[0]) & (columns < port.shape[1])


def _cells(port: MemoryPort, rows: Array, columns: Array, *, repeats: bool = False) -> Source:
    """Those of some elements that the port has. With `repeats`, a lone row or column serves all."""
    if repeats:
        rows, columns = rows * (port.shape[0] > 1), columns * (port.shape[1] > 1)
    return Source(port, (rows * port.shape[1] + columns)[_is_inside(port, rows, columns)])


def _lines(port: MemoryPort, lines: Array, dim: int = 0) -> Source:
    """Whole rows, or with `dim` whole columns."""
    lines = np.unique(lines[lines < port.shape[dim]])
    columns, along = port.shape[1], np.arange(port.shape[1 - dim])
    at = lines[:, None] + along * columns if dim else lines[:, None] * columns + along
    return Source(port, at.reshape(-1), Role.COMBINED)


def _scalars(event: Event) -> Answer:
    op, addresses = event.op, addressing_operands(event.op)
    for value in op.operands:
        if scalar_dtype(value.type) and value not in addresses:
            yield Source(port_of(event, value), ONLY)


# Element by element


@RULES.on(pl.ElementwiseOp, pl.FillPadOp, pl.TransferOp, pl.ExpandsMatOp, pl.InitOutputOp)
def _elementwise(event: Event, out: MemoryPort, at: Array) -> Answer:
    """Also a transfer, which reads its tensor in the shape of its tile."""
    op, ports, sources = event.op, reads(event), list[Source]()
    if isinstance(op, pl.MulAddDstOp) and op.out not in out.area.operands:  # It is the product.
        ports = [read_of(event, tile) for tile in dict.fromkeys([op.lhs, op.rhs])]
    for port in ports:
        # A source that is smaller than the result is repeated, unless it is the op's first.
        repeats = not isinstance(op, pl.PartialOp) and port is not ports[0]
        sources.append(_cells(port, *_indices(out, at), repeats=repeats))
    yield from (*sources, *_scalars(event))
    if sources and max(len(source.at) for source in sources) < len(at):
        yield Note.PADDING


def _plain_ports(event: Event) -> list[MemoryPort]:
    return [plain_port(event, area) for area in event.areas]


@PORTS.on(pl.StoreOp, pl.StoreTileOp)
def _store_ports(event: Event) -> list[MemoryPort]:
    """Rows are stored in order, so where a view makes them overlap, the later one stays."""
    *_, out = ports = _plain_ports(event)
    if min(out.shape) > 1 and not event.op.atomic:
        first, beside, below = out.addresses(np.array([0, 1, out.shape[1]]))
        if beside - first == out.width and 0 <= below - first < out.shape[1] * out.width:
            out.keep_last_writes()
    return ports


@PORTS.on(pl.PartialOp)
def _partial_ports(event: Event) -> list[MemoryPort]:
    *sources, out = ports = _plain_ports(event)
    rows, columns = np.indices(out.shape)
    out.keep(np.any([_is_inside(source, rows, columns) for source in sources], axis=0))
    return ports


def _as_bits(port: MemoryPort, columns: int) -> MemoryPort:
    """A tile of packed truths, with an element for each. A row's last byte may hold other bits."""
    shape, every = (port.shape[0], 8 * port.shape[1]), np.arange(np.prod(port.shape))
    starts = (port.addresses(every)[:, None] + np.arange(8)).reshape(shape)
    bits = mask_bits(values_of(port).view(np.uint8)).reshape(shape)
    return MemoryPort(port.event, port.area, starts[:, :columns], 1, bits[:, :columns])


@PORTS.on(pl.TileCompareOp, pl.SelectOp)
def _truth_ports(event: Event) -> list[MemoryPort]:
    ports = _plain_ports(event)
    packed, plain = (0, -1) if isinstance(event.op, pl.SelectOp) else (-1, 0)
    ports[packed] = _as_bits(ports[packed], ports[plain].shape[1])
    return ports


@RULES.on(pl.SelectOp)
def _select(event: Event, out: MemoryPort, at: Array) -> Answer:
    op, (rows, columns), (bits, *tiles) = event.op, _indices(out, at), reads(event)
    truths = _cells(bits, rows, columns)
    is_first = values_of(bits, truths.at)
    for value, chosen in ((op.lhs, is_first), (op.rhs, ~is_first)):
        if port := next((port for port in tiles if value in port.area.operands), None):
            yield _cells(port, rows[chosen], columns[chosen])
        elif chosen.any():
            yield Source(port_of(event, value), ONLY)
    yield truths


# Moving elements about


@RULES.on(pl.TransposeOp)
def _transpose(event: Event, out: MemoryPort, at: Array) -> Answer:
    yield _cells(reads(event)[0], *_indices(out, at)[::-1])


@RULES.on(pl.TileCopyOp)
def _move(event: Event, out: MemoryPort, at: Array) -> Answer:
    op, (src, *scales) = event.op, reads(event)
    if op.path[1] in pl.ROW_SPACES:
        widens = op.path[1] is pl.MemorySpace.Bias
        at = at if widens else regrouped(at, out.width, src.width)
        yield Source(src, at[at < src.shape[0]])
        return
    rows, columns = _indices(out, at)
    if out.key != len(reads(event)):  # The second vector core gets the end.
        rows, columns = rows + src.shape[0] - out.shape[0], columns + src.shape[1] - out.shape[1]
    yield _cells(src, rows, columns)
    yield from (_cells(scale, rows, columns, repeats=True) for scale in scales)
    yield from _scalars(event)


@RULES.on(pl.LoadConvOp, pl.Img2ColOp)
def _unfold(event: Event, out: MemoryPort, at: Array) -> Answer:
    (src,) = reads(event)
    is_copy = src.addresses(at) >= 0
    yield Source(src, at[is_copy])
    if not is_copy.all():
        yield from (Note.PADDING, *_scalars(event))


@RULES.on(pl.GatherMaskOp)
def _gather_pattern(event: Event, out: MemoryPort, at: Array) -> Answer:
    (src,), (first, step) = reads(event), pl.GATHER_PATTERNS[event.op.pattern_mode.data]
    rows, kept = np.divmod(at, len(range(first, src.shape[1], step)))
    yield _cells(src, rows, first + kept * step)


def _indexed_port(event: Event, area: Area, indices: MemoryPort, data: MemoryPort) -> MemoryPort:
    """The elements that some indices lead to, in the shape of the `data` that is moved."""
    width, every = dtype_in(area).width, np.arange(np.prod(data.shape))
    rows, columns = _indices(data, every) if len(every) else (every, every)
    if isinstance(event.op, pl.GatherBlocksOp):
        blocks, within = np.divmod(columns, 8 * pl.BLOCK_BYTES // width)
        offsets = 8 * values_of(indices, _cells(indices, rows, blocks).at).astype(np.int64)
        offsets += within * width
    else:
        offsets = values_of(indices, every).astype(np.int64) * width if len(every) else every
    return MemoryPort(event, area, area.start + offsets, width, data.values(every))


@PORTS.on(pl.GatherOp, pl.GatherBlocksOp)
def _gather_ports(event: Event) -> list[MemoryPort]:
    indices, out = (plain_port(event, area) for area in event.areas[::2])
    return [indices, _indexed_port(event, event.areas[1], indices, out), out]


@RULES.on(pl.GatherOp, pl.GatherBlocksOp)
def _gather(event: Event, out: MemoryPort, at: Array) -> Answer:
    (indices, src), (rows, columns) = reads(event), _indices(out, at)
    per_index = 8 * pl.BLOCK_BYTES // out.width if isinstance(event.op, pl.GatherBlocksOp) else 1
    yield from (Source(src, at), _cells(indices, rows, columns // per_index))


@PORTS.on(pl.ScatterOp)
def _scatter_ports(event: Event) -> list[MemoryPort]:
    *sources, indexed, whole = event.areas
    ports = [plain_port(event, area) for area in sources]
    scattered = _indexed_port(event, indexed, ports[-1], ports[0]).keep_last_writes()
    return [*ports, plain_port(event, whole), scattered]


@RULES.on(pl.ScatterOp)
def _scatter(event: Event, out: MemoryPort, at: Array) -> Answer:
    src, indices = (read_of(event, tile) for tile in (event.op.src, event.op.idx))
    if out.key == memory_ports(event)[-2].key:
        yield from (Note.FILLER, Source(indices, np.arange(np.prod(indices.shape)), Role.STEERS))
    else:
        yield from (Source(src, at), Source(indices, at))


# Reductions and products


@RULES.on(pl.ReductionOp)
def _reduce(event: Event, out: MemoryPort, at: Array) -> Answer:
    op = event.op
    source = _lines(reads(event)[0], at, op.dim.data)
    if len(at) == 1:
        is_max = isinstance(op, pl.ReduceMaxOp | pl.ArgMaxOp)
        is_min = isinstance(op, pl.ReduceMinOp | pl.ArgMinOp)
        chief = chief_of_reduction(source.port, source.at, is_max=is_max, is_min=is_min)
        source = source._replace(chief=chief)
    yield source


@RULES.on(pl.HistogramOp)
def _histogram(event: Event, out: MemoryPort, at: Array) -> Answer:
    (src, *prefixes), (rows, _) = reads(event), _indices(out, at)
    yield _lines(src, rows)
    for port in prefixes:
        yield Source(port, rows if src.width == 16 else np.arange(port.shape[0]))


@PORTS.on(pl.GatherCompareOp)
def _hit_ports(event: Event) -> list[MemoryPort]:
    *_, hits, sizes = ports = _plain_ports(event)
    offsets = np.arange(hits.shape[1]) * (hits.width // 8)
    hits.skipped = (offsets >= values_of(sizes)[:, None]).reshape(-1)
    return ports


@RULES.on(pl.GatherCompareOp)
def _hits(event: Event, out: MemoryPort, at: Array) -> Answer:
    (src, thresholds), rows = reads(event), at if len(out.shape) == 1 else _indices(out, at)[0]
    yield from (_lines(src, rows), Source(thresholds, rows))
    if out.skipped is not None and out.skipped[at].any():
        yield Note.SKIPPED


@PORTS.on(pl.SortingOp)
def _record_ports(event: Event) -> list[MemoryPort]:
    op, ports = event.op, _plain_ports(event)
    if isinstance(op, pl.Sort32Op):  # Only the device writes its `tmp`.
        return ports if op.tmp is None else ports[:-1]
    sources = [port for port in ports if not port.area.is_written]
    if isinstance(op, pl.MergeSortOp):
        unit = pl.MERGE_WAYS * op.block_len.data
    else:
        unit = 8 * pl.RECORD_BYTES // ports[0].width
    merged = sum(port.shape[1] // unit * unit for port in sources)
    for port in ports[len(sources) :]:
        port.keep(np.arange(port.shape[1]) < merged)
        port.is_certain = "exhausted" not in op.properties
    return ports


@RULES.on(pl.SortingOp)
def _sort(event: Event, out: MemoryPort, at: Array) -> Answer:
    """A record's place depends on its whole group. Its own value or index is the chief."""
    op, size = event.op, out.width // 8
    rows, columns = _indices(out, at)
    if isinstance(op, pl.MergeRunsOp):
        sources = [_lines(port, rows) for port in reads(event)]
    else:
        per_record = pl.RECORD_BYTES // size if isinstance(op, pl.Sort32Op) else 1
        length = pl.SORT_GROUP if isinstance(op, pl.Sort32Op) else pl.MERGE_WAYS * op.block_len.data
        rows, groups = np.unique([rows, columns // per_record // length], axis=1)
        rows, columns = np.repeat(rows, length), regrouped(groups, length, 1)
        sources = [
            _cells(port, rows * (port.shape[0] > 1), columns)._replace(role=Role.COMBINED)
            for port in reads(event)
        ]
    wanted = values_of(out, at[:1]).view(f"u{size}")
    for source in sources:
        if len(at) == 1 and len(source.at) and source.port.values(source.at) is not None:
            bits = values_of(source.port, source.at)
            matches = bits.view(f"u{bits.itemsize}").astype(wanted.dtype) == wanted
            if matches.any():
                source = source._replace(chief=chief_by(matches, source.at, "this one"))
        yield source


@RULES.on(pl.ProductOp)
def _product(event: Event, out: MemoryPort, at: Array) -> Answer:
    ports = {role: read_of(event, tile) for role, tile in event.op.tiles.items() if role != "dst"}
    rows, columns = _indices(out, at)
    factors = [_lines(ports["lhs"], rows), _lines(ports["rhs"], columns, 1)]
    if len(at) == 1:
        with np.errstate(invalid="ignore"):
            terms = abs(numbers(*factors[0][:2]) * numbers(*factors[1][:2]))
        title = "that of the largest term"
        factors = [each._replace(chief=chief_by(terms, each.at, title)) for each in factors]
    yield from factors
    if "lhs_scale" in ports:
        yield from (_lines(ports["lhs_scale"], rows), _lines(ports["rhs_scale"], columns, 1))
    for role in ("acc", "bias"):
        if role in ports:
            yield _cells(ports[role], rows, columns, repeats=True)
