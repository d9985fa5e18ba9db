"""A table that looks up a rule by the class of an op."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

from xdsl.ir import Operation

from pypto_mlir.errors import NotSupported

RuleT = TypeVar("RuleT", bound=Callable[..., Any])
FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def _entry_for(key: type[Operation] | str) -> type[Operation] | str:
    """The name of an op, so that it cannot have one rule by class and another by name."""
    return key if isinstance(key, str) else vars(key).get("name", key)


class RuleTable(Generic[RuleT]):
    """Maps op classes, op families or op names to rules. The most specific entry wins."""

    def __init__(self, role: str = "rule") -> None:
        self._role = role
        """What a rule is and where it belongs, for whoever adds an op and leaves that out."""
        self._rules: dict[type[Operation] | str, Any] = {}
        self._resolved: dict[type[Operation], RuleT | None] = {}
        self.import_rest: Callable[[], None] = lambda: None
        """Imports the files of rules that are not yet imported. It is called if none is found."""

    def on(self, *keys: type[Operation] | str) -> Callable[[FunctionT], FunctionT]:
        def register(rule: FunctionT) -> FunctionT:
            for key in keys:
                if known := self._rules.get(_entry_for(key)):
                    name = key if isinstance(key, str) else key.__name__
                    raise ValueError(f"{name} already has the rule {known.__qualname__}")
            self._rules.update(dict.fromkeys(map(_entry_for, keys), rule))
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
