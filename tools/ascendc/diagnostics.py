"""The C++ compiler's errors, told in terms of the user's files and the supported calls."""

import re
from collections.abc import Callable

from pypto_mlir.errors import CompileError, NotSupported, Position
from pypto_mlir.tools.ascendc.calls import CALLS

MAX_ERRORS = 5

_MESSAGE = re.compile(
    r"^(?!\s|In file )(.+?):(\d+):(?:(\d+):)? +(?:fatal )?(error|note|required from)\b:? *(.*)",
    re.MULTILINE,
)
_UNKNOWN_NAME = re.compile(
    r"'(\w+)' (?:was not declared|has not been declared|does not name a type|is not a namespace)"
    r"|(?:undeclared identifier|unknown type name|there are no arguments to|template named) '(\w+)'"
)
_VENDOR_NAME = re.compile(r"(asc_|acl|ACL_|vector_|PAT_|PIPE_|EVENT_ID|AscendC)\w*")
_VENDOR_HEADER = re.compile(r"((?:c_api|acl|simt_api|aclnn\w*)/[\w/.]+|kernel_\w+\.h)\W+(No|file)")
_NO_OVERLOAD = re.compile(r"(?:no matching function for call to|call to|of overloaded) '(asc_\w+)")
_SITE_PARAMETER = ", pypto_asc::Site"


def _overloads(name: str) -> list[str]:
    """The forms of a register call, with those that differ only in dtype shown once."""
    forms: dict[tuple[str, bool], list[str]] = {}
    for call in (call for call in CALLS.values() if call.name == name):
        values = (*(call.results if call.assigns else ()), *call.operands)
        registers = [value.c_type for value in values if value.is_register and not value.is_mask]
        types = forms.setdefault((", ".join(value.name for value in values), not registers), [])
        types.append(registers[0] if registers else values[0].c_type)
    return [f"  {name}({form}) takes {', '.join(types)}" for (form, _), types in forms.items()]


def _explain(message: str, position: Position) -> CompileError:
    if (match := _UNKNOWN_NAME.search(message)) and _VENDOR_NAME.fullmatch(match[1] or match[2]):
        return NotSupported(
            f"'{match[1] or match[2]}' is not supported: it is neither declared here nor in the "
            "part of Ascend C that runs on the host",
            position,
        )
    if match := _VENDOR_HEADER.search(message):
        return NotSupported(
            f"the header '{match[1]}' is not supported; use c_api/asc_simd.h and acl/acl.h",
            position,
        )
    match = _NO_OVERLOAD.search(message)
    notes = _overloads(match[1]) if match else []
    return CompileError(message.replace(_SITE_PARAMETER, ""), position, notes)


def compile_error(output: str, is_users: Callable[[str], bool]) -> CompileError | None:
    """The first error, with the next few as its notes; None if the output names no line.

    An error in a header is shown at the line of the user's that led there. GCC names that line
    before the error, and Clang after it.
    """
    errors: list[CompileError] = []
    origin: Position | None = None
    is_misplaced = False
    for file, line, column, kind, message in _MESSAGE.findall(output):
        position, own = Position(file, int(line), int(column or 1)), is_users(file)
        if kind == "error":
            errors.append(_explain(message, position if own else origin or position))
            origin, is_misplaced = None, not own and origin is None
        elif not own:
            continue
        elif kind != "note":
            origin = origin or position
        elif is_misplaced:
            errors[-1].position, is_misplaced = position, False
        elif errors and "suggested alternative" not in message:
            errors[-1].notes.append(position.describe("note", message))
    if not errors:
        return None
    errors[0].notes += (error.report() for error in errors[1:MAX_ERRORS])
    return errors[0]
