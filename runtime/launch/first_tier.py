"""The first tier: code that is quick to compile, for the first few launches that do little work.

Most kernels in a test suite never get further. All tiers give the same bits, faults and findings.
"""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl
from pypto_mlir.dialects.construction import clone
from pypto_mlir.environment import Checking
from pypto_mlir.lowering.abi.launch import Repetition, kernels_of
from pypto_mlir.passes.analysis.work import Argument, work_of
from pypto_mlir.runtime.cache import native_code
from pypto_mlir.runtime.cache.entries import Baseline
from pypto_mlir.runtime.host.compiling import compiling
from pypto_mlir.runtime.launch.executable import Executable, PreparedLaunch, Verdict
from pypto_mlir.runtime.reporting.sink import CONSOLE, Report

FIRST_TIER_LAUNCHES = 8
"""A kernel that is launched more often than this has proved hot."""
_MOST_BYTES = 1 << 18
_MOST_WORK = 1 << 22
"""The most bytes of tensors in one launch of the first tier, and scalar ops in all of them."""


def _summary(argument: Any, type_: Attribute) -> tuple[Argument, int]:
    """What an estimate may use of an argument that is not yet checked, and its size in bytes."""
    try:
        if isinstance(type_, pl.StructType):
            fields = ((field.name, getattr(argument, field.name)) for field in type_.data.fields)
            return frozenset((n, int(v)) for n, v in fields if isinstance(v, Integral)), 0
        if isinstance(argument, Integral):
            return int(argument), 0
        return tuple(map(int, argument.shape)), int(argument.nbytes)
    except Exception:  # Packing it will say what is wrong, if anything is.
        return None, 0


class StagedExecutable(Executable):
    """A kernel that starts in the first tier if its first launch is small, until one is not."""

    LASTING_BASELINE = Baseline.NONE
    """What may stay unoptimised after the first tier."""
    PIPELINE: ModulePass | None = None
    """The passes of all tiers, if they are not the usual ones."""

    def __init__(
        self,
        module: ModuleOp,
        kernel: pl.KernelOp,
        names: Sequence[str],
        checking: Checking,
        first_launch: tuple[Sequence[Any], int],
    ) -> None:
        """`first_launch` has its arguments and its number of blocks."""
        self._checking, self._launches = checking, 0
        self._work_done = self._estimate = 0.0
        self._form_estimated: object = None
        is_small = FIRST_TIER_LAUNCHES > 0 and self._is_small(kernel, *first_launch)
        if is_small or self.LASTING_BASELINE:
            self._source = clone(module)
        self._is_in_first_tier = is_small
        self._retired: list[native_code.Code] = []
        self._successor: Executable | None = None
        self._wrappers: list[Callable[..., Verdict]] = []
        self.ALLOWS_BASELINE: Any = Baseline.ALL if is_small else self.LASTING_BASELINE
        super().__init__(module, kernel, self.PIPELINE, names, checking)

    def wrap_runs(self, wrapper: Callable[..., Verdict]) -> None:
        super().wrap_runs(wrapper)
        self._wrappers.append(wrapper)

    def _is_small(self, kernel: pl.KernelOp, arguments: Sequence[Any], blocks: int) -> bool:
        """Whether a launch fits in what is left of the first tier."""
        summaries = list(map(_summary, arguments, kernel.body.block.arg_types))
        if sum(size for _, size in summaries) > _MOST_BYTES:
            return False
        if (form := (tuple(known for known, _ in summaries), blocks)) != self._form_estimated:
            self._form_estimated, self._estimate = form, compiling(work_of)(kernel, *form)
        return self._work_done + self._estimate <= _MOST_WORK

    def launch(
        self,
        arguments: Sequence[Any],
        blocks: int = 1,
        report: Report = CONSOLE,
        repetition: Repetition = Repetition.NONE,
    ) -> PreparedLaunch | None:
        if self._is_in_first_tier:
            self._launches += 1
            kernel = kernels_of(self._source)[self._name]
            if self._launches <= FIRST_TIER_LAUNCHES and self._is_small(kernel, arguments, blocks):
                self._work_done += self._estimate
                super().launch(arguments, blocks, report, repetition)
                return None  # Or the fast path would bypass this method.
            self._leave_first_tier()
        return Executable.launch(self._successor or self, arguments, blocks, report, repetition)

    @compiling
    def _leave_first_tier(self) -> None:
        if not self._is_in_first_tier:
            return
        if self._checking is Checking.OFF and not self.PIPELINE:  # It has left out passes as well.
            module = clone(self._source)
            self._successor = Executable(module, kernels_of(module)[self._name], names=self.names)
            for wrapper in self._wrappers:
                self._successor.wrap_runs(wrapper)
        else:
            self._replace_baseline(self.LASTING_BASELINE)
        self._is_in_first_tier = False

    def _replace_baseline(self, kept: Baseline) -> None:
        # The old code is kept, as another thread may be running it.
        self._retired.append(self._code)
        self._code = native_code.without_baseline(self._code, kept)
        self._enter_at(self._code)
