"""The two kinds of row in the table of releases, and their messages."""

from dataclasses import dataclass
from enum import Enum
from typing import Generic, TypeVar

from pypto_mlir.releases import RELEASES

MeaningT = TypeVar("MeaningT", bound=Enum)


class Support(Enum):
    """Whether a release builds a form."""

    YES = "yes"
    NO = "no"
    UNKNOWN = "?"


@dataclass(frozen=True, eq=False)
class Form:
    """A way of writing something, which not every release is known to build."""

    support: tuple[Support, ...]
    subject: str
    """The form, as a noun phrase."""
    portable: str
    """What to write instead, in the imperative."""
    is_doubtful: bool = False
    """Whether it draws a warning although the newest release is not known to refuse it."""

    def __post_init__(self) -> None:
        assert len(self.support) == len(RELEASES), self.subject

    def support_in(self, release: str | None) -> Support:
        return self.support[RELEASES.index(release)] if release else Support.UNKNOWN

    @property
    def warns(self) -> bool:
        """Whether it draws a warning where no pin settles the matter."""
        return self.is_doubtful or self.support[-1] is Support.NO

    def refusal(self, release: str, subject: str) -> str:
        return f"release {release} refuses {subject}; {self.portable}"

    def warning(self, subject: str) -> str:
        refusing = [release for release in RELEASES if self.support_in(release) is Support.NO]
        if not refusing:
            return f"{subject} may not build on the device; {self.portable}"
        who = "release {} refuses" if len(refusing) == 1 else "releases {} refuse"
        return f"{who.format(' and '.join(refusing))} {subject}; {self.portable}"


@dataclass(frozen=True, eq=False)
class Difference(Generic[MeaningT]):
    """A text that every release builds, but whose value depends on the release.

    Each meaning is an enum member whose value says in words what the text then does.
    """

    subject: str
    meanings: tuple[MeaningT, ...]
    unpinned: MeaningT
    matters_when: str
    """The condition under which an unpinned kernel draws a warning."""
    portable: str

    def __post_init__(self) -> None:
        assert len(self.meanings) == len(RELEASES), self.subject

    def meaning_in(self, release: str | None) -> MeaningT:
        return self.meanings[RELEASES.index(release)] if release else self.unpinned

    @property
    def contrast(self) -> str:
        """A clause that gives each release's meaning."""
        cells = zip(self.meanings, RELEASES, strict=True)
        return f"{self.subject} {', but '.join(f'{m.value} in {release}' for m, release in cells)}"
