"""A table that looks up a rule by the class of an op."""

import inspect
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from xdsl.ir import Operation

from pypto_mlir.errors import NotSupported

RuleT = TypeVar("RuleT", bound=Callable[..., Any])
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def _entry_for(key: type[Operation] | str) -> type[Operation] | str:
    """The name of an op, so that it cannot have one rule by class and another by name."""
    return key if isinstance(key, str) else vars(key).get("name", key)


def _module_being_run() -> dict[str, Any]:
    """The globals of the innermost module whose top level is running."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    return frame.f_globals if frame else {}


def _is_rerun(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether a module is imported anew, as it is after Ctrl-C has cut its import short."""
    return old is not new and bool(old) and old.get("__name__") == new.get("__name__")


class RuleTable(Generic[RuleT]):
    """Maps op classes, op families or op names to rules. The most specific entry wins."""

    def __init__(self, role: str = "rule") -> None:
        self._role = role
        """What a rule is and where it belongs, for whoever adds an op and leaves that out."""
        self._rules: dict[type[Operation] | str, Any] = {}
        self._registrars: dict[type[Operation] | str, dict[str, Any]] = {}
        self._resolved: dict[type[Operation], RuleT | None] = {}
        self.import_rest: Callable[[], None] = lambda: None
        """Imports the files of rules that are not yet imported. It is called if none is found."""

    def on(self, *keys: type[Operation] | str) -> Callable[[FunctionT], FunctionT]:
        def register(rule: FunctionT) -> FunctionT:
            registrar = _module_being_run()
            for key in keys:
                known = self._rules.get(entry := _entry_for(key))
                if known and not _is_rerun(self._registrars[entry], registrar):
                    name = key if isinstance(key, str) else key.__name__
                    raise ValueError(f"{name} already has the rule {known.__qualname__}")
            self._rules.update(dict.fromkeys(map(_entry_for, keys), rule))
            self._registrars.update(dict.fromkeys(map(_entry_for, keys), registrar))
            self._resolved.clear()
            return rule

        return register

    def find(self, cls: type[Operation]) -> RuleT | None:
        if cls not in self._resolved:
            keys = (cls.name, *cls.__mro__)
            if self._rules.keys().isdisjoint(keys):
                self.import_rest()
            self._resolved[cls] = next((self._rules[k] for k in keys if k in self._rules), None)
        return self._resolved[cls]

    def __getitem__(self, cls: type[Operation]) -> RuleT:
        rule = self.find(cls)
        if rule is None:
            raise NotSupported(f"'{cls.name}' has no {self._role}")
        return rule
