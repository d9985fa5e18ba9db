"""The switch that makes a cube core multiply FP32 operands at the precision of HF32."""

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.pl import HF32RoundMode
from pypto_mlir.dialects.placement import Core
from pypto_mlir.errors import InvalidOperation
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import pl_operation
from pypto_mlir.frontend.values import Number

__all__ = ["HF32RoundMode", "disable_hf32", "enable_hf32", "set_hf32_round_mode"]

_system_operation = pl_operation(prefix="pl.system")


def _emit(cls: type[pl.Hf32Op], *operands: SSAValue) -> None:
    builder = emitter()
    op, iteration, position = cls.make(*operands), builder.iteration, builder.position

    def check_some_core_runs_it() -> None:
        """A vector core skips the op outside sections, so no verifier sees it there."""
        if Core.CUBE not in iteration.cores and not iteration.left_from_section:
            raise InvalidOperation(str(op.misplacement(Core.VECTOR)), position)

    builder.insert(op)
    builder.deferred.append(check_some_core_runs_it)


@_system_operation
def enable_hf32() -> None:
    """Makes this cube core's products round FP32 operands to 10 fraction bits."""
    _emit(pl.EnableHf32Op)


@_system_operation
def disable_hf32() -> None:
    """Makes this cube core's products take FP32 operands in full, as they do at first."""
    _emit(pl.DisableHf32Op)


@_system_operation
def set_hf32_round_mode(mode: HF32RoundMode | Number) -> None:
    """Chooses how HF32 rounds ties, by a mode or its value. At first that is `NEAREST_EVEN`."""
    value = mode.value if isinstance(mode, HF32RoundMode) else mode
    _emit(pl.SetHf32RoundModeOp, scalars.index(value, "the HF32 rounding mode"))
