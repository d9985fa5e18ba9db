"""`torch.npu`: an Ascend 950 at any index, which is the host."""

import os
import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from pypto_mlir.chip import CUBE_CORES, VECTOR_CORES
from pypto_mlir.runtime.npu import npugraph_ex as npugraph_ex
from pypto_mlir.runtime.npu import registration
from pypto_mlir.runtime.npu.graphs import NPUGraph as NPUGraph
from pypto_mlir.runtime.npu.graphs import graph as graph
from pypto_mlir.runtime.npu.graphs import is_current_stream_capturing as is_current_stream_capturing
from pypto_mlir.runtime.npu.limits import get_device_limit as get_device_limit
from pypto_mlir.runtime.npu.limits import get_stream_limit as get_stream_limit
from pypto_mlir.runtime.npu.limits import reset_stream_limit as reset_stream_limit
from pypto_mlir.runtime.npu.limits import set_device_limit as set_device_limit
from pypto_mlir.runtime.npu.limits import set_stream_limit as set_stream_limit
from pypto_mlir.runtime.npu.refusals import Refusing
from pypto_mlir.runtime.npu.streams import Event as Event
from pypto_mlir.runtime.npu.streams import Stream, current, index_of
from pypto_mlir.runtime.npu.streams import current_stream as current_stream
from pypto_mlir.runtime.npu.streams import default_stream as default_stream
from pypto_mlir.runtime.npu.streams import set_stream as set_stream

DEVICE_NAME = "Ascend950 (pypto-mlir on the host CPU)"
SOC_VERSION = 260
_AUTO_PLACING_LIBRARIES = ("accelerate", "torch", "transformers")
"""The libraries that move work to any device they find, and so are told that there is none."""

init = _lazy_init = registration.build_device
"""Builds the device. Torch calls `_lazy_init` before it makes the first tensor."""
is_initialized = registration.is_built


def _is_named() -> bool:
    """Whether torch's `npu` is this one."""
    return getattr(sys.modules.get("torch"), "npu", None) is sys.modules[__name__]


def is_available() -> bool:
    asker = str(sys._getframe(1).f_globals.get("__name__"))
    return asker.partition(".")[0] not in _AUTO_PLACING_LIBRARIES and _is_named()


def device_count() -> int:
    """The number of devices. Any index will do, but scripts check theirs against this."""
    chosen = os.environ.get("TILE_FWK_DEVICE_ID", "")
    return 1 + (int(chosen) if chosen.isdecimal() else 0)


def current_device() -> int:
    return current.index


def set_device(device: Any) -> None:
    init()
    current.select(index_of(device))


class device:
    """A context manager that selects a device."""

    def __init__(self, device: Any) -> None:
        self.idx, self._previous = index_of(device), 0

    def __enter__(self) -> None:
        self._previous = current.index
        set_device(self.idx)

    def __exit__(self, *exception: object) -> None:
        current.select(self._previous)


@dataclass(slots=True)
class Config(Refusing):
    allow_internal_format: bool = True
    """Whether `npu_format_cast` may make an NZ tensor."""


config = Config()


def stream(stream: Stream | None) -> AbstractContextManager[Any]:
    return stream or nullcontext()


def synchronize(device: Any = None) -> None:
    pass


def empty_cache() -> None:
    pass


def set_compile_mode(jit_compile: bool = False) -> None:
    pass


def get_device_name(device: Any = None) -> str:
    return DEVICE_NAME


def get_soc_version() -> int:
    return SOC_VERSION


@dataclass(frozen=True)
class DeviceProperties(Refusing):
    name: str = DEVICE_NAME
    total_memory: int = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    """The bytes of the host's memory."""
    cube_core_num: int = CUBE_CORES
    vector_core_num: int = VECTOR_CORES


def get_device_properties(device: Any = None) -> DeviceProperties:
    return DeviceProperties()


def _generator() -> Any:
    from pypto_mlir.runtime.npu import generator

    return generator.default


def manual_seed(seed: int) -> None:
    """Seeds the one generator that all device indices share."""
    _generator().manual_seed(int(seed))


manual_seed_all = manual_seed


def initial_seed() -> int:
    return _generator().initial_seed()


def get_rng_state(device: Any = None) -> Any:
    return _generator().get_state()


def set_rng_state(new_state: Any, device: Any = None) -> None:
    _generator().set_state(new_state)


def get_amp_supported_dtype() -> list[Any]:
    """The dtypes for autocast. `torch.utils.checkpoint` asks, although it leaves autocast off."""
    return [sys.modules["torch"].float16, sys.modules["torch"].bfloat16]


def _is_in_bad_fork() -> bool:
    """Whether a fork has broken the device: never. `torch.manual_seed` asks every back end."""
    return False
