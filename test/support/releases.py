"""Running a kernel under each release, and checking it against a row of the table of releases."""

import os
import warnings
from contextlib import contextmanager
from unittest import mock

import pytest

from pypto_mlir import CompileError, KernelWarning
from support.kernels import line_of

OLDER, NEWEST = RELEASES = ("2026.08", "2026.12")


def pinned(release, check=False):
    """A context in which `release` is pinned, or none if it is None."""
    return mock.patch.dict(os.environ, PYPTO_RELEASE=release or "", PYPTO_CHECK=str(int(check)))


@contextmanager
def portability_warnings():
    """Collects, by its end, the `[portability]` warnings of its body. Other warnings are errors."""
    found = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error", KernelWarning)
        warnings.filterwarnings("always", r".*\[portability\]", KernelWarning)
        yield found
    found += [item.message for item in caught if isinstance(item.message, KernelWarning)]


def other_warned_lines(caught):
    """The lines of the warnings that `pytest.warns` has caught, less those on portability."""
    notices = (record.message for record in caught)
    return [line_of(notice) for notice in notices if not notice.message.endswith("[portability]")]


def verdict(kernel, release, line="", phrase="", **options):
    """What translating gives: `run`, `warn` or `refuse`. It must name `line` and say `phrase`.

    The rest of the kernel must be portable.
    """
    try:
        notices = kernel.definition.translate(release=release, **options).warnings
    except CompileError as error:
        if f"release {release} refuses" not in error.message:
            raise
        outcome, notices = "refuse", [error]
    else:
        notices = [notice for notice in notices if notice.message.endswith("[portability]")]
        outcome = "warn" if notices else "run"
    assert len(notices) <= 1, notices
    for notice in notices:
        assert line in line_of(notice), notice
        assert phrase in notice.message
    return outcome


def expect_verdicts(kernel, expected, line="", phrase="", **options):
    """`expected` has the verdicts for 2026.08, 2026.12 and no pin, as in `"run refuse warn"`."""
    found = [verdict(kernel, release, line, phrase, **options) for release in (*RELEASES, None)]
    assert found == expected.split()


under_every_pin = pytest.mark.parametrize("release", [*RELEASES, None])
