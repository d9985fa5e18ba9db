"""Sites: what is known at compile time about each thing that a kernel can report.

Generated code records only a site's number and a few values. The host turns them into text.
"""

import json
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any, ClassVar, NamedTuple

from pypto_mlir.errors import Position
from pypto_mlir.lowering.abi.records import Record, Word

SITES_ATTRIBUTE = "pypto.sites"
"""The attribute of a lowered module that lists its sites, which are numbered from 1."""

_KINDS: dict[str, type["Description"]] = {}


@dataclass(frozen=True)
class Description:
    """What a site reports. Each kind of site is a subclass, whose fields JSON can hold."""

    KIND: ClassVar[str]

    def __init_subclass__(cls, *, kind: str) -> None:
        assert kind not in _KINDS, kind
        cls.KIND, _KINDS[kind] = kind, cls

    def encode(self) -> tuple[str, str]:
        """The kind and the fields, as the lowered module and the cache store them."""
        return self.KIND, json.dumps(astuple(self))

    @staticmethod
    def decode(kind: str, fields: str) -> "Description":
        return _KINDS[kind](*json.loads(fields))


@dataclass(frozen=True)
class Message(Description, kind="message"):
    """The text of a fault, a warning or a wait: a format with the fields `{0}` and `{1}`."""

    format: str


DEADLOCK = Message("deadlock: every core that has not finished is waiting")
"""The fault after which the `wait` report of each suspended core says what it waits for."""


class Site(NamedTuple):
    """Something that a kernel can report, and the place in the user's source that does."""

    description: Any
    """A `Description`. Which kind follows from the record that holds the site's number."""
    position: Position | None


Sites = Mapping[int, Site]
"""The sites of a compiled kernel, by number. No site has the number 0."""


class Report(Record):
    """One occurrence of a site whose description is a `Message`."""

    site = Word()
    core = Word()
    """The block index of the core that made the report."""
    first = Word()
    second = Word()
