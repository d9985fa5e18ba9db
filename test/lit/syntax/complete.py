# RUN: %python %s
"""Every op and type of `vf`, `pl` and `simt` stands in a round-trip test."""

import re
from pathlib import Path

from xdsl.ir import TypeAttribute

from pypto_mlir.dialects import pl, simt, vf

text = "".join(path.read_text() for path in Path(__file__).parent.glob("*.mlir"))
tested = set(re.findall(r"\b(?:vf|pl|simt)\.\w+", text))
for dialect in (vf.VF, pl.PL, simt.SIMT):
    types = [cls for cls in dialect.attributes if issubclass(cls, TypeAttribute)]
    missing = {cls.name for cls in (*dialect.operations, *types)} - tested
    assert not missing, f"add {sorted(missing)} to a file in this folder"
