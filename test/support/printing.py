"""The text that prints are expected to give, and the ways of running that must all give it."""

import pytest

from pypto_mlir.runtime.launch import first_tier


def table(kind, facts, shape, *rows):
    cells = ([f"{v:8.4f}" if isinstance(v, float) else f"{v:8}" for v in row] for row in rows)
    lines = "".join(" ".join(row) + "\n" for row in cells)
    return f"=== [TPRINT {kind}] {facts} ===\nShape: {shape}\n{lines}"


def tile_table(dtype, *rows):
    facts = f"Data Type: {dtype}, Layout: ND, TileType: Vec"
    return table("Tile", facts, [len(rows), len(rows[0])], *rows)


@pytest.fixture(params=["optimised", "threads", "first tier", "checked", "repeats"])
def launches(request, monkeypatch):
    """Chooses a way of running, and gives the launches that it takes to get there."""
    monkeypatch.setenv("PYPTO_NUM_THREADS", "3" if request.param == "threads" else "1")
    if request.param == "first tier":
        monkeypatch.setattr(first_tier, "FIRST_TIER_LAUNCHES", 8)
    elif request.param == "checked":
        monkeypatch.setenv("PYPTO_CHECK", "1")
    elif request.param == "repeats":
        monkeypatch.delenv("PYPTO_CHECK")
    return range(200 if request.param == "repeats" else 2)
