"""Calls of SIMT helpers, which are inlined into the calling thread."""

import ast
from typing import Any

from pypto_mlir.errors import CompileError, InvalidOperation, InvalidType
from pypto_mlir.frontend import calls, scalars
from pypto_mlir.frontend.emission import in_simt_code
from pypto_mlir.frontend.pl import aicpu
from pypto_mlir.frontend.simt import signatures
from pypto_mlir.frontend.simt.definitions import SimtFunction
from pypto_mlir.frontend.values import Constant, Number, Scalar, describe
from pypto_mlir.frontend.walker import Frame


def _at_run_time(value: Any) -> Any:
    """A value as a call passes it, in or out: a constant becomes a run-time scalar."""
    if isinstance(value, Scalar) or not isinstance(value, Number):
        return value
    dtype = scalars.dtype_of(value)
    scalar = Scalar(scalars.materialize(value, dtype), dtype)
    # Verifiers refuse a constant index or step that is out of range, even under a branch that
    # guards it. They do not look through a sum.
    return scalars.binary("+", scalar, Constant(0, dtype)) if dtype.is_int() else scalar


def _check_returns(helper: SimtFunction, frame: Frame) -> None:
    """Checks that every path gives nothing, or an integer, or a float."""
    name, values = frame.source.name, [found for found in frame.returns if found[0] is not None]
    for value, position in values:
        if not isinstance(value, Number):
            raise InvalidType(
                f"the SIMT helper '{name}' returns one scalar or nothing, not {describe(value)}",
                position,
            )
        if scalars.is_float(value) != scalars.is_float(values[0][0]):
            raise InvalidType(
                f"'{name}' returns an integer on one path and a float on another; convert one "
                "with pl.simt.cast",
                position,
            )
    if values and len(values) < len(frame.returns):
        raise InvalidType(
            f"'{name}' returns a scalar here, but nothing on another path; end every path with "
            "a `return` of a scalar",
            values[0][1],
        )
    for value, position in frame.returns[:1]:
        try:
            signatures.check_result(frame.source, helper.declarations, value)
        except CompileError as error:
            error.position = position
            raise


def call(
    helper: SimtFunction,
    node: ast.Call,
    caller: Frame,
    arguments: list[Any],
    keywords: dict[str, Any],
) -> Any:
    source, max_threads = helper.use()
    name = source.name
    aicpu.check_call(f"the SIMT function '{name}'")
    if max_threads is not None:
        advice = "to call it as a helper, leave out its max_threads"
        raise InvalidOperation(
            f"the SIMT entry '{name}' cannot be called plainly; "
            + (advice if in_simt_code() else f"launch it, as in {name}[{max_threads}](...)")
        )
    if not in_simt_code():
        raise InvalidOperation(
            f"the SIMT helper '{name}' can only be called from SIMT code; call it from an entry, "
            "or give it max_threads and launch it"
        )
    values = calls.bind(source, caller.stack, arguments, keywords, is_simt=True)
    signatures.check_arguments(source, helper.declarations, values)
    passed = list(map(_at_run_time, values.values()))
    result = calls.inline(source, node, caller, passed, {}, lambda f: _check_returns(helper, f))
    return _at_run_time(result)
