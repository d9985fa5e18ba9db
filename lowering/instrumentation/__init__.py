"""The instrumentation layer: one stream of events, which any number of clients observe.

A pass subscribes a `Client` to ops with `subscribe_all`, or singly with
`dialects.instrumentation.subscribe`. The conversion puts probes around each of those ops, at which
the client emits code that then runs inside the kernel.
"""

from pypto_mlir.lowering.instrumentation.client import Client as Client
from pypto_mlir.lowering.instrumentation.events import Access as Access
from pypto_mlir.lowering.instrumentation.events import RegisterAccess as RegisterAccess
from pypto_mlir.lowering.instrumentation.subscribing import subscribe_all as subscribe_all
