"""The dependence rules: which elements of its operands each element of an op's results comes from.

They compute no value. Where a choice depends on data, they look at what the kernel has logged.
"""

from collections.abc import Iterator

from pypto_mlir.runtime.debug.recorded.arrays import distinct
from pypto_mlir.runtime.debug.recorded.ports import MemoryPort, Port
from pypto_mlir.runtime.debug.recorded.rules import register_memory as register_memory
from pypto_mlir.runtime.debug.recorded.rules import registers as registers
from pypto_mlir.runtime.debug.recorded.rules import scalars as scalars
from pypto_mlir.runtime.debug.recorded.rules import squeezing as squeezing
from pypto_mlir.runtime.debug.recorded.rules import tiles as tiles
from pypto_mlir.runtime.debug.recorded.rules.base import RULES, Note, Role, Source, scalar_source
from pypto_mlir.runtime.debug.recorded.rules.base import memory_ports as memory_ports
from pypto_mlir.runtime.debug.values import Array


def sources_of(out: Port, at: Array) -> Iterator[Source | Note]:
    """What some distinct elements of a result, or of memory that an op writes, come from."""
    event = out.event
    for item in RULES[type(event.op)](event, out, at):
        if isinstance(item, Note):
            yield item
        elif len(item.at):
            yield item._replace(at=distinct(item.at))
    for value in event.site.steering:
        yield scalar_source(event, value, at, Role.STEERS)
    if event.site.has_steered_call and isinstance(out, MemoryPort) and (call := event.caller):
        yield from (scalar_source(call, value, at, Role.STEERS) for value in call.site.steering)
