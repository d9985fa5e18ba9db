"""Giving stored results the canonical NaN by one test for all their lanes, as NaNs are rare."""

import operator
from collections.abc import Sequence
from functools import reduce

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.lowering.emit.builder import Val
from pypto_mlir.lowering.emit.nans import INFINITY_BITS, with_any_nan, with_canonical_nan
from pypto_mlir.lowering.numerics.bitmasks import any_lane, any_word, folded, halves


def _has_nan(values: Val, dtype: DataType) -> Val:
    if dtype is DataType.FP32:
        low, high = halves(values)
        return any_word(low.compare("uno", high))
    return any_lane(folded(values & 0x7FFF, Val.smax) > INFINITY_BITS[dtype])


def screen_nans(results: Sequence[tuple[Val, DataType]]) -> Sequence[Val]:
    """The same values. Those from `with_canonical_nan` skip its select unless some lane is NaN."""
    rough = [with_any_nan(value) for value, _ in results]
    dtypes = [
        dtype if computed is not value else None
        for computed, (value, dtype) in zip(rough, results, strict=True)
    ]
    pairs = list(zip(rough, dtypes, strict=True))
    if not (tests := [_has_nan(value, dtype) for value, dtype in pairs if dtype]):
        return rough
    cx = rough[0].builder
    has_nan = cx.unlikely(reduce(operator.or_, tests))
    # The selects are made anew, since LLVM does not always sink them into the branch.
    return cx.if_(has_nan, lambda: [with_canonical_nan(*pair) for pair in pairs], lambda: rough)
