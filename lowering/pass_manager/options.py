"""The options of a pass: from their text to the types that its dataclass declares."""

import dataclasses
import re
import typing
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpec, ParameterListType, ParameterType
from xdsl.utils.hints import isa, type_repr

from pypto_mlir.errors import InvalidType, suggestion

BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
"""The spellings of a boolean, in lower case."""

_INTEGER = re.compile(r"[-+]?\d+")
_FLOAT = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


class Item(NamedTuple):
    """One of the comma-separated items of an option's value."""

    text: str
    is_quoted: bool = False

    def literal(self) -> ParameterType:
        """The value that xDSL would read, which knows no option's type."""
        if self.is_quoted:
            return self.text
        if _INTEGER.fullmatch(self.text):
            return int(self.text)
        if _FLOAT.fullmatch(self.text):
            return float(self.text)
        return {"true": True, "false": False}.get(self.text, self.text)


def _readings(items: Sequence[Item] | None) -> Iterator[ParameterListType]:
    """The values that an option may stand for, the likeliest first. None is a bare name."""
    if items is None:
        yield from [(True,), ()]
        return
    texts = tuple(item.text for item in items)
    yield tuple(item.literal() for item in items)
    if all(text.lower() in BOOLEANS for text in texts):
        yield tuple(BOOLEANS[text.lower()] for text in texts)
    if all(map(_FLOAT.fullmatch, texts)):
        yield tuple(map(float, texts))
    yield texts
    yield (",".join(texts),)


def _fits(reading: ParameterListType, type_: Any) -> bool:
    if len(reading) == 1 and type(reading[0]) is bool and type_ in (int, int | None):
        return False
    if not reading and type(None) in typing.get_args(type_):
        return True
    return (len(reading) == 1 and isa(reading[0], type_)) or isa(reading, type_)


def _converted(name: str, items: Sequence[Item] | None, type_: Any) -> ParameterListType:
    for reading in _readings(items):
        if _fits(reading, type_):
            return reading
    wanted = "true or false" if type_ is bool else f"a value of type {type_repr(type_)}"
    if not items:
        raise InvalidType(f"the option '{name}' needs {wanted}")
    hint = "; separate options with spaces" if len(items) > 1 else ""
    text = ",".join(item.text for item in items)
    raise InvalidType(f"the option '{name}' takes {wanted}, not '{text}'{hint}")


def check_option_names(cls: type[ModulePass], names: Iterable[str]) -> None:
    fields = (field for field in dataclasses.fields(cls) if field.init and field.name != "name")
    known = [field.name.replace("_", "-") for field in fields]
    for name in names:
        if name.replace("_", "-") not in known:
            hint = suggestion(name, known) or f"; it has {', '.join(known) or 'none'}"
            raise InvalidType(f"the pass '{cls.name}' has no option '{name}'{hint}")


def configured(cls: type[ModulePass], options: Mapping[str, Sequence[Item] | None]) -> ModulePass:
    """An instance of the pass with these options."""
    check_option_names(cls, options)
    types = typing.get_type_hints(cls)
    for name, items in options.items():
        # Such a list would change nothing, so it is a slip: `{checks}` for `{check}`, say.
        if not items and getattr(cls, name.replace("-", "_"), None) == ():
            raise InvalidType(f"the option '{name}' needs a list, as in {{{name}=a,b}}")
    values = {
        name: _converted(name, items, types[name.replace("-", "_")])
        for name, items in options.items()
    }
    return cls.from_spec(ArgSpec(cls.name, values))
