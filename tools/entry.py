"""Where the installed commands start."""

import gc
import importlib
from functools import partial


def _start(command: str) -> int:
    # Imports leave no garbage, and looking for it takes a third of a short run.
    gc.disable()
    module = importlib.import_module(f"{__package__}.{command}")
    gc.freeze()
    gc.enable()
    return module.main()


opt, run, translate = (partial(_start, command) for command in ("opt", "run", "translate"))
