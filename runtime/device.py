"""`torch.npu` without an NPU: one Ascend 950, the host, where a launch ends before it returns."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

DEVICE_NAME = "Ascend950 (pypto-mlir on the host CPU)"
SOC_VERSION = 260


class NoStandIn(NotImplementedError, AttributeError):
    """A part of the device's torch that has none. As an `AttributeError`, it fails `hasattr`."""

    def __init__(self, feature: str) -> None:
        super().__init__(
            f"{feature} is not supported by pypto-mlir, whose stand-in for the device covers "
            "tensors, transfers and streams, but no profiling, graph capture or NPU operators"
        )


def __getattr__(name: str) -> Any:
    raise NoStandIn(f"torch.npu.{name}")


class Stream:
    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def synchronize(self) -> None:
        pass

    def wait_stream(self, other: "Stream") -> None:
        pass

    def query(self) -> bool:
        return True


_default_stream = Stream()


def current_stream(device: Any = None) -> Stream:
    return _default_stream


default_stream = current_stream


def stream(stream: Stream | None) -> AbstractContextManager[None]:
    return nullcontext()


def device(device: Any) -> AbstractContextManager[None]:
    return nullcontext()


def set_device(device: Any) -> None:
    pass


def synchronize(device: Any = None) -> None:
    pass


def empty_cache() -> None:
    pass


def is_available() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def get_device_name(device: Any = None) -> str:
    return DEVICE_NAME


def get_soc_version() -> int:
    return SOC_VERSION


def manual_seed(seed: int) -> None:
    """Tensors on the device draw from the CPU's generator."""
    sys.modules["torch"].default_generator.manual_seed(int(seed))


manual_seed_all = manual_seed


def get_rng_state(device: Any = None) -> Any:
    return sys.modules["torch"].get_rng_state()


def set_rng_state(new_state: Any, device: Any = None) -> None:
    sys.modules["torch"].set_rng_state(new_state)


def _is_in_bad_fork() -> bool:
    """`torch.manual_seed` asks every back end."""
    return False
