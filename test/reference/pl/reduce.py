"""Each model takes the valid region of the source and `dim`, and gives a result per line."""

import functools
import math

import numpy as np

from reference.vf.reduce import tree_sum


def _per_line(reduce_line):
    def model(src, dim):
        with np.errstate(all="ignore"):
            return [reduce_line(line, dim) for line in (src.T if dim else src)]

    return model


def _sum(line, dim):
    if dim == 0:
        piece = 256 // line.itemsize
        terms = [tree_sum(line[start : start + piece]) for start in range(0, line.size, piece)]
    else:
        terms = [line[0], *(tree_sum(line[start : start + 2]) for start in range(1, line.size, 2))]
    return functools.reduce(np.add, terms)


def _tree_product(values):
    while len(values) > 1:
        values = [
            functools.reduce(np.multiply, values[k : k + 2]) for k in range(0, len(values), 2)
        ]
    return values[0]


def _product(line, dim):
    first, piece = (1, 2) if dim else (0, 256 // line.itemsize)
    factors = [_tree_product(line[k : k + piece]) for k in range(first, line.size, piece)]
    return functools.reduce(np.multiply, [*line[:first], *factors])


def _winner(line, sign, signed_zeros):
    def merit(value):
        if math.isnan(value):
            return (1, 0, 0)
        return (0, sign * value, signed_zeros * sign * math.copysign(1, value))

    merits = list(map(merit, line.tolist()))
    return merits.index(max(merits))


REDUCTIONS = {
    "sum": _per_line(_sum),
    "maximum": _per_line(lambda line, _: line[_winner(line, 1, True)]),
    "minimum": _per_line(lambda line, _: line[_winner(line, -1, True)]),
    "argmax": _per_line(lambda line, _: _winner(line, 1, False)),
    "argmin": _per_line(lambda line, _: _winner(line, -1, False)),
    "prod": _per_line(_product),
}
