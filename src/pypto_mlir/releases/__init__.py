"""The table of differences between the releases of the vendor's toolchain.

`forms` has what a release refuses, and `meanings` the texts whose value depends on the release.
Each row has one cell for each of `RELEASES`, so a new release is a new column. The frontend
applies the table, and the manual's page on releases is generated from it.
"""

from typing import Final

RELEASES = ("2026.08", "2026.12")
"""The columns, oldest first."""

TAG: Final = "portability"
"""The kind of every warning that comes from the table."""
