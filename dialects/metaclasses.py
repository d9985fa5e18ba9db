"""Metaclasses that make our ops and attributes quicker to test and to make than xDSL's."""

from abc import ABCMeta
from enum import Enum
from typing import Any


class Nominal(ABCMeta):
    """Spares `isinstance` the search for virtual subclasses, of which these classes have none."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


_instances: dict[tuple[type, int], Any] = {}


class Interned(Nominal):
    """Makes, and so verifies, just one instance for each member of an enum."""

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) != 1 or not isinstance(arguments[0], Enum):
            return super().__call__(*arguments, **keywords)
        if (key := (cls, id(arguments[0]))) not in _instances:
            _instances[key] = super().__call__(*arguments)
        return _instances[key]
