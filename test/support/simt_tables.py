"""Evaluating many SIMT expressions on tables of operands, with one kernel."""

import itertools
import math
import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.cpus import compiled_with
from support.kernels import kernel, suite

ROWS = "abcd"


class Case(NamedTuple):
    call: str
    """An expression in which a name such as `b_fp16` is the element of a row of that table."""
    result: pl.DataType


def _launching(parameters, *body):
    names = ", ".join(parameters)
    return kernel(
        ", ".join(f"{name}: {type_}" for name, type_ in parameters.items()),
        suite("with pl.section_vector()", f"threads[32]({names})"),
        suite(f"@pl.vector_function(mode='simt', max_threads=32)\ndef threads({names})", *body),
        simt=pl.simt,
        Mode=pl.RoundMode,
    )


def translate(statement):
    """The IR of a SIMT function in which a name such as `b_fp16` is a scalar of that dtype."""
    found = re.finditer(rf"\b[{ROWS}]_(\w+)", statement)
    parameters = {"unused": "I32"} | {name[0]: f"pl.DT_{name[1].upper()}" for name in found}
    return _launching(parameters, statement).definition.translate().module


def _by_result(cases):
    groups = defaultdict(list)
    for case in cases:
        groups[case.result].append(case)
    return groups


def table_kernel(cases, tables, *, uniform):
    """A kernel that takes such tables, by dtype, and then one for the results of each dtype.

    A `uniform` warp takes one column at a time, so that it computes on scalars.
    """
    ((_, count),), groups = {table.shape for table in tables.values()}, _by_result(cases)
    loads = [
        f"{row}_{dtype} = in_{dtype}[{number}, i]"
        for dtype in tables
        for number, row in enumerate(ROWS)
        if any(f"{row}_{dtype}" in case.call for case in cases)
    ]
    stores = [
        f"out_{dtype}[{number}, i] = {case.call}"
        for dtype, group in groups.items()
        for number, case in enumerate(group)
    ]
    shapes = {f"in_{dtype}": (dtype, len(ROWS)) for dtype in tables}
    shapes |= {f"out_{dtype}": (dtype, len(group)) for dtype, group in groups.items()}
    steps = count if uniform else f"simt.linear_thread_idx(), {count}, 32"
    return _launching(
        {name: f"T[[{rows}, {count}], {dtype!r}]" for name, (dtype, rows) in shapes.items()},
        suite(f"for i in pl.range({steps})", *loads, *stores),
    )


def evaluate(cases, tables, *, uniform, cpu="host"):
    """A row of results for each case."""
    main, groups = table_kernel(cases, tables, uniform=uniform), _by_result(cases)
    count = next(iter(tables.values())).shape[1]
    results = [
        np.zeros((len(group), count), bool if dtype is pl.DT_BOOL else numpy_dtype(dtype))
        for dtype, group in groups.items()
    ]
    (main if cpu == "host" else compiled_with(main, cpu=cpu))(*tables.values(), *results)
    return dict(zip(itertools.chain(*groups.values()), itertools.chain(*results), strict=True))


def every_value(dtype):
    return np.arange(1 << 16, dtype=np.uint16).view(numpy_dtype(dtype))


def random_floats(rng, count):
    """FP32 values: a quarter has random bits, and the rest lie where functions vary most."""
    sign = rng.choice([-1, 1], count)
    choices = [
        *[rng.integers(0, 1 << 32, count, np.uint32).view(np.float32)] * 2,
        *(rng.uniform(-reach, reach, count) for reach in (1, 4, 12, 160)),
        sign * 2 ** rng.uniform(-30, 30, count),
        rng.choice([-1, 1, 2], count) + sign * 2 ** rng.uniform(-24, 0, count),
    ]
    with np.errstate(invalid="ignore"):
        return np.choose(rng.integers(0, 8, count), [x.astype(np.float32) for x in choices])


_PAIRED = [0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 2.5, math.inf, -math.inf]
_FLOAT_EDGES = [
    *(1.5, 3.5, 0.49999997, 0.15, 0.99999994, 1.9999999, math.pi, math.pi / 2, 4, 9.5, 10.1, 35.1),
    *(87.33654, 87.4, 88.72283, 88.72284, 103.9, 104, 126, 126.5, 127.99999, 128, 149, 149.9, 150),
    *(37.92978, 37.93, 38.531837, 38.53184, 45.1, 91.8, 92, 127.5, 255.5, 256, 32767.5, 32768),
    *(
        65504,
        65519.996,
        65520,
        65535.5,
        70000,
        1 + 2**-8,
        1 + 3 * 2**-8,
        1 + 2**-11,
        1 + 3 * 2**-11,
    ),
    *(2**-14, 2**-24, 2**-25, 3 * 2**-25, 2**-126, 2**-134, 2**22 - 0.25, 2**22, 2**23 - 0.5),
    *(2**23 + 1, 2**24, 2**31 - 128, 2**31, 2**32 - 256, 2**32, 2**63 - 2**39, 2**63),
    *(2**64 - 2**40, 2**64, 1e22, 16367173 * 2.0**72),
]


def _float_edges(dtype):
    kind, bits = numpy_dtype(dtype), f"u{dtype.size}"
    infinity = int(np.array(math.inf, kind).view(bits))
    sign = 1 << (dtype.width - 1)
    odd = [1, sign | 1, infinity - 1, sign | (infinity - 1), infinity + 1, 2 * sign - 1]
    paired = np.concatenate([np.array(_PAIRED, kind), np.array(odd, bits).view(kind)])
    return paired, np.array([x * s for x in _FLOAT_EDGES for s in (1, -1)], float).astype(kind)


def _integer_edges(dtype):
    top = 1 << (dtype.width - 1)
    paired = [0, 1, 2, -1, -2, top, top - 1, top + 1, 1 << 23, (1 << 24) - 1, 0x7654, 150, -150]
    # Ties of each float format, and the values beside them, which rounding twice can get wrong.
    single = [
        sign * ((1 << high) + odd * (1 << (high - precision)) + nudge)
        for high, precision in ((8, 8), (11, 11), (15, 11), (24, 24), (30, 8), (31, 24), (63, 24))
        for sign, odd, nudge in itertools.product((1, -1), (1, 3), (-1, 0, 1))
    ]
    single += [(1 << high) + tail for high in (40, 63) for tail in (1, (1 << (high - 8)) + 1)]
    single += [65504, 65519, 65520, -65520]
    return [
        np.array([x % (2 * top) for x in values], f"u{dtype.size}").view(numpy_dtype(dtype))
        for values in (paired, single)
    ]


@cache
def edge_table(dtype, count=768):
    """Four rows of operands: pairs of special values, more edges in the first, and random ones."""
    rng, shape = np.random.default_rng(0), (len(ROWS), count)
    with np.errstate(all="ignore"):
        if dtype.is_float():
            table = random_floats(rng, math.prod(shape)).astype(numpy_dtype(dtype)).reshape(shape)
            paired, single = _float_edges(dtype)
        else:
            table = rng.integers(0, 256, (*shape, dtype.size), np.uint8).view(numpy_dtype(dtype))
            shifts = rng.integers(0, dtype.width, shape) * rng.integers(0, 2, shape)
            table = table.reshape(shape) >> shifts.astype(table.dtype)
            paired, single = _integer_edges(dtype)
        pairs = len(paired) ** 2
        table[0, :pairs], table[1, :pairs] = (
            paired.repeat(len(paired)),
            np.tile(paired, len(paired)),
        )
        table[2:, :pairs] = paired[rng.integers(0, len(paired), (2, pairs))]
        table[0, pairs : pairs + len(single)] = single
        # A multiply-add of these leaves only what rounding the product would lose.
        table[2, -64:] = -(table[0, -64:] * table[1, -64:])
    return table
