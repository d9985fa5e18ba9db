"""Tiling keys and datatype keys: compile-time names whose values a launch chooses."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.errors import InvalidArgument, InvalidType, InvalidVal, NotSupported
from pypto_mlir.frontend.source import Source

_KEY_BITS = 64

Keys = tuple[tuple[str, Any], ...]
"""The keys of a launch: each name with its value, in the order declared."""


class MissingKey(InvalidArgument, NotSupported):
    """A launch lacks a declared key. The language's two generations raise one of the bases each."""


class MalformedKey(InvalidArgument, InvalidType):
    """A key or its declaration is of the wrong Python type."""


@dataclass(frozen=True, kw_only=True)
class TilingKeyField:
    """One name of a tiling key. `bits` must be able to number its `values`, which may be large."""

    bits: int
    values: Sequence[int]

    def check(self, name: str) -> None:
        values = self.values
        if type(self.bits) is not int or self.bits <= 0:
            problem = f"bits must be a positive integer, not {self.bits!r}"
        elif not isinstance(values, Collection) or not values:
            problem = "values must be a non-empty list"
        elif not all(isinstance(value, int) and not isinstance(value, bool) for value in values):
            problem = "values must be int, and not bool"
        elif len(set(values)) != len(values):
            problem = "values must not hold a duplicate"
        elif (len(values) - 1).bit_length() > self.bits:
            problem = f"{len(values)} values do not fit in {self.bits} bits"
        else:
            return
        raise InvalidVal(f"tiling key field '{name}': {problem}")


def _check_names(what: str, given: Any, expected: Collection[str]) -> None:
    if not isinstance(given, Mapping):
        raise MalformedKey(
            f"the {what} must be a dict with {list(expected)}, not {type(given).__name__}"
        )
    missing = [name for name in expected if name not in given]
    unknown = [name for name in given if name not in expected]
    if missing or unknown:
        problems = [
            f"{word} {names}"
            for word, names in (("missing", missing), ("unknown", unknown))
            if names
        ]
        raise InvalidArgument(
            f"the {what} must have exactly {list(expected)}: {', '.join(problems)}"
        )


class KeySchema:
    """The keys that a kernel declares. They are checked when it is decorated."""

    def __init__(self, source: Source, tiling_key: Any, datatype: Any) -> None:
        self._class, self._fields = tiling_key, dict[str, TilingKeyField]()
        self._dtype_names: Mapping[str, str] = {} if datatype is None else datatype
        parameters = source.signature.parameters
        if tiling_key is not None:
            self._read_fields(tiling_key)
        if not isinstance(self._dtype_names, Mapping) or not all(
            isinstance(name, str) and name.isidentifier() for name in self._dtype_names.values()
        ):
            raise MalformedKey("datatype must be a dict from parameter names to new names")
        for name in self._dtype_names:
            if name not in parameters:
                raise InvalidArgument(
                    f"datatype names '{name}', which is not a parameter of the kernel"
                )
        for name in (*self._fields, *set(self._dtype_names.values())):
            if name in parameters:
                raise InvalidArgument(f"the key name '{name}' conflicts with a kernel parameter")
            if name in self._fields and name in source.function.__globals__:
                raise InvalidArgument(
                    f"the key name '{name}' conflicts with a module-level variable"
                )
            if name in self._fields and name in self._dtype_names.values():
                raise InvalidArgument(
                    f"the datatype name '{name}' conflicts with a tiling key field"
                )

    def _read_fields(self, cls: Any) -> None:
        if not isinstance(cls, type):
            raise MalformedKey(f"tiling_key must be a class, not {type(cls).__name__}")
        members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
        self._fields = {name: value for name, value in members if isinstance(value, TilingKeyField)}
        if not self._fields:
            raise InvalidArgument(
                f"the tiling key {cls.__name__} needs at least one TilingKeyField"
            )
        for name, field in self._fields.items():
            field.check(name)
        if (bits := sum(field.bits for field in self._fields.values())) > _KEY_BITS:
            raise InvalidVal(
                f"the tiling key has {bits} bits, which exceeds the limit of {_KEY_BITS}"
            )

    def resolve(self, given: Sequence[Any]) -> Keys:
        """The keys of a launch, from what follows the block count in its subscript."""
        parts: list[tuple[str, Callable[[Any], Keys]]] = []
        if self._fields:
            parts.append(("tiling_key", self._tiling))
        if self._dtype_names:
            parts.append(("datatype", self._dtypes))
        if len(given) == 2 and len(parts) == 1:  # None may stand for the undeclared key.
            given = [key for key in given if key is not None]
        if given and not parts:
            raise InvalidArgument("this kernel declares no tiling key or datatype key")
        if len(given) != len(parts):
            names = ", ".join(name for name, _ in parts)
            raise MissingKey(
                f"this kernel must be launched as kernel[stream, blocks, {names}](...)"
            )
        return tuple(
            item for (_, resolve), key in zip(parts, given, strict=True) for item in resolve(key)
        )

    def split(self, flat: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Sorts one dict of tiling fields and parameters' dtypes into what `resolve` takes."""
        groups = (self._fields, self._dtype_names)
        return [{name: flat[name] for name in names if name in flat} for names in groups if names]

    def _tiling(self, key: Any) -> Keys:
        _check_names("tiling key", key, self._fields)
        values: list[int] = []
        for name, field in self._fields.items():
            if not hasattr(key[name], "__index__") or key[name] not in field.values:
                raise InvalidVal(
                    f"tiling key field '{name}' is {key[name]!r}, which is not in its values "
                    f"{list(field.values)}"
                )
            values.append(int(key[name]))
        if hasattr(self._class, "is_valid") and not self._class().is_valid(tuple(values)):
            raise InvalidVal(f"the tiling key {dict(key)} is rejected by is_valid")
        return tuple(zip(self._fields, values, strict=True))

    def _dtypes(self, key: Any) -> Keys:
        _check_names("datatype key", key, self._dtype_names)
        dtypes: dict[str, DataType] = {}
        for parameter, name in self._dtype_names.items():
            if not isinstance(dtype := key[parameter], DataType):
                raise MalformedKey(
                    f"the datatype of '{parameter}' must be a pl.DT_* dtype, not {dtype!r}"
                )
            if dtypes.setdefault(name, dtype) is not dtype:
                raise InvalidVal(
                    f"the parameters that share '{name}' disagree: {dtypes[name]!r} and {dtype!r}"
                )
        return tuple(dtypes.items())
