"""Applies the table of releases to the kernel that is being translated.

A pinned release refuses forms and chooses meanings here, so that the IR has one meaning.
"""

from collections.abc import Iterable
from enum import Enum
from typing import Any

from pypto_mlir.errors import KernelWarning, NotSupported, Position
from pypto_mlir.frontend.emission import Iteration, current_emitter, emitter
from pypto_mlir.releases import TAG
from pypto_mlir.releases.forms import NAMES
from pypto_mlir.releases.rows import Difference, Form, MeaningT, Support


def _warn(iteration: Iteration, advice: str, message: str, position: Position) -> None:
    """Warns once for a line and a piece of advice, however many calls lead there."""
    warning = KernelWarning(f"{message} [{TAG}]", position._replace(caller=None))
    iteration.warnings.setdefault((advice, position.file, position.line), warning)


def check_at(iteration: Iteration, form: Form, position: Position, subject: str = "") -> None:
    """Refuses a form that the pinned release refuses, or else warns of it if the table says so.

    `subject` replaces the table's words for the form by more exact ones.
    """
    release, subject = iteration.release, subject or form.subject
    support = form.support_in(release)
    if release and support is Support.NO:
        raise NotSupported(form.refusal(release, subject), position)
    if support is Support.UNKNOWN and form.warns:
        _warn(iteration, form.portable, form.warning(subject), position)


def check(form: Form, subject: str = "", position: Position | None = None) -> None:
    """Does `check_at` where the walk is. Host code, which no toolchain compiles, is exempt."""
    if builder := current_emitter():
        check_at(builder.iteration, form, position or builder.position, subject)


def check_if_pinned(form: Form, subject: str = "", position: Position | None = None) -> None:
    """Does `check` for a form that SIMT code may use freely, unless a pinned release refuses it."""
    if form.support_in(emitter().iteration.release) is Support.NO:
        check(form, subject, position)


def check_name(name: str, position: Position | None = None) -> None:
    """Does `check` for a key of `NAMES`. Every release has the other names."""
    if form := NAMES.get(name):
        check(form, position=position)


def check_members(values: Iterable[Any], position: Position | None = None) -> None:
    """Does `check_name` for the enum members among `values`, under each name that one may have."""
    for value in values:
        if isinstance(value, Enum):
            enum = type(value).__name__
            for name in (enum, f"{enum}.{value.name}", value.name):
                check_name(f"pl.{name}", position)


def is_pinned() -> bool:
    return emitter().iteration.release is not None


def meaning_of(difference: Difference[MeaningT]) -> MeaningT:
    """The meaning that the pinned release gives a text, or ours if there is no pin."""
    return difference.meaning_in(emitter().iteration.release)


def note_difference(difference: Difference[Any], detail: str = "") -> None:
    """Warns that the value here depends on the release, unless one is pinned."""
    builder = emitter()
    if not is_pinned():
        clauses = filter(None, (detail, difference.contrast))
        message = f"{': '.join(clauses)}; {difference.portable}"
        _warn(builder.iteration, difference.portable, message, builder.position)


def warn_host_only(what: str) -> None:
    """Warns of a debugging aid that runs here and on no card, whichever release is pinned.

    `what` is a noun phrase, such as "`pl.printf` in a vector function".
    """
    builder = emitter()
    message = f"the card's compiler refuses {what}; take it out before you build for the device"
    _warn(builder.iteration, what, message, builder.position)
