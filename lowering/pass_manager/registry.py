"""Passes and dialects by name: ours, and those that packages register under `xdsl.universe`.

xDSL is itself such a plugin. None is imported until a name is asked for that is not ours, so a
slow or broken plugin harms only the commands that may need it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

from xdsl.context import Context
from xdsl.ir import Attribute, Dialect, Operation, TypeAttribute
from xdsl.passes import ModulePass

from pypto_mlir.dialects.parsing import register_dialects
from pypto_mlir.errors import CompileError, suggestion, summary_of
from pypto_mlir.lowering.pipeline import PASSES

_OUR_PLUGIN = "pypto_mlir"

_Factories = dict[str, dict[str, Callable[[], Any]]]
"""For each name of a pass or a dialect, its factory in each plugin that registers it."""


@dataclass
class Plugins:
    """What the installed plugins register, and why any of them could not be loaded."""

    passes: _Factories = field(default_factory=dict)
    dialects: _Factories = field(default_factory=dict)
    failures: list[str] = field(default_factory=list)

    def add(self, plugin: str, universe: Any) -> None:
        for name, factory in universe.all_passes.items():
            self.passes.setdefault(name, {})[plugin] = factory
        for name, factory in universe.all_dialects.items():
            self.dialects.setdefault(name, {})[plugin] = factory


@cache
def plugins() -> Plugins:
    # These are slow to import, and a launch never needs them.
    from importlib.metadata import entry_points

    from xdsl.universe import Universe

    found = Plugins()
    for entry in sorted(entry_points(group="xdsl.universe"), key=lambda e: e.name):
        if entry.name == _OUR_PLUGIN:
            continue
        try:
            universe = entry.load()
            if not isinstance(universe, Universe):
                raise TypeError(f"expected xDSL's Universe, not {type(universe).__name__}")
            found.add(entry.name, universe)
        except Exception as error:
            found.failures.append(f"the plugin '{entry.name}' failed to load: {summary_of(error)}")
    return found


def _load(what: str, factories: Mapping[str, Callable[[], Any]]) -> Any:
    if len(factories) > 1:
        listed = " and ".join(f"'{plugin}'" for plugin in factories)
        raise CompileError(f"the plugins {listed} each register {what}; uninstall one of them")
    ((plugin, factory),) = factories.items()
    try:
        return factory()
    except Exception as error:
        raise CompileError(
            f"the plugin '{plugin}' failed to load {what}: {summary_of(error)}"
        ) from error


def is_pass(name: str) -> bool:
    return name in PASSES or name in plugins().passes


def pass_names() -> list[str]:
    return [*PASSES, *sorted(plugins().passes.keys() - PASSES.keys())]


def check_is_pass(name: str) -> None:
    if not is_pass(name):
        notes = (f"note: {failure}" for failure in plugins().failures)
        raise CompileError(f"unknown pass '{name}'{suggestion(name, pass_names())}", notes=notes)


def pass_named(name: str) -> type[ModulePass]:
    check_is_pass(name)
    if name in PASSES:
        return PASSES[name]
    cls = _load(f"the pass '{name}'", plugins().passes[name])
    if not (isinstance(cls, type) and issubclass(cls, ModulePass)):
        raise CompileError(f"the pass '{name}' is {cls!r}, not a subclass of xDSL's ModulePass")
    return cls


def _plugin_dialect(name: str) -> Dialect:
    dialect = _load(f"the dialect '{name}'", plugins().dialects[name])
    if not (isinstance(dialect, Dialect) and dialect.name == name):
        raise CompileError(f"the factory of the dialect '{name}' gives no Dialect of that name")
    return dialect


class PluginContext(Context):
    """A context of our dialects, which turns to the plugins when it meets any other."""

    def __init__(self, *, allow_unregistered: bool = False) -> None:
        super().__init__(allow_unregistered)
        register_dialects(self)

    def register_plugin_dialects(self) -> None:
        for name in plugins().dialects.keys() - set(self.registered_dialect_names):
            self.register_dialect(name, partial(_plugin_dialect, name))

    def _prepare_for(self, name: str) -> None:
        dialect, dot, _ = name.partition(".")
        if not dot or dialect in self.registered_dialect_names:
            return
        self.register_plugin_dialects()
        if plugins().failures and not (dialect in plugins().dialects or self.allow_unregistered):
            raise CompileError("; ".join([f"unknown dialect '{dialect}'", *plugins().failures]))

    def get_optional_op(
        self, name: str, *, dialect_stack: Sequence[str] = ()
    ) -> type[Operation] | None:
        self._prepare_for(name)
        return super().get_optional_op(name, dialect_stack=dialect_stack)

    def get_optional_type(self, name: str) -> type[TypeAttribute] | None:
        self._prepare_for(name)
        return super().get_optional_type(name)

    def get_optional_attr(self, name: str) -> type[Attribute] | None:
        self._prepare_for(name)
        return super().get_optional_attr(name)
