"""Writes the stubs of `pypto_pro` into `src/`, or the folder given. Run it with `make docs`."""

import ast
import inspect
import sys
from collections.abc import Iterator
from enum import Enum
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

from signatures import is_decorator, overloads
from stub import NOTICE, VALUES, Stub, home_of

from pypto_mlir import language, vendor, vendor_errors
from pypto_mlir.frontend.operation import OPERATIONS

_LANGUAGE = "pypto_pro.language"
_NAMESPACES = (language.Vf, language.system, language.simt)
"""The modules that only gather the operations of others."""
_PACKAGE = Path("pypto_pro-stubs")
_PLACEHOLDER = f"""{NOTICE}
# Never imported: `pypto_pro.py` comes first on the path. Pyright warns at each import of a module
# that has a stub but no source file, so `pypto_pro-stubs.pth` shows it this one.
"""


def _is_in_language(name: str, value: Any) -> bool:
    return name in vars(language) and vars(language)[name] is value


def _is_exception(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Exception)


def _members(module: ModuleType) -> Iterator[tuple[str, Any]]:
    """A module's public names, less what it imports only for its own use."""
    for name, value in sorted(vars(module).items()):
        is_own = getattr(value, "__module__", None) == module.__name__
        is_error = module is vendor_errors and _is_exception(value)
        is_own |= module is language.distribute and isinstance(value, int)
        is_offered = is_own or is_error or module in _NAMESPACES or _is_in_language(name, value)
        if is_offered and not name.startswith("_"):
            yield name, value


def _member_doc(member: Enum) -> str | None:
    """The string under a member's assignment, or else its class's docstring."""
    cls = ast.parse(inspect.getsource(type(member))).body[0]
    assert isinstance(cls, ast.ClassDef)
    for pair in pairwise(cls.body):
        match pair:
            case ast.Assign([ast.Name(name)]), ast.Expr(ast.Constant(str(doc))) if (
                name == member.name
            ):
                return doc
    return ast.get_docstring(cls)


def _add(stub: Stub, name: str, value: Any) -> None:
    if isinstance(value, language.DataType):
        # No type but `Any` serves both for `dtype=pl.DT_INT32` and for `n: pl.DT_INT32`.
        doc = f"`pl.DataType.{value.name}`, of {value.width} bits."
        stub.constant(name, stub.imported(VALUES, "ANY"), doc)
    elif isinstance(value, Enum):
        stub.constant(name, stub.expression(value), _member_doc(value))
    elif isinstance(value, int):
        stub.constant(name, stub.expression(value), None)
    elif value in OPERATIONS and name[0].isupper():
        stub.constructor(name, overloads(value)[0], value.__doc__)
    elif value in OPERATIONS or is_decorator(value):
        stub.function(name, overloads(value), value.__doc__)
    else:  # The real one will do, and is then the same class under both of its names.
        stub.export(name, *home_of(value))


def _stubs(name: str, module: ModuleType, served: list[str]) -> Iterator[tuple[Path, str]]:
    """The stub of a module, and those of the namespaces in it, such as `pl.Vf`."""
    stub = Stub(module.__doc__)
    children = [other.rpartition(".")[2] for other in served if other.rpartition(".")[0] == name]
    for child in children:
        stub.export(child, ".", child)
    for member, value in _members(module):
        if member in children:
            continue
        if module is not language and _is_in_language(member, value):
            stub.export(member, _LANGUAGE, member)
        elif inspect.ismodule(value):
            # A private name, since `import pypto_pro.language.system` does not work.
            stub.export(member, ".", private := f"_{member.lower()}")
            yield from _stubs(f"{name}.{private}", value, served)
        else:
            _add(stub, member, value)
    path = _PACKAGE.joinpath(*name.split(".")[1:])
    yield path / "__init__.pyi" if children else path.with_suffix(".pyi"), str(stub)
    if name in served:
        path = _PACKAGE.joinpath("_sources", *name.split("."))
        yield path / "__init__.py" if children else path.with_suffix(".py"), _PLACEHOLDER


def files() -> dict[Path, str]:
    vendor.install()
    served = sorted(name for name in sys.modules if name.partition(".")[0] == "pypto_pro")
    return dict(file for name in served for file in _stubs(name, sys.modules[name], served))


def main() -> None:
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "src"
    for path in list((folder / _PACKAGE).rglob("*.py*")):
        if path.read_bytes().startswith(NOTICE.encode()):
            path.unlink()
    for path, text in files().items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
