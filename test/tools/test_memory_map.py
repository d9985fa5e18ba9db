"""`pypto-translate --emit map`."""

import io
import re
import sys
from pathlib import Path

import pytest

from pypto_mlir.tools import translate

KERNEL = """\
import pypto_mlir.language as pl

def kind(rows, space=pl.MemorySpace.Vec):
    return pl.TileType(shape=[rows, 256], dtype=pl.DT_FP32, target_memory=space)

def only_slot(address, ids):
    return pl.make_tile_group(type=kind(32), addrs=address, mutex_ids=[ids]).current()

@pl.jit
def k(x: pl.Tensor[[4], pl.DT_FP32]):
    ring = pl.make_tile_group(type=kind(32), addrs=0, mutex_ids=[0, 1])
    alias = only_slot(0x8000, [1, 7])
    bare = pl.make_tile(kind(64), addr=0x20000)
    inner = pl.make_tile(kind(16), addr=0x2C000)
    staged = pl.make_tile(kind(128, pl.MemorySpace.Mat), addr=0x60000)
    with pl.section_cube():
        pl.system.bar_all()
    with pl.section_vector():
        pl.system.bar_all()
"""

MAP = """\
kernel k k.py:10

Vec: 128 KiB of 256 KiB in use
│A████████B▒▒▒▒▒▒▒▒▒·················C████████████D▒▒▒▒▒·················│
0x0                                                                0x40000
  A ring[0]  0x00000-0x08000  32 KiB  32x256xf32  mutex 0    k.py:11
  A ring[1]  0x08000-0x10000  32 KiB  32x256xf32  mutex 1    k.py:11
  B alias    0x08000-0x10000  32 KiB  32x256xf32  mutex 1,7  k.py:12
  C bare     0x20000-0x30000  64 KiB  64x256xf32  no mutex   k.py:13
  D inner    0x2c000-0x30000  16 KiB  16x256xf32  no mutex   k.py:14
  ▒ ring[1] overlaps alias at 0x08000-0x10000, both under mutex 1
  ▒ bare overlaps inner at 0x2c000-0x30000, with no mutex in common

Mat: 128 KiB of 512 KiB in use
│·····················································A██████████████████│
0x0                                                                0x80000
  A staged  0x60000-0x80000  128 KiB  128x256xf32  no mutex  k.py:15
"""


@pytest.fixture
def draw(tmp_path, monkeypatch):
    def draw(source, *flags, name="k.py", width=74, encoding="utf-8", tty=False):
        Path(name).write_text(source, "utf-8")
        stdout = io.TextIOWrapper(io.BytesIO(), encoding)
        stdout.isatty = lambda: tty
        with monkeypatch.context() as patch:
            patch.setenv("COLUMNS", str(width))
            patch.setattr(sys, "stdout", stdout)
            assert translate.main([name, *(flags or ["--emit", "map"])]) == 0
        return stdout.buffer.getvalue().decode(encoding)

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("NO_COLOR", raising=False)
    monkeypatch.setenv("TERM", "xterm")
    return draw


def test_the_map_shows_slots_ids_and_overlaps_once_for_both_cores(draw):
    assert draw(KERNEL) == draw(KERNEL, "--memory-map") == MAP


@pytest.mark.parametrize("width", [24, 40, 61, 120])
def test_it_fits_the_terminal_and_loses_nothing(draw, width):
    text = draw(KERNEL, width=width)
    assert max(map(len, text.splitlines())) == width
    assert all(fact in text for fact in ("ring[1]", "0x2c000-0x30000", "mutex 1,7", "14\n"))


def test_colour_is_only_for_a_terminal(draw, monkeypatch):
    coloured = draw(KERNEL, tty=True)
    assert coloured != MAP == re.sub("\x1b\\[\\d+m", "", coloured)
    draw(KERNEL, "--memory-map", "-o", "map.txt", tty=True)
    assert "\x1b" not in Path("map.txt").read_text("utf-8")
    monkeypatch.setenv("NO_COLOR", "1")
    assert draw(KERNEL, tty=True) == MAP


@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_it_needs_no_box_characters(draw, encoding):
    assert draw(KERNEL, encoding=encoding) == MAP.translate(str.maketrans("│█▒·", "|=#."))
    assert "\\u6838.py:10" in draw(KERNEL, name="核.py", encoding=encoding)


def test_a_small_tile_is_visible(draw):
    source = "pl.kernel @k() { %tiny = pl.make_tile addr(4096) : !pl.tile<1x8xf32, vec> }"
    text = draw(source, name="k.mlir")
    assert re.search("│·+A·+│", text)
    assert "A tiny  0x01000-0x01020  32 B  1x8xf32  no mutex  k.mlir:1" in text


def test_a_deep_ring_is_cut_short(draw):
    ring = f"addrs({[0] * 1000}) : !pl.tile_group<1000, !pl.tile<1x8xf32, vec>>"
    text = draw(f"pl.kernel @k() {{ %ring = pl.make_tile_group {ring} }}", name="k.mlir")
    assert "and 984 more slots of ring" in text
    assert len(text.splitlines()) < 60


def test_a_kernel_may_have_no_tiles(draw):
    assert draw("pl.kernel @k() { }", name="k.mlir") == "kernel k k.mlir:1\n  no tiles\n"
