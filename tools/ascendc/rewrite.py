"""Ascend C's additions to C++, rewritten as plain C++ over `c_api/asc_simd.h`.

The input is preprocessed, so comments, macros and included files need no care. A line marker
follows each edit, which keeps the compiler's positions those of the user's files.
"""

import re
from collections.abc import Callable, Iterator

from pypto_mlir.errors import CompileError, NotSupported
from pypto_mlir.tools.ascendc.tokens import Source

_ENDS = ("", ";", ")", "]", "}")
_WITH_ARGUMENTS = ("__attribute__", "alignas", "decltype")
_NO_NAME = re.compile(r"\*|const|volatile|__\w+")
_BEFORE_EXPRESSION = ("else", "do", "return", "if", "for", "while", "switch", "constexpr", "void")


class _Rewriter:
    def __init__(self, source: Source) -> None:
        self.source = source
        self._replacements: dict[int, str] = {}

    def result(self) -> str:
        pieces, done = [], 0
        for index, text in sorted(self._replacements.items()):
            token = self.source.tokens[index]
            pieces += [self.source.text[done : token.start], text, token.marker(after=True)]
            done = token.end
        return "".join([*pieces, self.source.text[done:]])

    def _replace(self, index: int, text: str) -> None:
        self._replacements[index] = text

    def _append(self, index: int, text: str) -> None:
        self._replace(index, self._replacements.get(index, self.source[index]) + text)

    def _error(self, index: int, message: str) -> CompileError:
        return CompileError(message, self.source.tokens[index].position)

    def erase(self, index: int) -> None:
        self._replace(index, "")

    def refuse(self, index: int) -> None:
        raise NotSupported(
            f"'{self.source[index]}' is not supported: only __vector__ kernels and __simd_vf__ "
            "functions run on the host",
            self.source.tokens[index].position,
        )

    def _body(self, index: int) -> int | None:
        """The opening brace of the function that this qualifier belongs to."""
        while self.source[index] not in (*_ENDS, "{"):
            index = self.source.after(index)
        return index if self.source[index] == "{" and index in self.source.partners else None

    def kernel(self, index: int) -> None:
        """Makes a kernel's body a closure. Each block runs a copy, with fresh parameters."""
        self.erase(index)
        if brace := self._body(index):
            self._append(brace, " pypto_asc::run_blocks(__func__, [=]() mutable -> void {")
            for name in self._global_pointers(index, brace):
                self._append(brace, f' pypto_asc::name_global("{name}", {name});')
            self._append(self.source.partners[brace], "); }")

    def _global_pointers(self, start: int, brace: int) -> Iterator[str]:
        """The names of the parameters that are written like `__gm__ T* name`."""
        source, is_global, is_pointer = self.source, False, False
        for index in range(start, brace):
            text, is_last = source[index], source[index + 1] in (",", ")", "=")
            if text in ("(", ")", ",", "=", "<", "["):
                is_global = is_pointer = False
            is_global |= text == "__gm__"
            is_pointer = text == "*" or (is_pointer and source.tokens[index].is_name)
            if is_global and is_pointer and is_last and not _NO_NAME.fullmatch(text):
                yield text

    def vector_function(self, index: int) -> None:
        self.erase(index)
        if brace := self._body(index):
            scope = "pypto_asc_scope(__func__, __builtin_return_address(0))"
            self._append(brace, f" pypto_asc::VectorFunction {scope};")

    def _specifiers(self, index: int) -> range | None:
        """The tokens before `__ubuf__` in its statement, if that can declare a variable."""
        source, first = self.source, index - 1
        while source[first] not in ("", ";", "{", "}", ":"):
            opener = source.before(first)
            if source[first] == ")" and source[opener] not in _WITH_ARGUMENTS:
                return None
            if source[first] in ("typedef", "using", "=", "<", "(", "[", ","):
                return None
            first = opener
        return range(first + 1, index)

    def unified_buffer(self, index: int) -> None:
        """`__ubuf__ T a[N]` becomes a reference to an array in UB. Pointers stay as they are."""
        self.erase(index)
        source = self.source
        if source.enclosing[index] in ("(", "[") or (before := self._specifiers(index)) is None:
            return
        words, is_plain = list(before), True
        while source[index] not in (*_ENDS, "typedef"):
            text = source[index]
            if is_plain and (text == "{" or (text == "(" and not self._is_specifier(index))):
                return
            if is_plain and source.tokens[index].is_name and source[index + 1] == "[":
                index = self._array(index, words)
                continue
            if text == "{" and source[source.after(index)] not in (",", ";"):
                return  # The body of a function that returns a pointer.
            is_plain = text == "," or (is_plain and text not in ("*", "&", "="))
            words.append(index)
            index = source.after(index)

    def _is_specifier(self, parenthesis: int) -> bool:
        return self.source[parenthesis - 1] in _WITH_ARGUMENTS

    def _array(self, name: int, specifiers: list[int]) -> int:
        source, end = self.source, name + 1
        while source[end] in ("[", "__attribute__") or source[end - 1] == "__attribute__":
            end = source.after(end)
        if source[end] in ("=", "{"):
            raise self._error(
                name, f"'{source[name]}' is in UB, and cannot have an initialiser; copy into it"
            )
        is_dynamic = any(source[word] == "extern" for word in specifiers)
        for word in specifiers:
            if source[word] in ("static", "extern"):
                self.erase(word)
        maker = "dynamic_array" if is_dynamic else "static_array"
        text = source[name]
        # Without the attribute, `T (&a)[N]` can also be read as an expression.
        self._replace(name, f"__attribute__((unused)) (&{text})")
        self._append(end - 1, f' = pypto_asc::{maker}<decltype({text})>([] {{}}, "{text}")')
        return end

    def _is_run(self, index: int, character: str) -> bool:
        return all(self.source[index + step] == character for step in range(3))

    def launch(self, index: int) -> None:
        """`k<<<config>>>(arguments)` becomes `(Launch{config}, k(arguments))`."""
        source = self.source
        if not self._is_run(index, "<") or source[index - 1] in ("operator", "<"):
            return
        first, close = self._callee(index), self._configuration_end(index)
        callee = (
            source.tokens[first].marker()
            + source.text[source.tokens[first].start : source.tokens[index].start]
        )
        for replaced in (*range(first, index + 3), close, close + 1):
            self.erase(replaced)
        self._replace(first, "(pypto_asc::Launch(pypto_asc::Site::here(), ")
        self._replace(close + 2, f"), {callee}")
        self._append(source.partners[close + 3], ")")

    def _callee(self, chevrons: int) -> int:
        """Where the name before `<<<` starts, with its scopes and template arguments."""
        source, index = self.source, chevrons - 1
        while True:
            depth = 0
            while source[index] not in ("", ";") and (depth or source[index] in (">", "]")):
                depth += (source[index] == ">") - (source[index] == "<")
                index = source.before(index)
            if source[index] == ")" and index in source.partners:
                return source.partners[index]
            if not source.tokens[max(index, 0)].is_name:
                raise self._error(chevrons, "'<<<' must follow the name of a kernel")
            index -= source[index - 1] == "template"
            if source[index - 1] not in ("::", ".", "->"):
                return index
            scope = source.tokens[index - 2]
            if scope.text in _BEFORE_EXPRESSION or not (scope.is_name or scope.text in (">", "]")):
                return index - 1
            index -= 2

    def _configuration_end(self, chevrons: int) -> int:
        """The last `>>>(` of the expression, since template arguments can end that way too."""
        source, index, close = self.source, chevrons + 3, None
        while source[index] not in _ENDS and not self._is_run(index, "<"):
            if self._is_run(index, ">") and source[index + 3] == "(":
                close = index
            index = source.after(index)
        if close is None or close == chevrons + 3 or close + 3 not in source.partners:
            raise self._error(
                chevrons, "a launch is written kernel<<<blocks, ub_bytes, stream>>>(arguments)"
            )
        return close


_QUALIFIERS: dict[str, Callable[[_Rewriter, int], None]] = {
    "__global__": _Rewriter.kernel,
    "__simd_vf__": _Rewriter.vector_function,
    "__ubuf__": _Rewriter.unified_buffer,
    **dict.fromkeys(
        ("__vector__", "__aicore__", "__simd_callee__", "__gm__", "__host__"), _Rewriter.erase
    ),
}
_UNSUPPORTED = ("cube", "mix", "aicpu", "simt_vf", "simt_callee", "cbuf", "ca", "cb", "cc", "fbuf")
_RULES = {
    **_QUALIFIERS,
    **{f"__{word}__": _Rewriter.refuse for word in _UNSUPPORTED},
    "<": _Rewriter.launch,
}

DEFINITIONS = ["-D__NPU_ARCH__=3510", *(f"-D{name}={name}" for name in _QUALIFIERS)]
"""The preprocessor's definitions. The qualifiers stay, but count as defined."""


def to_plain_cpp(source: Source) -> str:
    rewriter = _Rewriter(source)
    for index, token in enumerate(source.tokens):
        if rule := _RULES.get(token.text):
            rule(rewriter, index)
    return rewriter.result()
