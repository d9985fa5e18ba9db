"""Where the installed commands start."""

import gc
import importlib
from functools import partial

from pypto_mlir.runtime.host.collector import collector_paused


def _start(command: str) -> int:
    # Imports leave no garbage, and looking for it takes a third of a short run.
    with collector_paused():
        module = importlib.import_module(f"{__package__}.{command}")
        gc.freeze()
    return module.main()


opt, run, translate = (partial(_start, command) for command in ("opt", "run", "translate"))
