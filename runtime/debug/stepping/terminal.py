"""The user's terminal, which pytest may have captured and a pipe may have ended."""

import sys
from bdb import BdbQuit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

_ended_input: list[object] = []
"""The standard input that has run out for good, if one has."""


def _pytest_plugins() -> Any:
    """The plugin manager of the pytest that is running, from where its own pdb finds it."""
    debugging = sys.modules.get("_pytest.debugging")
    return getattr(getattr(debugging, "pytestPDB", None), "_pluginmanager", None)


def _is_captured() -> bool:
    """Whether pytest holds the input. A test that has put in its own keeps that, and its output."""
    return type(sys.stdin).__module__ == "_pytest.capture"


@contextmanager
def attached(written: str) -> Iterator[None]:
    """Makes the standard streams the user's, who is shown `written` if pytest has captured it."""
    plugins = _pytest_plugins() if _is_captured() else None
    capture = plugins and plugins.getplugin("capturemanager")
    if not capture:
        yield
        return
    capture.suspend(in_=True)
    try:
        print(f"\n{written}", end="")  # pytest has left its line of progress open.
        yield
    finally:
        sys.stdout.flush()
        capture.resume()


def read_line(prompt: str) -> str | None:
    """The next line of input, or None at its end."""
    try:
        return input(prompt)
    except EOFError:
        # A terminal can go on after Ctrl-D, and a notebook does not read from this stream.
        with suppress(AttributeError, ValueError):
            if not sys.stdin.isatty() and "ipykernel" not in sys.modules:
                _ended_input[:] = [sys.stdin]
    except UnicodeDecodeError as error:
        print(f"*** {error}")
    except (OSError, RuntimeError, ValueError):  # It is closed or missing.
        _ended_input[:] = [sys.stdin]
    return None


def has_ended() -> bool:
    """Whether a prompt could get no command."""
    stdin = sys.__stdin__ if _is_captured() else sys.stdin
    return any(stream is stdin for stream in _ended_input)


def quit_launch() -> NoReturn:
    if _pytest_plugins() and sys.stdin is sys.__stdin__:
        sys.modules["pytest"].exit("Quitting debugger")
    raise BdbQuit
