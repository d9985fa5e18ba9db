"""Random number generators for the device: the CPU's algorithm, with streams of their own."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any
from weakref import WeakValueDictionary

from pypto_mlir.runtime.host.lifetimes import keep_for_ever
from pypto_mlir.runtime.npu.streams import index_of, names_npu

torch: Any = import_module("torch")

_SALT = 0x9E3779B9
"""The salt of each seed: as on the card, equal seeds give host and device different numbers."""

_generators: "WeakValueDictionary[int, Generator]" = WeakValueDictionary()


class Generator(torch.Generator):
    """The device's random number generator, which `torch.Generator(device="npu")` makes."""

    def __new__(cls, index: int = 0) -> "Generator":
        self = super().__new__(cls)
        self.index = index
        _generators[self._cdata] = self
        return self.manual_seed(super().initial_seed(self))

    @property
    def device(self) -> Any:
        return torch.device("npu", self.index)

    def manual_seed(self, seed: int) -> "Generator":
        super().manual_seed(seed ^ _SALT)
        return self

    def initial_seed(self) -> int:
        return super().initial_seed() ^ _SALT

    def seed(self) -> int:
        return self.manual_seed(super().seed()).initial_seed()

    def clone_state(self) -> "Generator":
        return Generator(self.index).set_state(self.get_state())

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.index,), self.get_state()

    def __setstate__(self, state: Any) -> None:
        self.set_state(state)


default = Generator().manual_seed(torch.initial_seed())


def checked(generator: Any) -> Any:
    """The generator that an operator on the device draws from."""
    if generator is None:
        return default
    if generator._cdata not in _generators:  # The dispatcher may hand on another Python object.
        raise RuntimeError(
            f"Expected a 'npu' device type for generator but found '{generator.device.type}'; "
            "make it with torch.Generator(device='npu')"
        )
    return generator


@contextmanager
def as_cpu_default() -> Iterator[None]:
    """Swaps the device's random state into the CPU's, for an operator that takes no generator."""
    host = torch.default_generator
    saved = host.get_state()
    host.set_state(default.get_state())
    try:
        yield
    finally:
        default.set_state(host.get_state())
        host.set_state(saved)


class _DeviceAware(type(torch.Generator)):
    __module__ = torch.Generator.__module__  # A static type finds its own here, and pickle asks.

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        device = arguments[0] if arguments else keywords.get("device")
        if self is torch.Generator and names_npu(device):
            return Generator(index_of(device))
        return super().__call__(*arguments, **keywords)


def extend_constructor() -> None:
    """Makes `torch.Generator` take the device, which a back end written in Python cannot ask for.

    Pickle, TorchScript and Dynamo know the class by identity, so only its metaclass is replaced.
    It is a static type, for which that takes C's `Py_SET_TYPE`: the last word of the header.
    """
    address = id(torch.Generator) + object.__basicsize__ - ctypes.sizeof(ctypes.c_void_p)
    keep_for_ever(_DeviceAware)
    ctypes.c_void_p.from_address(address).value = id(_DeviceAware)
