"""Communication between devices, which is refused by name.

Its names can be imported and stand in declarations, so that a file's other kernels still work.
"""

from collections.abc import Callable
from typing import Any, NoReturn

from pypto_mlir.errors import NotSupported

_REFUSAL = "'{}' is not supported: communication between devices is not covered"

CHANNEL_UB_BYTES = 1024
"""A placeholder for a file's constants. The kernels that would use so much memory are refused."""


class _Opaque(type):
    """A type of which every member, subscript and instance is the type itself."""

    refusal = _REFUSAL

    def __getattr__(cls, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return cls

    def __getitem__(cls, items: Any) -> Any:
        return cls

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls


class _HostType(_Opaque):
    def __call__(cls, *arguments: Any, **keywords: Any) -> NoReturn:
        raise NotSupported(_REFUSAL.format(f"pld.{cls.__name__}"))


def _type(name: str, kind: type[_Opaque] = _Opaque) -> Any:
    return kind(name, (), {"__module__": __name__})


def _function(name: str) -> Callable[..., Any]:
    def refuse(*arguments: Any, **keywords: Any) -> NoReturn:
        raise NotSupported(_REFUSAL.format(f"pld.{name}"))

    refuse.__name__ = refuse.__qualname__ = name
    vars(refuse).update(refusal=_REFUSAL)
    return refuse


Window = _type("Window", _HostType)
Channel, BufferChannel = map(_type, ("Channel", "BufferChannel"))
Protocol, UrmaOption, ReduceOp = map(_type, ("Protocol", "UrmaOption", "ReduceOp"))

create_window, dump_topology = map(_function, ("create_window", "dump_topology"))
barrier, remote_ptr, remote_tensor = map(_function, ("barrier", "remote_ptr", "remote_tensor"))
channel, buffer_channel = map(_function, ("channel", "buffer_channel"))

# The names of earlier designs.
DTensor, Signal, NotifyOp, Cmp = map(_type, ("DTensor", "Signal", "NotifyOp", "Cmp"))

make_dtensor, get, get_tile = map(_function, ("make_dtensor", "get", "get_tile"))
put, put_tile, signal, wait = map(_function, ("put", "put_tile", "signal", "wait"))
notify, notify_all = map(_function, ("notify", "notify_all"))
atomic_add, atomic_sub = map(_function, ("atomic_add", "atomic_sub"))
atomic_exchange, atomic_cas = map(_function, ("atomic_exchange", "atomic_cas"))
