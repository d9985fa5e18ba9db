"""Breakpoint placement: the `is_stmt` flags of the line tables in LLVM's assembly.

gdb breaks at a line's first statement by address. But LLVM lays a loop's last blocks out above
its header, so that address may be on a path that is never taken. Such code keeps its line for
backtraces, and stops being a statement if every path to it has passed the line already.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

_BLOCK_START = re.compile(r"\.?(LBB\d+_\d+):|(?:#|//|;) %bb\.\d+:")
_BLOCK_NAME = re.compile(r"LBB\d+_\d+")
_INSTRUCTION = re.compile(r"\t[a-z]")
_NO_FALL_THROUGH = re.compile(r"\t(?:jmpq?|retq?|ud2|b|br|brk)(?:\s|$)")
"""On x86-64 and on arm64."""
_DIRECTIVE = re.compile(r"\t\.loc\t(\d+) (\d+) \d+(?: prologue_end| epilogue_begin)*")
_FLAG = re.compile(r" is_stmt ([01])")


class _SourceLine(NamedTuple):
    """A line of source in one inlined copy of its function."""

    file: str
    line: str
    inlined_at: str


@dataclass(eq=False)
class _Block:
    """A basic block. Its statements are listed by the index of their directive in the assembly."""

    name: str | None
    statements: dict[int, _SourceLine] = field(default_factory=dict)
    targets: list[str] = field(default_factory=list)
    falls_through: bool = True


def _flags(assembly: list[str]) -> dict[int, bool]:
    """The `is_stmt` flag of each `.loc` directive, which holds until another one changes it."""
    flags, is_statement = dict[int, bool](), True
    for index, text in enumerate(assembly):
        if directive := _DIRECTIVE.match(text):
            if flag := _FLAG.match(text, directive.end()):
                is_statement = flag[1] == "1"
            flags[index] = is_statement
    return flags


def _functions(assembly: list[str], flags: dict[int, bool]) -> Iterator[list[_Block]]:
    """The blocks of each function, in the order of their addresses."""
    blocks = [_Block(None)]
    for index, text in enumerate(assembly):
        if text.startswith("\t.cfi_endproc"):
            yield blocks
            blocks = [_Block(None)]
        elif start := _BLOCK_START.match(text):
            blocks.append(_Block(start[1]))
        elif _INSTRUCTION.match(text):
            blocks[-1].targets += _BLOCK_NAME.findall(text)
            blocks[-1].falls_through = not _NO_FALL_THROUGH.match(text)
        elif (directive := _DIRECTIVE.match(text)) and flags[index]:
            line = _SourceLine(directive[1], directive[2], inlined_at=text.partition(" @[ ")[2])
            blocks[-1].statements[index] = line


def _lines_passed(blocks: list[_Block]) -> dict[_Block, frozenset[_SourceLine]]:
    """The lines that every path to a block has passed: a forward dataflow analysis."""
    numbers = {block.name: number for number, block in enumerate(blocks)}
    passed, pending = {blocks[0]: frozenset[_SourceLine]()}, [0]
    while pending:
        block = blocks[number := pending.pop()]
        after = passed[block].union(block.statements.values())
        successors = [numbers[name] for name in block.targets if name in numbers]
        if block.falls_through and number + 1 < len(blocks):
            successors.append(number + 1)
        for successor in successors:
            before = passed.get(blocks[successor])
            if before is None or not before <= after:
                passed[blocks[successor]] = after if before is None else before & after
                pending.append(successor)
    return passed


def _misplaced(blocks: list[_Block]) -> Iterator[int]:
    """The statements that continue a line, and lie above the one that starts it."""
    passed, started = _lines_passed(blocks), set[_SourceLine]()
    for block in blocks:
        for index, line in block.statements.items():
            if line not in passed.get(block, ()):
                started.add(line)
            elif line not in started:
                yield index


def with_breakpoints_placed(text: str) -> str:
    """The assembly, with each line's first statement at a place where control enters the line."""
    assembly = text.split("\n")
    flags = _flags(assembly)
    for blocks in _functions(assembly, flags):
        flags.update(dict.fromkeys(_misplaced(blocks), False))
    for index, is_statement in flags.items():
        plain = _FLAG.sub("", assembly[index], count=1)
        assembly[index] = _DIRECTIVE.sub(rf"\g<0> is_stmt {is_statement:d}", plain, count=1)
    return "\n".join(assembly)
