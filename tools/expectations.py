"""`--verify-diagnostics`: the `expected-error` comments of MLIR's tests."""

import re
from dataclasses import dataclass

from pypto_mlir.errors import CompileError, Diagnostic, Position

_DIRECTIVE = re.compile(r"\bexpected-(error|warning|note|remark)(-re)?\b")
_ARGUMENTS = re.compile(r"\s*(?:@([+-]\d{1,9}|above|below|unknown))?\s*\{\{(.*)\}\}\s*$")


@dataclass(frozen=True)
class _Expectation:
    severity: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    written_at: Position

    def matches(self, diagnostic: Diagnostic) -> bool:
        line = diagnostic.position.line if diagnostic.position else None
        same_place = (self.severity, self.line) == (diagnostic.severity, line)
        return same_place and self.pattern.search(diagnostic.message) is not None


def _pattern(text: str, is_regex: bool, position: Position) -> re.Pattern[str]:
    """In the `-re` form, what stands in inner double braces is a regular expression."""
    pieces = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    try:
        return re.compile(
            "".join(f"(?:{p})" if i % 2 else re.escape(p) for i, p in enumerate(pieces))
        )
    except re.error as error:
        raise CompileError(f"invalid regular expression: {error}", position) from None


def _target_line(lines: list[str], number: int, designator: str | None) -> int | None:
    if designator == "unknown":
        return None
    if designator not in ("above", "below"):
        return number + int(designator or 0)
    step = 1 if designator == "below" else -1
    number += step
    while 1 <= number <= len(lines) and _DIRECTIVE.search(lines[number - 1]):
        number += step
    return number


def _expectations(text: str, file: str) -> list[_Expectation]:
    lines, found = text.split("\n"), list[_Expectation]()
    for number, line in enumerate(lines, 1):
        comment = line.find("//")
        if comment < 0 or not (directive := _DIRECTIVE.search(line, comment)):
            continue
        position = Position(file, number, directive.start() + 1)
        if arguments := _ARGUMENTS.match(line, directive.end()):
            designator, message = arguments.groups()
            pattern = _pattern(message, bool(directive[2]), position)
            target = _target_line(lines, number, designator)
            found.append(_Expectation(directive[1], target, message, pattern, position))
        elif "{{" in line:
            raise CompileError(f"write this as `{directive[0]} @+1 {{{{message}}}}`", position)
    return found


def mismatches(text: str, file: str, produced: list[Diagnostic]) -> list[CompileError]:
    """An error for each diagnostic that no comment expects, and each comment left unmet."""
    pending, errors = _expectations(text, file), list[CompileError]()
    for diagnostic in produced:
        if met := next((expected for expected in pending if expected.matches(diagnostic)), None):
            pending.remove(met)
        else:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(CompileError(message, diagnostic.position))
    return errors + [
        CompileError(f'expected {unmet.severity} "{unmet.text}" was not produced', unmet.written_at)
        for unmet in pending
    ]
