"""The textual form of a pipeline: MLIR's, in which the outermost anchor is optional.

pipeline ::= (element (`,` element)*)?
element  ::= anchor `(` pipeline `)` | pass (`{` option* `}`)?
option   ::= name (`=` (items | `{` items `}`))?
items    ::= (item (`,` item)*)?
"""

import re
from typing import NoReturn

from xdsl.passes import ModulePass

from pypto_mlir.errors import CompileError, summary_of
from pypto_mlir.lowering.pass_manager import registry
from pypto_mlir.lowering.pass_manager.execution import ANY_OP, MODULE, anchored
from pypto_mlir.lowering.pass_manager.options import Item, configured

MAX_DEPTH = 32
_LONGEST_QUOTATION = 200

_NAME = r"[\w.$-]+"
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'[^']*'"""
_UNQUOTED = r"""[^\s,{}"']+"""
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "f": "\f", "v": "\v"}


def _unquoted(literal: str) -> str:
    if literal.startswith("'"):
        return literal[1:-1]
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), literal[1:-1])


class _Parser:
    def __init__(self, text: str) -> None:
        self._text, self._offset = text, 0

    def _take(self, pattern: str) -> str | None:
        """Reads what matches here. White space is skipped only where the pattern allows it."""
        match = re.compile(pattern).match(self._text, self._offset)
        if match is None:
            return None
        self._offset = match.end()
        return match[0].strip()

    def _expect(self, pattern: str, what: str) -> str:
        if (text := self._take(rf"\s*(?:{pattern})")) is not None:
            return text
        rest = self._text[self._offset :].split()
        self._fail(f"expected {what} " + (f"at '{rest[0][:20]}'" if rest else "at the end"))

    def _fail(self, problem: str) -> NoReturn:
        text = " ".join(self._text.split())
        if len(text) > _LONGEST_QUOTATION:
            text = f"{text[:_LONGEST_QUOTATION]}..."
        raise CompileError(f"invalid pass pipeline '{text}': {problem}") from None

    def pipeline(self, anchors: tuple[str, ...]) -> list[ModulePass]:
        """The passes up to the parenthesis that closes the last anchor, or up to the end."""
        if len(anchors) > MAX_DEPTH:
            self._fail(f"pipelines may nest at most {MAX_DEPTH} deep")
        end, expected = (r"\)", "',' or ')'") if anchors else (r"\Z", "','")
        if self._take(rf"\s*{end}") is not None:
            return []
        passes = self._element(anchors)
        while self._take(r"\s*,"):
            passes += self._element(anchors)
        self._expect(end, expected)
        return passes

    def _element(self, anchors: tuple[str, ...]) -> list[ModulePass]:
        name = self._expect(_NAME, "the name of a pass")
        if self._take(r"\s*\("):
            return self.pipeline((*anchors, name))
        cls = registry.pass_named(name)
        options = self._options() if self._take(r"\s*\{") else {}
        try:
            step = configured(cls, options)
        except CompileError as error:
            self._fail(error.message)
        except Exception as error:  # An external pass checks its own options.
            self._fail(f"the pass '{name}' could not be made: {summary_of(error)}")
        # The outermost anchor stands for the module itself if it can, and otherwise for its ops.
        path = anchors[1:] if anchors and anchors[0] in (MODULE, ANY_OP) else anchors
        return [anchored(step, path)]

    def _options(self) -> dict[str, list[Item] | None]:
        options: dict[str, list[Item] | None] = {}
        while not self._take(r"\s*\}"):
            name = self._expect(_NAME, "the name of an option or '}'")
            options[name] = self._value() if self._take("=") else None
            if self._take(r"\s*,"):
                self._fail("separate options with spaces, not commas")
        return options

    def _value(self) -> list[Item]:
        is_braced = self._take(r"\{\s*")
        items: list[Item] = []
        if self._take(r"(?=[\s}])") is None:
            items.append(self._item())
            while self._take(r"\s*,"):
                items.append(self._item())
        if is_braced:
            self._expect(r"\}", "',' or '}'")
        return items

    def _item(self) -> Item:
        if literal := self._take(rf"\s*(?:{_QUOTED})"):
            return Item(_unquoted(literal), is_quoted=True)
        return Item(self._expect(_UNQUOTED, "a value"))


def parse_passes(text: str) -> list[ModulePass]:
    """The passes that a pipeline's text names, in order."""
    return _Parser(text).pipeline(())
