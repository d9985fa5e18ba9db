"""The keywords of `@pl.jit`, and the checks that decorating makes of them."""

from dataclasses import dataclass, fields
from enum import Flag
from typing import Any

from pypto_mlir.errors import InvalidArgument, InvalidType, InvalidVal, NotSupported, suggestion
from pypto_mlir.frontend.kernel import KernelKind, KernelSource
from pypto_mlir.frontend.pl.pipeline import PipelineConfig


class SkCap(Flag):
    """What a kernel allows when the device fuses launches. It changes no result."""

    CAP_0_SK_ONLY = 0
    CAP_1_EARLY_START_WAIT = 1
    CAP_2_EARLY_START_SET = 2
    CAP_4_DISABLE_DCCI_ALL = 4
    CAP_8_DISABLE_BATCHMODE_CHECK = 8
    CAP_16_BLOCKDIM_SCALE_UP = 16


class BadKeyword(InvalidArgument, InvalidType):
    """A keyword that is unknown or of the wrong type, for which the language raises either base."""


@dataclass(frozen=True, kw_only=True)
class JitOptions:
    arch: Any = None
    auto_mutex: bool = True
    name: str | None = None
    pipeline: PipelineConfig | None = None
    tiling_key: Any = None
    datatype: Any = None
    compile_timeout: float | None = None
    sanitizer: bool | None = False
    mode: str | None = None
    max_threads: int | None = None
    sk_cap: SkCap | None = None
    schedmode: int = 0

    @staticmethod
    def of(keywords: dict[str, Any]) -> "JitOptions":
        known = [field.name for field in fields(JitOptions)]
        for keyword in keywords:
            if keyword not in known:
                raise BadKeyword(
                    f"pl.jit got an unexpected keyword argument '{keyword}'"
                    f"{suggestion(keyword, known)}"
                )
        return JitOptions(**keywords)

    def __post_init__(self) -> None:
        if self.kind is KernelKind.AI_CPU:
            self._check_for_ai_cpu()
            return
        if self.max_threads is not None and self.kind is not KernelKind.SIMT:
            raise NotSupported("max_threads belongs to mode='simt'; an ordinary kernel has none")
        if self.pipeline and not isinstance(self.pipeline, PipelineConfig):
            raise BadKeyword(f"pipeline takes a pl.pipeline.PipelineConfig, not {self.pipeline!r}")
        if not isinstance(self.sk_cap, SkCap | None):
            raise BadKeyword(f"sk_cap takes members of pl.SkCap, joined by |, not {self.sk_cap!r}")
        if type(self.schedmode) is not int or self.schedmode not in (0, 1):
            raise InvalidVal(f"schedmode must be the int 0 or 1, not {self.schedmode!r}")

    def _check_for_ai_cpu(self) -> None:
        objects = ("pipeline", "tiling_key", "datatype", "sk_cap")
        refused = [name for name in objects if getattr(self, name) is not None]
        refused += [name for name in ("sanitizer", "schedmode") if getattr(self, name)]
        if refused:
            raise NotSupported(f"an AI-CPU kernel does not support {refused[0]}=; leave it out")

    def check_for_simt(self, definition: KernelSource) -> None:
        for name in ("pipeline", "tiling_key", "datatype"):
            if getattr(self, name) is not None:
                raise NotSupported(
                    f"a SIMT kernel does not support {name}=; leave it out, or launch an entry "
                    "from an ordinary kernel",
                    definition.position,
                )

    @property
    def kind(self) -> KernelKind:
        try:
            return KernelKind("simd" if self.mode is None else self.mode)
        except ValueError:
            modes = ", ".join(repr(kind.value) for kind in KernelKind)
            raise InvalidArgument(
                f"the mode of a kernel is None or one of {modes}, not {self.mode!r}"
            ) from None

    @property
    def chip(self) -> str | None:
        """The `arch` as text. Code for the AI CPU is the same on every chip."""
        return None if self.arch is None or self.kind is KernelKind.AI_CPU else str(self.arch)
