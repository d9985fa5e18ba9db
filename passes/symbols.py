"""Names for the functions that a pass adds to a module."""

import itertools

from xdsl.dialects.builtin import ModuleOp, StringAttr


class FreshSymbols:
    """Gives out symbols that a module does not yet have."""

    def __init__(self, module: ModuleOp) -> None:
        self._taken = {op.properties.get("sym_name") for op in module.ops}

    def named(self, name: str) -> StringAttr:
        """`name`, or else the first free one with a number after it."""
        names = (StringAttr(f"{name}{number or ''}") for number in itertools.count())
        self._taken.add(symbol := next(name for name in names if name not in self._taken))
        return symbol
