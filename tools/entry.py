"""Where the installed commands start."""

import gc
import importlib
from functools import partial

from pypto_mlir.dialects.limits import deep_recursion as _without_collector


def _start(command: str) -> int:
    # Imports leave no garbage, and looking for it takes a third of a short run.
    with _without_collector():
        module = importlib.import_module(f"{__package__}.{command}")
        gc.freeze()
    return module.main()


opt, run, translate = (partial(_start, command) for command in ("opt", "run", "translate"))
