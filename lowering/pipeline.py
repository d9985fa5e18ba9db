"""`host-pipeline`: the passes of a launch, from `passes.registry`, and then the conversion."""

from collections import UserDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto_mlir.dialects import pl, simt
from pypto_mlir.dialects.limits import deep_recursion
from pypto_mlir.dialects.walking import ops_in
from pypto_mlir.errors import InvalidType, NameNotFound
from pypto_mlir.lowering.driver import ConvertToVectorLLVMPass
from pypto_mlir.lowering.target import HOST
from pypto_mlir.passes.registry import REWRITES, Entry, Kind

CHECKS = ("portability", "traps", "quirks", "hazards", "extents", "races", "undefined")
"""The checks that can be chosen singly. Each has a pass of its name, after `check-`."""
_TRAPS = ("portability", "traps")
"""The checks that look at values."""
_SUBJECTS = {
    "simt-": (simt.FuncOp,),
    "check-undefined-in-threads": (simt.FuncOp,),
    "check-hazards": (simt.FuncOp, pl.VectorFunctionOp),
    "check-pipelines": (pl.StageOp,),
}
"""The ops without which a pass does nothing, by the start of its name."""


@dataclass(frozen=True)
class HostPipelinePass(ModulePass):
    """Run every pass that a launch uses, from `vf` and `pl` down to upstream dialects.

    `optimize=false` leaves out the passes that only make the code faster. `checks=races,extents`
    adds the passes of some of the checks `portability`, `traps`, `quirks`, `hazards`, `extents`,
    `races` and `undefined`, and leaves out those that would hide a finding. `check=true` chooses
    them all. `repeat=true` gives, in place of those, the optimised code for the repeats of a clean
    launch, with only the traps that depend on data. `quick=true` gives the first
    tier of an unchecked kernel, which leaves out the same optimisations as checked mode does. `cpu`
    is as for `convert-to-vector-llvm`.
    """

    name = "host-pipeline"

    optimize: bool = True
    cpu: str = HOST
    check: bool = False
    checks: tuple[str, ...] = ()
    repeat: bool = False
    quick: bool = False

    def __post_init__(self) -> None:
        for option in ("optimize", "check", "repeat", "quick"):
            if not isinstance(value := getattr(self, option), bool):
                raise InvalidType(f"'{option}' takes True or False, not {value!r}")
        known = f"the checks are {', '.join(CHECKS)}"
        if not isinstance(self.checks, tuple | list | set | frozenset):
            raise InvalidType(f"'checks' takes a tuple of names, not {self.checks!r}; {known}")
        for name in self.checks:
            if name not in CHECKS:
                raise NameNotFound(f"there is no check {name!r}; {known}")
        object.__setattr__(self, "checks", tuple(name for name in CHECKS if name in self.checks))

    @property
    def passes(self) -> list[ModulePass]:
        return self._passes_of(REWRITES)

    def passes_for(self, module: ModuleOp) -> list[ModulePass]:
        """Those that may have anything to do in a module. The others are not even imported."""
        classes = set(map(type, ops_in(module)))
        idle = tuple(start for start, needed in _SUBJECTS.items() if classes.isdisjoint(needed))
        return self._passes_of(entry for entry in REWRITES if not entry.name.startswith(idle))

    def _passes_of(self, entries: Iterable[Entry]) -> list[ModulePass]:
        rewrites = filter(None, map(self._configured, entries))
        return [*rewrites, ConvertToVectorLLVMPass(self.cpu)]

    def _configured(self, entry: Entry) -> ModulePass | None:
        """The pass of an entry, if these options include it."""
        checks = () if self.repeat else CHECKS if self.check else self.checks
        if entry.name == "check-hazards" and "races" in checks:
            # The race detector sees a vector function through this check's log.
            logging: Any = entry.load()
            return logging(silent="hazards" not in checks)
        subject = entry.name.removeprefix("check-").removesuffix("-in-threads")
        if self.repeat and subject in _TRAPS:
            return entry.load()()
        is_included = {
            Kind.REQUIRED: True,
            Kind.OPTIMIZATION: self.optimize,
            Kind.UNCHECKED_OPTIMIZATION: self.optimize and not (checks or self.quick),
            # A pass that is no check itself, such as `check-loops`, serves all of them.
            Kind.CHECK: subject in checks if subject in CHECKS else bool(checks),
            Kind.REPEAT: self.repeat,
            Kind.TOOL: False,
        }[entry.kind]
        return entry.load()() if is_included else None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        with deep_recursion():
            for step in self.passes:
                step.apply(ctx, op)


class _Passes(UserDict[str, Any]):
    """Our passes by name. Each is imported when it is first looked up."""

    def __getitem__(self, name: str) -> type[ModulePass]:
        found: Any = self.data[name]
        return found.load() if isinstance(found, Entry) else found


PASSES = _Passes(
    {entry.name: entry for entry in REWRITES}
    | {cls.name: cls for cls in (ConvertToVectorLLVMPass, HostPipelinePass)}
)
