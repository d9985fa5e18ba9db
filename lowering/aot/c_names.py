"""C identifiers for names that may be anything."""

import ctypes
import re
from functools import cache
from itertools import count

_WORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await
    co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for
    friend goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or
    or_eq private protected public register reinterpret_cast requires restrict return short signed
    sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof typeof_unqual union unsigned using virtual void volatile while
    xor xor_eq
    BUFSIZ EOF I INFINITY NAN NULL complex errno imaginary linux noreturn stderr stdin stdout unix
"""
_KEYWORDS = frozenset(_WORDS.split())
"""The keywords of C and C++, and the best-known macros that replace a name wherever it stands."""
_STANDARD = re.compile(
    r"(u?int\w*|size|ptrdiff|max_align|nullptr|w?char\d*)_t|[A-Z0-9_]+_(MAX|MIN|WIDTH|C)"
)
"""The names that the header's own includes may define."""
_FUNCTION_WORDS = """
    alloca assert atexit fpclassify isfinite isgreater isless isnormal main offsetof signbit std
    unreachable va_arg va_copy va_end va_list va_start
"""
_NOT_FOR_FUNCTIONS = frozenset(_FUNCTION_WORDS.split())
"""Names that are taken at file scope, although the C library exports no such symbol."""


@cache
def _libraries() -> list[ctypes.CDLL]:
    for names in (["libc.so.6", "libm.so.6"], ["libSystem.dylib"]):
        try:
            return [ctypes.CDLL(name) for name in names]
        except OSError:
            continue
    return [ctypes.CDLL(None)]


def _is_library_symbol(name: str) -> bool:
    """Whether libc has this name. A kernel exported as `free` would replace that function."""
    for library in _libraries():
        try:
            library[name]
        except AttributeError:
            continue
        return True
    return name in _NOT_FOR_FUNCTIONS


def _spell(character: str) -> str:
    if not character.isascii():
        return f"u{ord(character):04x}"
    return character if character.isalnum() else "_"


def identifier(name: str, *, is_global: bool = False) -> str:
    """The name itself if C and C++ leave it free, and otherwise something like it."""
    spelled = "".join(map(_spell, name))
    if re.match(r"$|\d|_[A-Z_]|PYPTO_", spelled):
        spelled = f"k{spelled}"
    is_taken = spelled in _KEYWORDS or _STANDARD.fullmatch(spelled)
    return f"{spelled}_" if is_taken or (is_global and _is_library_symbol(spelled)) else spelled


class Scope:
    """A C scope, which hands out each identifier once."""

    def __init__(self, *taken: str, is_global: bool = False) -> None:
        self._taken, self._is_global = set(taken), is_global

    def claim(self, name: str) -> str:
        candidates = (
            identifier(f"{name}_{number}" if number > 1 else name, is_global=self._is_global)
            for number in count(1)
        )
        self._taken.add(chosen := next(c for c in candidates if c not in self._taken))
        return chosen

    def claim_all(self, names: list[str]) -> list[str]:
        """An identifier for each name. Those that need no change choose first, and so keep it."""
        order = sorted(range(len(names)), key=lambda i: identifier(names[i]) != names[i])
        chosen = {index: self.claim(names[index]) for index in order}
        return [chosen[index] for index in range(len(names))]
