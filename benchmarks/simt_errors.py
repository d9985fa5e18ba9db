"""The largest error of each approximate SIMT function, as the table of docs/simt-math.md.

Names on the command line choose functions. It uses the tests' models, and so their packages.
"""

import math
import os
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent / "test"))

import pypto_mlir.language as pl
from pypto_mlir.dialects.simt import SIGNATURES
from pypto_mlir.lowering.target import HOST, host_is_x86
from reference.simt import math as model
from support.simt_tables import ROWS, Case, edge_table, evaluate, every_value, random_floats

F16, BF16, F32, I32 = pl.DT_FP16, pl.DT_BF16, pl.DT_FP32, pl.DT_INT32
CPUS = (HOST, "x86-64-v3", "x86-64") if host_is_x86() else (HOST,) * 3
SAMPLES, BESSEL_SAMPLES = 1 << 22, 1 << 12


def tables_for(name, dtype):
    if dtype is not F32:
        return {dtype: np.tile(every_value(dtype), (len(ROWS), 1))}
    rng, count = np.random.default_rng(1), BESSEL_SAMPLES if name in model.BESSEL else SAMPLES
    values = random_floats(rng, len(ROWS) * count).reshape(len(ROWS), count)
    values[:, : edge_table(F32).shape[1]] = edge_table(F32)
    return {F32: values, I32: rng.integers(0, 32, values.shape, np.int32)}


def largest_errors(name, dtype):
    """The error on each of `CPUS`."""
    tables = tables_for(name, dtype)
    dtypes = [own[0] if own else dtype for own in SIGNATURES[name].operands]
    rows = [(0 if name in model.BESSEL else row, type_) for row, type_ in enumerate(dtypes)]
    arguments = ", ".join(f"{ROWS[row]}_{type_}" for row, type_ in rows)
    case = Case(f"simt.{name}({arguments})", dtype)
    exact = model.approximate(name, *(tables[type_][row] for row, type_ in rows))
    results = (evaluate([case], tables, uniform=False, cpu=cpu)[case] for cpu in CPUS)
    return [model.errors_in_ulp(actual, exact, dtype).max() for actual in results]


def main(names):
    os.environ["PYPTO_CHECK"] = "0"
    print("| Function | FP32 | FP32, no FMA | FP16 | BF16 |\n|---|--:|--:|--:|--:|")
    for name in names or sorted(model.APPROXIMATE):
        dtypes = SIGNATURES[name].dtypes
        *fused, plain = largest_errors(name, F32) if F32 in dtypes else [math.nan] * len(CPUS)
        errors = [max(fused), plain]
        errors += [max(largest_errors(name, d)) if d in dtypes else math.nan for d in (F16, BF16)]
        cells = (" " if math.isnan(error) else f" {error:.2f} " for error in errors)
        print(f"| `{name}` |{'|'.join(cells)}|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
