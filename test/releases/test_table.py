"""The table itself: its names exist, and its rows are applied."""

import ast
import builtins
import inspect
import re
from functools import reduce

import pytest

import pypto_mlir.language as pl
from pypto_mlir.releases import forms, meanings
from pypto_mlir.releases.rows import Form, Support
from support.kernels import kernel
from support.paths import ROOT
from support.releases import expect_verdicts

NEWEST_ONLY, OLDER_ONLY, NEVER = "refuse run run", "run refuse warn", "refuse refuse warn"


@pytest.mark.parametrize("key", forms.NAMES)
def test_a_name_exists(key):
    name, keyword = re.fullmatch(r"([\w.]+)(?:\((\w+)=\))?", key).groups()
    first, *rest = name.split(".")
    value = reduce(getattr, rest, {"pl": pl, "vf": pl.vf, **vars(builtins)}[first])
    if keyword and keyword not in inspect.signature(value).parameters:
        assert keyword in inspect.getclosurevars(value).nonlocals["binder"].aliases


def test_every_row_that_can_refuse_or_warn_is_applied():
    folders = (ROOT / name for name in ("frontend", "lowering", "runtime"))
    trees = (ast.parse(path.read_text("utf-8")) for top in folders for path in top.rglob("*.py"))
    used = {getattr(n, "attr", getattr(n, "id", "")) for tree in trees for n in ast.walk(tree)}
    tables = vars(forms) | vars(meanings)
    applied = [row for name, row in tables.items() if name in used]
    rows = [row for topic in forms.TOPICS.values() for row in topic]
    of_names = {row.portable for row in forms.NAMES.values()}
    due: list[Form] = [row for row in rows if row.warns or Support.NO in row.support]
    unapplied = [row for row in (*due, *meanings.DIFFERENCES) if not any(row is a for a in applied)]
    assert [row.subject for row in unapplied if row.portable not in of_names] == []


PRELUDE = """
    from pypto_mlir.language import Tile

    ROW = pl.TileType(shape=[1, 64], dtype=F32, target_memory=Space.Vec)
    OUT, HARD, DTYPES = pl.Output, pl.SyncAllMode.HARD, {"x": F32}

    def by_default(type_=ROW): pass
    def quoted(t: "pl.Tile[[1, 64], F32]"): pass  # here
    def imported(t: Tile): pass  # here
    def described(t: "a tile, or None"): pass
"""
SYNC = "pl.system.sync_all(  # here\n    core_type=pl.SyncCoreType.AIV_ONLY,\n    mode={})"


@pytest.mark.parametrize(
    ("body", "expected", "phrase"),
    [
        (SYNC.format("pl.SyncAllMode.HARD"), OLDER_ONLY, "sync_all(mode=)"),
        (SYNC.format("HARD"), OLDER_ONLY, "sync_all(mode=)"),
        (
            "pl.system.sync_all(workspaces=None, core_type=pl.SyncCoreType.AIV_ONLY)  # here",
            OLDER_ONLY,
            "sync_all(workspaces=)",
        ),
        *(
            (f"pl.system.{call}(pipe=pl.PipeType.V, mutex_id=0, {key}=2)  # here", OLDER_ONLY, key)
            for call in ("mutex_lock", "mutex_unlock")
            for key in ("mode", "max_mutex_id", "mutex_ids")
        ),
        ("mode = pl.SyncAllMode.HARD  # here", OLDER_ONLY, "pl.SyncAllMode"),
        ("hint = pl.TLoadL2Hint.NotAllocKeep  # here", NEWEST_ONLY, "pl.TLoadL2Hint"),
        ("dist = pl.StoreDist.PACK_B32  # here", NEWEST_ONLY, "pl.StoreDist.PACK_B32"),
        ("layout = pl.NCHW  # here", NEWEST_ONLY, "pl.NCHW"),
        ("layout = pl.TensorLayout.NCHW  # here", NEWEST_ONLY, "pl.NCHW"),
        ("layout = pl.Layout.NZ  # here", NEWEST_ONLY, "pl.TensorLayout"),
        ("by_default()  # here", NEVER, "outside the kernel"),
        ("quoted(1)", OLDER_ONLY, "pl.Tile"),
        ("imported(1)", OLDER_ONLY, "pl.Tile"),
        ("by_default(1)\ndescribed(pl.TensorLayout.NZ)\nd = pl.StoreDist.PACK", "run run run", ""),
    ],
)
def test_a_name_is_found_however_it_is_reached(body, expected, phrase):
    expect_verdicts(kernel("x: pl.Ptr[F32]", body, PRELUDE), expected, "# here", phrase)


@pytest.mark.parametrize(
    ("annotation", "expected", "phrase"),
    [("pl.Tensor[[8], F32, OUT]", NEWEST_ONLY, "pl.Output"), ("DTYPES['x']", NEVER, "spell out")],
)
def test_annotations(annotation, expected, phrase):
    expect_verdicts(kernel(f"x: {annotation}", "pass", PRELUDE), expected, "def main", phrase)


def test_a_keyword_of_jit_is_refused_at_its_line():
    main = kernel("x: pl.Ptr[F32]", "pass", decorator="pl.jit(\n    sanitizer=True)")
    expect_verdicts(main, NEWEST_ONLY, "sanitizer=True", "pl.jit(sanitizer=)")
