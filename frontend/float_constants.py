"""Float constants on their way into the IR, which not every release keeps as they are written."""

import math
from collections.abc import Callable, Iterable

from pypto_mlir.frontend import portability
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.releases import forms
from pypto_mlir.releases.meanings import FLOAT_CONSTANT, FloatConstant

_TOLERANCE = 1e-4
"""The largest relative change that draws no warning."""


def as_compiled(numbers: Iterable[float], narrow: Callable[[float], float] = float) -> list[float]:
    """The values that a kernel gets for constants. `narrow` rounds to their dtype, if any.

    Only the first that six decimals would spoil draws a warning.
    """
    exact = list(numbers)
    if not all(map(math.isfinite, exact)):
        portability.check(forms.NON_FINITE_CONSTANT)
    rounded = [narrow(round(number, 6)) for number in exact]
    is_rounded = portability.meaning_of(FLOAT_CONSTANT) is FloatConstant.SIX_DECIMALS
    spoilt = (
        f"the constant {before:.7g} becomes {after:.6f} at six decimals"
        for before, after in zip(exact, rounded, strict=True)
        if abs(after - before) > _TOLERANCE * abs(before)
    )
    if (detail := next(spoilt, None)) and is_rounded:
        builder = emitter()
        message = f"{detail}, which is all that release {builder.iteration.release} keeps"
        builder.warn(
            f"{message}; {FLOAT_CONSTANT.portable}", builder.position._replace(caller=None)
        )
    elif detail:
        portability.note_difference(FLOAT_CONSTANT, detail)
    return rounded if is_rounded else exact
