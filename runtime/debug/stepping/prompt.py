"""The prompt, with pdb's commands and its formats."""

import ast
import inspect
import linecache
import os
import pprint
import re
import reprlib
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

from pypto_mlir.dialects.placement import FunctionKind
from pypto_mlir.frontend.debug_info import RETURN_VALUE, DebugInfo, Statement
from pypto_mlir.runtime.debug.stepping import breakpoints, terminal
from pypto_mlir.runtime.debug.stepping.breakpoints import Breakpoint, canonical
from pypto_mlir.runtime.debug.stepping.frames import Frame, Stack, lines_of
from pypto_mlir.runtime.debug.stepping.objects import Unavailable

_LISTED_LINES = 11
_NOT_SUPPORTED = ("j", "jump", "commands", "debug", "display", "undisplay", "ignore", "interact")
_NOT_SUPPORTED += ("alias", "unalias", "restart", "run")

_Command = Callable[..., "Step | None"]
_COMMANDS: dict[str, _Command] = {}

variables: dict[str, Any] = {}
"""The names that the user has assigned at the prompt."""


class EndOfInput(Exception):
    pass


class _Refusal(Exception):
    """A command cannot be done."""


class Step(NamedTuple):
    """Where a core or a thread is to stop next: in one of some frames. With none, it runs on."""

    stack: Stack
    frames: list[Frame]
    line: int = 0
    """The first line of the innermost frame that counts, apart from its end."""
    enters_calls: bool = False

    def ends_at(self, statement: Statement) -> bool:
        if self.enters_calls or any(statement.scope is frame.scope for frame in self.frames[:-1]):
            return True
        is_late_enough = statement.returns or statement.lines.start >= self.line
        return statement.scope is self.frames[-1].scope and is_late_enough


def describe(error: BaseException) -> str:
    if isinstance(error, _Refusal | Unavailable):
        return str(error)
    return traceback.format_exception_only(error)[-1].strip()


def _command(*names: str) -> Callable[[_Command], _Command]:
    """Registers a method. Its docstring is its help, and it has a parameter if it takes text."""

    def register(method: _Command) -> _Command:
        _COMMANDS.update(dict.fromkeys(names, method))
        return method

    return register


def _integer(text: str, complaint: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise _Refusal(complaint.format(text)) from None


def _stored_names(tree: ast.AST) -> set[str]:
    """The variables that statements assign or delete, wholly or in part."""
    names, own = set[str](), set[ast.AST]()
    for node in ast.walk(tree):
        if isinstance(node, ast.comprehension):
            own.update(ast.walk(node.target))
        if isinstance(getattr(node, "ctx", None), ast.Store | ast.Del) and node not in own:
            while isinstance(node, ast.Subscript | ast.Attribute):
                node = node.value
            names.update([node.id] if isinstance(node, ast.Name) else [])
    return names


class Prompt:
    """Reads commands until one lets the kernel go on."""

    _last_command = ""
    _queued: ClassVar[list[str]] = []
    """The rest of a line with several commands. Both outlast a stop."""

    def __init__(self, info: DebugInfo, stack: Stack, is_midway: bool) -> None:
        """`is_midway` says that the stop is inside a statement, as that of a finding is."""
        self._info, self._stack, self._is_midway = info, stack, is_midway
        self._depth = len(stack.frames) - 1
        self._next_listed: int | None = None

    @property
    def _frame(self) -> Frame:
        return self._stack.frames[self._depth]

    def _is_returning(self, frame: Frame) -> bool:
        statement = self._stack.statement
        return statement.returns and statement.scope is frame.scope and not self._is_midway

    def run(self) -> Step:
        """Raises `EndOfInput`."""
        with suppress(ImportError):
            if sys.stdin and not sys.stdin.closed and sys.stdin.isatty():
                import readline  # noqa: F401  # It gives `input` a history and line editing.
        self._show_frame()
        while True:
            try:
                if step := self._do(self._next_command()):
                    return step
            except KeyboardInterrupt:
                print("--KeyboardInterrupt--")

    def _next_command(self) -> str:
        if not self._queued:
            if (line := terminal.read_line(f"({self._stack.name}) ")) is None:
                print()
                raise EndOfInput
            self._queued.extend(line.split(";;"))
        return self._queued.pop(0).strip() or Prompt._last_command

    def _do(self, line: str) -> Step | None:
        Prompt._last_command = line
        # Unlike in older pdbs, `c.shape` and `n + 1` are expressions.
        words = re.fullmatch(r"(\w+|\?)((?:\s|(?<=p)\().*)?", line)
        name, text = (words[1], (words[2] or "").strip()) if words else ("", "")
        command = _COMMANDS.get(name)
        takes_text = command is not None and command.__code__.co_argcount > 1
        if command is Prompt._quit and not text:
            terminal.quit_launch()
        try:
            if command and (not text or (takes_text and not text.startswith("="))):
                return command(self, text) if takes_text else command(self)
            is_variable = name in (*self._frame.names, *variables) or text.startswith("=")
            if name in _NOT_SUPPORTED and not is_variable:
                raise _Refusal(f"pdb's '{name}' is not supported in a kernel")
            if line and not line.startswith("#"):
                self._execute(line.removeprefix("!").strip())
        except Exception as error:
            print(f"*** {describe(error)}")
        return None

    def _execute(self, text: str) -> None:
        tree = ast.parse(text, "<stdin>")
        if name := next(filter(self._frame.is_local, sorted(_stored_names(tree))), None):
            raise _Refusal(
                f"the kernel's '{name}' cannot be changed; the prompt shows a copy of it"
            )
        if len(tree.body) != 1 or not isinstance(tree.body[0], ast.Expr):
            self._frame.evaluate(text, variables, "exec")
        elif (value := self._frame.evaluate(text, variables)) is not None:
            print(repr(value))

    # Values

    @_command("p")
    def _print(self, text: str) -> None:
        """p EXPRESSION: print a value"""
        print(repr(self._frame.evaluate(text, variables)))

    @_command("pp")
    def _pretty_print(self, text: str) -> None:
        """pp EXPRESSION: pretty-print a value"""
        print(pprint.pformat(self._frame.evaluate(text, variables)))

    @_command("whatis")
    def _print_type(self, text: str) -> None:
        """whatis EXPRESSION: print the type of a value"""
        print(type(self._frame.evaluate(text, variables)))

    @_command("a", "args")
    def _print_arguments(self) -> None:
        """a(rgs): print the function's arguments"""
        for name in self._frame.scope.source.signature.parameters:
            try:
                print(f"{name} = {self._frame.value(name)!r}")
            except (KeyError, Unavailable):
                print(f"{name} = *** undefined ***")

    @_command("rv", "retval")
    def _print_result(self) -> None:
        """retval: print what the function is returning"""
        if not self._is_returning(self._frame):
            raise _Refusal("Not yet returned!")
        self._print(RETURN_VALUE)

    # Going on

    def _step(self, line: int = 0, *, enters_calls: bool = False) -> Step:
        """A step in the selected frame, or in its caller if it is returning."""
        frames = self._stack.frames if enters_calls else self._stack.frames[: self._depth + 1]
        if not self._is_returning(frames[-1]):
            return Step(self._stack, frames, line, enters_calls)
        is_thread_end = frames[-1].scope.kind is FunctionKind.SIMT and not frames[-1].scope.caller
        return Step(self._stack, frames[:-1], 0, enters_calls and not is_thread_end)

    @_command("n", "next")
    def _next(self) -> Step:
        """n(ext): run to the next line of this function"""
        return self._step()

    @_command("s", "step")
    def _step_in(self) -> Step:
        """s(tep): run to the next line, also into a helper, a vector function or a thread"""
        return self._step(enters_calls=True)

    @_command("r", "return")
    def _return(self) -> Step:
        """r(eturn): run to the end of this function"""
        return self._step(sys.maxsize)

    @_command("unt", "until")
    def _until(self, text: str) -> Step:
        """unt(il) [LINE]: run to a later line, such as the one after a loop"""
        line = _integer(text, "Error in argument: {!r}") if text else self._frame.line + 1
        if line <= self._frame.line:
            raise _Refusal('"until" line number is smaller than current line number')
        return self._step(line)

    @_command("c", "cont", "continue")
    def _continue(self) -> Step:
        """c(ont(inue)): run to the next breakpoint, of any core or thread"""
        return Step(self._stack, [])

    @_command("q", "quit", "exit")
    def _quit(self) -> None:
        """q(uit): end the launch, which raises BdbQuit"""

    # Frames and source

    def _entry(self, frame: Frame) -> str:
        heading = f"{canonical(frame.file)}({frame.line}){frame.scope.source.name}()"
        if self._is_returning(frame):
            with suppress(KeyError, Unavailable):
                heading += f"->{reprlib.repr(frame.value(RETURN_VALUE))}"
        text = linecache.getline(frame.file, frame.line, frame.scope.source.function.__globals__)
        return f"{'>' if frame is self._frame else ' '} {heading}\n-> {text.strip()}"

    def _show_frame(self) -> None:
        self._next_listed = None
        print(self._entry(self._frame))

    @_command("w", "where", "bt")
    def _where(self) -> None:
        """w(here): print the calls that have led here"""
        print(*map(self._entry, self._stack.frames), sep="\n")

    def _move(self, text: str, direction: int, end: str) -> None:
        last = len(self._stack.frames) - 1
        if not 0 <= self._depth + direction <= last:
            raise _Refusal(f"{end} frame")
        count = _integer(text or "1", "Invalid frame count ({})")
        self._depth = min(max(self._depth + direction * (last if count < 0 else count), 0), last)
        self._show_frame()

    @_command("u", "up")
    def _up(self, text: str) -> None:
        """u(p) [COUNT]: look at the caller"""
        self._move(text, -1, "Oldest")

    @_command("d", "down")
    def _down(self, text: str) -> None:
        """d(own) [COUNT]: look at the callee"""
        self._move(text, 1, "Newest")

    @_command("thread")
    def _thread(self, text: str) -> None:
        """thread [N]: look at another thread of this block, by its linear index, and follow it"""
        core = self._stack.core
        if self._stack.thread is None:
            raise _Refusal("there are threads only in a SIMT function")
        thread = _integer(text, "Invalid thread ({})") if text else self._stack.thread
        if not 0 <= thread < (count := core.variables.thread_count.load()):
            raise _Refusal(f"this block has the threads 0 to {count - 1}")
        if not (stack := core.stack(FunctionKind.SIMT, thread)):
            raise _Refusal(f"thread {thread} has not started: warps of 32 threads run in turn")
        if thread != self._stack.thread:
            self._stack, self._depth = stack, len(stack.frames) - 1
        self._show_frame()

    def _list_lines(self, first: int, last: int) -> None:
        frame = self._frame
        lines = linecache.getlines(frame.file, frame.scope.source.function.__globals__)
        for number, line in enumerate(lines[first - 1 : last], first):
            mark = "B" if breakpoints.table.on_line(frame.file, number) else " "
            print(f"{number:>3} {mark}{'->' * (number == frame.line)}\t{line.rstrip()}")
        if last > len(lines):
            print("[EOF]")

    @_command("l", "list")
    def _list(self, text: str) -> None:
        """l(ist) [FIRST[, LAST] | .]: list the lines around this one, or the next ones"""
        first, last = self._next_listed, None
        if text and text != ".":
            first, *rest = (
                _integer(part, "Error in argument: {!r}") for part in text.split(",", 1)
            )
            if rest:
                last = rest[0] + first if rest[0] < first else rest[0]
            else:
                first -= _LISTED_LINES // 2
        elif text or first is None:
            first = self._frame.line - _LISTED_LINES // 2
        first = max(first, 1)
        last = first + _LISTED_LINES - 1 if last is None else last
        self._list_lines(first, last)
        self._next_listed, Prompt._last_command = last + 1, "list"

    @_command("ll", "longlist")
    def _list_function(self) -> None:
        """ll | longlist: list the whole function"""
        lines = lines_of(self._frame.scope)
        self._list_lines(lines[0], lines[-1])

    # Breakpoints

    def _file_named(self, name: str) -> str:
        files = dict.fromkeys(s.scope.source.file for s in self._info.statements.values())
        for ending in (name, f"{name}.py", f"{name.replace('.', os.sep)}.py"):
            for file in files:
                path = canonical(file)
                if path == canonical(ending) or path.endswith(os.sep + ending):
                    return file
        if not os.path.isfile(name):
            raise _Refusal(f"{name!r} not found")
        return name

    def _place(self, text: str) -> tuple[str, int]:
        """The file and the line of `[FILE:]LINE`. Those of a function are its first statement's."""
        file, colon, line = (part.strip() for part in text.rpartition(":"))
        statements = [s for s in self._info.statements.values() if s.lines]
        if colon or line.lstrip("+-").isdigit():
            file = self._file_named(file) if colon else self._frame.file
            number = _integer(line, "Bad lineno: {}")
            entries = (
                s
                for s in statements
                if s.scope.source.file == file
                and lines_of(s.scope)[0] <= number <= s.scope.source.node.lineno
            )
            return file, next((s.lines.start for s in entries), number)
        for scope, lines in statements:
            if scope.source.name == line.rpartition(".")[2]:
                return scope.source.file, lines.start
        raise _Refusal(f"this kernel calls no function {line!r}")

    def _set_breakpoint(self, text: str, is_temporary: bool) -> None:
        if not text:
            if breakpoints.table:
                print("Num Type         Disp Enb   Where")
                print(*(point.row() for point in breakpoints.table.values()), sep="\n")
            return
        place, _, condition = (part.strip() for part in text.partition(","))
        file, line = self._place(place)
        if not (source := linecache.getline(file, line)):
            raise _Refusal("End of file")
        if not source.strip() or source.lstrip().startswith(("#", '"""', "'''")):
            raise _Refusal("Blank or comment")
        if condition:
            ast.parse(condition, "<stdin>", "eval")
        point = breakpoints.table.add(file, line, condition or None, is_temporary)
        print(f"Breakpoint {point.number} at {point.file}:{point.line}")
        if not any(map(point.is_at, self._info.statements.values())):
            print(
                "(this kernel has no statement there; another stops only if it has a breakpoint())"
            )

    @_command("b", "break")
    def _break(self, text: str) -> None:
        """b(reak) [[FILE:]LINE | FUNCTION][, CONDITION]: set a breakpoint, or list them"""
        self._set_breakpoint(text, is_temporary=False)

    @_command("tbreak")
    def _break_once(self, text: str) -> None:
        """tbreak [FILE:]LINE | FUNCTION[, CONDITION]: set a breakpoint for one stop"""
        self._set_breakpoint(text, is_temporary=True)

    @staticmethod
    def _numbered(text: str) -> Breakpoint:
        number = _integer(text, "Non-numeric breakpoint number {}")
        if number not in breakpoints.table:
            raise _Refusal(f"Breakpoint number {number} out of range")
        return breakpoints.table[number]

    @_command("cl", "clear")
    def _clear(self, text: str) -> None:
        """cl(ear) [FILE:LINE | NUMBER ...]: delete some breakpoints, or all"""
        if not text:
            reply = terminal.read_line("Clear all breaks? ") or ""
            points = [*breakpoints.table.values()] if reply.strip().lower() in ("y", "yes") else []
        elif ":" in text:
            if not (points := breakpoints.table.on_line(*self._place(text))):
                raise _Refusal(f"There is no breakpoint at {text}")
        else:
            points = list(map(self._numbered, dict.fromkeys(text.split())))
        for point in points:
            print(f"Deleted {breakpoints.table.pop(point.number)}")

    @_command("disable")
    def _disable(self, text: str) -> None:
        """disable NUMBER ...: keep breakpoints, but do not stop at them"""
        for point in map(self._numbered, text.split()):
            point.is_enabled = False
            print(f"Disabled {point}")

    @_command("enable")
    def _enable(self, text: str) -> None:
        """enable NUMBER ...: stop at breakpoints again"""
        for point in map(self._numbered, text.split()):
            point.is_enabled = True
            print(f"Enabled {point}")

    @_command("condition")
    def _condition(self, text: str) -> None:
        """condition NUMBER [CONDITION]: give a breakpoint another condition, or none"""
        number, _, condition = text.partition(" ")
        point = self._numbered(number)
        if condition := condition.strip():
            ast.parse(condition, "<stdin>", "eval")
            print(f"New condition set for breakpoint {point.number}.")
        else:
            print(f"Breakpoint {point.number} is now unconditional.")
        point.condition = condition or None

    @_command("h", "help", "?")
    def _help(self, text: str) -> None:
        """h(elp) [COMMAND]: describe the commands"""
        if text and text not in _COMMANDS:
            raise _Refusal(f"No help for {text!r}")
        for command in [_COMMANDS[text]] if text else dict.fromkeys(_COMMANDS.values()):
            print(inspect.getdoc(command))
        if not text:
            print("Anything else is Python. Write !n for a variable that is named like a command.")
