"""Building an `.asc` file into an executable, with the system's C++ compiler."""

import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pypto_mlir.errors import CompileError, NotSupported, Position
from pypto_mlir.lowering.abi.findings import Problem
from pypto_mlir.runtime.settings import checking
from pypto_mlir.tools.ascendc import library, rewrite, tokens
from pypto_mlir.tools.ascendc.diagnostics import compile_error

MAX_SOURCE_BYTES = 16 << 20

_HOME = Path(__file__).resolve().parent
_NO_MAIN = re.compile(r"undefined (reference to `|symbol: )main\b(?![:(])|\"_main\", referenced")
_CLASHING_SANITIZER = re.compile(r"-fsanitize=.*(address|thread|memory|leak)")
_COMPILERS = ("c++", "g++", "clang++")
_FLAGS = ("-std=gnu++17", "-w", "-fPIE", "-pthread", "-fno-strict-aliasing", "-ffp-contract=off")
_PROGRAM_FLAGS = ("-O1", "-g1", "-fsanitize=bounds")
"""The flags for the user's code: line tables to place a crash, and index checks.

`host/faults.cpp` has the handler for those checks.
"""


def _words(variable: str) -> list[str]:
    text = os.environ.get(variable, "")
    try:
        return [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError as error:
        raise CompileError(f"${variable} cannot be split into words: {error}") from None


def find_compiler() -> list[str]:
    if chosen := _words("CXX"):
        if shutil.which(chosen[0]):
            return chosen
        raise NotSupported(f"the C++ compiler '{chosen[0]}', which $CXX names, was not found")
    if found := next(filter(None, map(shutil.which, _COMPILERS)), None):
        return [found]
    raise NotSupported(
        f"an Ascend C program needs a C++ compiler, but none of {', '.join(_COMPILERS)} is on the "
        "PATH; install one, or name it in $CXX"
    )


def _check_source(path: str) -> None:
    with open(path, "rb") as file:
        data = file.read(MAX_SOURCE_BYTES + 1)
    if len(data) > MAX_SOURCE_BYTES:
        raise CompileError(
            f"a program is limited to {MAX_SOURCE_BYTES >> 20} MiB", Position(path, 1)
        )
    if b"\0" in data:
        raise CompileError(f"{path}:1: the file is not UTF-8 text; save it as UTF-8")


class Build:
    """The build of one program, whose files are made in `folder`."""

    def __init__(self, path: str, folder: Path) -> None:
        _check_source(path)
        self.path = os.path.join(os.curdir, path) if path.startswith(("-", "@")) else path
        self._folder = folder.resolve()
        self.executable = self._folder / "program"
        self._compiler = find_compiler()
        self._user_flags = _words("CXXFLAGS")
        self._program_flags = [*_PROGRAM_FLAGS, *self._user_flags]
        self._includes = ["-isystem", _HOME / "include", "-isystem", folder]
        self._system_files: set[str] = set()
        self.checking = checking()
        self.problems: dict[int, Problem] = {}
        """What the program's checker can report, by number."""
        # The user's own sanitizer would clash with that of `host/checks/scalars.cpp`.
        has_sanitizer = any(map(_CLASHING_SANITIZER.match, (*self._compiler, *self._user_flags)))
        self._watches_scalars = bool(self.checking) and not has_sanitizer

    def is_users(self, file: str) -> bool:
        if not os.path.exists(file):
            return False
        path = Path(file).resolve()
        is_ours = path.is_relative_to(_HOME) or path.is_relative_to(self._folder)
        return not is_ours and str(path) not in self._system_files

    def _run(self, *arguments: str | Path) -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(
            [*self._compiler, *_FLAGS, *arguments],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            env={**os.environ, "LC_ALL": "C"},
        )

    def _compile(self, *arguments: str | Path) -> bytes:
        result = self._run(*arguments, "-fdiagnostics-color=never")
        if result.returncode:
            output = os.fsdecode(result.stderr)
            summary = f"'{self._compiler[0]}' failed with status {result.returncode}"
            raise compile_error(output, self.is_users) or CompileError(
                summary, notes=output.splitlines()
            )
        return result.stdout

    def _plain_source(self) -> Path:
        # The device's compiler knows its types and qualifiers without any header.
        prelude = self._folder / "prelude.h"
        prelude.write_text("#include <c_api/asc_simd.h>\n")
        options = (*self._includes, *rewrite.DEFINITIONS, "-include", prelude)
        text = self._compile(*self._program_flags, *options, "-E", "-x", "c++", self.path)
        source = tokens.Source(text.decode(tokens.ENCODING))
        self._system_files = source.system_files
        plain = self._folder / "program.ii"
        plain.write_bytes(rewrite.to_plain_cpp(source).encode(tokens.ENCODING))
        return plain

    def _host_object(self) -> Path:
        """The files of `host/` as one unit, which compiles sooner."""
        unit, output = self._folder / "host.cpp", self._folder / "host.o"
        files = (_HOME / "host").glob("**/*.cpp" if self.checking else "*.cpp")
        kept = (file for file in files if self._watches_scalars or file.stem != "scalars")
        names = sorted(file.relative_to(_HOME / "host") for file in kept)
        unit.write_text("".join(f'#include "{name}"\n' for name in names))
        self._compile("-O1", *self._includes, "-I", _HOME / "host", "-c", unit, "-o", output)
        return output

    def _link(self, objects: Sequence[Path]) -> None:
        result = self._run("-pie", *objects, *self._user_flags, "-o", self.executable)
        if result.returncode:
            text = os.fsdecode(result.stderr).rstrip()
            if _NO_MAIN.search(text):
                raise CompileError(f"{self.path}: the program has no main function")
            raise CompileError(f"{self.path} could not be linked:\n{text}")

    def make(self) -> None:
        for name, text in library.generated_headers(self.checking).items():
            (self._folder / name).write_text(text)
        plain = self._plain_source()
        program, native = self._folder / "program.o", self._folder / "native.o"
        with ThreadPoolExecutor(1) as pool:
            host = pool.submit(self._host_object)
            # With link-time optimisation the hooks would be left to a link that has no sanitizer.
            hooks = ["-fsanitize=thread", "-fno-lto"] if self._watches_scalars else []
            self._compile(*self._program_flags, *hooks, "-c", plain, "-o", program)
            native.write_bytes(library.object_for(program.read_bytes()))
            objects = [program, native]
            if self.checking:
                code, self.problems = library.checker_object()
                objects.append(self._folder / "checker.o")
                objects[-1].write_bytes(code)
            self._link([*objects, host.result()])
