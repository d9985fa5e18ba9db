"""Importing the files with the rules and the clients that a module needs.

Importing them all takes longer than lowering a small kernel. This is only a guess at where a rule
is: for an op that still has none, the conversion imports the rest.
"""

import importlib
import importlib.util
import pkgutil
from collections.abc import Iterable
from functools import cache

from xdsl.ir import Operation

from pypto_mlir.dialects.check import ClientName
from pypto_mlir.dialects.debug import PROFILE_CLIENT
from pypto_mlir.lowering.emit.context import rules

_FOLDERS = ("vf", "pl", "simt", "checks", "debug")
_ELSEWHERE = {
    "arith": ("pl.scalar", "pl.control"),
    "upstream": ("pl.scalar", "pl.control"),
    "scf": ("pl.control",),
    "check.extents": ("checks.extents",),
    "check.hazards": ("checks.hazards.rules",),
    "check.loops": ("checks.loops",),
    "check.portability": ("checks.portability",),
    "check.quirks": ("checks.quirks", "checks.accumulators"),
    "check.races": ("checks.races.outputs",),
    "check.traps": ("checks.traps",),
    "check.undefined": ("checks.undefined.client", "checks.undefined.vf_compute"),
}
"""The files for each file of ops whose rules are not all in one of the same name."""
_CLIENTS: dict[str, str] = {
    ClientName.EXTENTS: "checks.extents",
    ClientName.PITCHES: "checks.pitches",
    ClientName.QUIRKS: "checks.quirks",
    ClientName.RACES: "checks.races.clients",
    ClientName.UNDEFINED: "checks.undefined.client",
    PROFILE_CLIENT: "debug.profile",
}
"""The file of each client that most kernels have. Those that go with the races are in theirs."""


@cache
def files_for(cls: type[Operation]) -> tuple[str, ...] | None:
    """The files of `lowering` that have the rules for an op, or None if it takes them all."""
    topic = cls.__module__.partition(".dialects.")[2]
    if topic not in _ELSEWHERE and topic.startswith(("pl.", "vf.", "debug.")):
        return (topic,) if importlib.util.find_spec(f"{__package__}.{topic}") else ()
    return () if topic == "builtin" else _ELSEWHERE.get(topic)


def import_for(classes: Iterable[type[Operation]], clients: Iterable[str]) -> None:
    names = [_CLIENTS[name] for name in clients if name in _CLIENTS]
    for files in map(files_for, classes):
        if files is None:
            return import_all()
        names += files
    for name in sorted(set(names)):
        importlib.import_module(f"{__package__}.{name}")


@cache
def import_all() -> None:
    """Imports each file of the folders, so there is no list for a new one to be left out of."""
    for folder in _FOLDERS:
        root = importlib.import_module(f"{__package__}.{folder}")
        for module in pkgutil.walk_packages(root.__path__, f"{root.__name__}."):
            importlib.import_module(module.name)


rules.import_rest = import_all
