"""The formats of `pl.printf`: the part of C's that the language has. No C library sees them."""

import math
import re
from functools import lru_cache
from typing import NamedTuple

MAX_FIELD_WIDTH = 256
"""The largest width, and the largest precision, of a conversion."""

_CONVERSION = re.compile(r"%([-+ #0]*)([0-9]*)(?:\.([0-9]*))?([hlLjzt]*.?)", re.DOTALL)
_LETTERS = ("d", "i", "u", "x", "f", "p")


class BadFormat(ValueError):
    """An invalid format. The message follows the name of the op."""


class Conversion(NamedTuple):
    """One conversion specification of a format, such as `%08.3f`."""

    flags: str
    width: int
    precision: int | None
    letter: str

    def render(self, value: int | float) -> str:
        """Formats a value as C does. Python's `%` differs for zero, infinity and its flags."""
        flags, pads_with_zeros = self.flags, "0" in self.flags
        prefix = ""
        if self.letter in "dif":
            negative = value < 0 or (value == 0 and math.copysign(1, value) < 0)
            prefix = "-" if negative else "+" if "+" in flags else " " if " " in flags else ""
        elif self.letter == "p" or (self.letter == "x" and "#" in flags and value):
            prefix = "0x"
        if self.letter == "f":
            decimals = 6 if self.precision is None else self.precision
            form = "#" if "#" in flags else ""
            digits = format(abs(value), f"{form}.{decimals}f")
            pads_with_zeros &= math.isfinite(value)
        else:
            digits = format(abs(value), "x" if self.letter in "xp" else "d")
            if self.precision is not None:
                digits, pads_with_zeros = digits.lstrip("0").zfill(self.precision), False
        if "-" in flags:
            return (prefix + digits).ljust(self.width)
        if pads_with_zeros:
            return prefix + digits.zfill(self.width - len(prefix))
        return (prefix + digits).rjust(self.width)


def _number(digits: str, role: str) -> int:
    digits = digits.lstrip("0") or "0"
    if len(digits) > 9 or int(digits) > MAX_FIELD_WIDTH:
        shown = digits if len(digits) <= 20 else f"{len(digits)} digits"
        raise BadFormat(f"has a {role} of {shown} in its format; use at most {MAX_FIELD_WIDTH}")
    return int(digits)


@lru_cache(maxsize=1024)
def parse_format(text: str) -> tuple[str | Conversion, ...]:
    """Splits a format into literal text and conversions. Raises `BadFormat`."""
    pieces: list[str | Conversion] = []
    end = 0
    for match in _CONVERSION.finditer(text):
        flags, width, precision, letter = match.groups()
        if letter not in _LETTERS:
            raise BadFormat(
                f"has the unsupported conversion {match[0][:20]!r}; use %d, %i, %u, %x, %f or %p, "
                "with no length modifier"
            )
        decimals = None if precision is None else _number(precision, "precision")
        pieces += (
            text[end : match.start()],
            Conversion(flags, _number(width, "width"), decimals, letter),
        )
        end = match.end()
    return (*pieces, text[end:])


def conversions_in(text: str) -> list[Conversion]:
    return [piece for piece in parse_format(text) if isinstance(piece, Conversion)]
