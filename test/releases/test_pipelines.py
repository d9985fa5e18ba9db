"""The rows on pipelined kernels, each with its harmless look-alikes."""

import numpy as np
import pytest

from pypto_mlir import CompileError
from support.kernels import block, kernel, suite
from support.releases import expect_verdicts, pinned, portability_warnings, under_every_pin

PRELUDE = """
def row(space):
    return pl.TileType(shape=[16, 16], dtype=F32, target_memory=space)
def ring(addr, depth):
    spelt = pl.TileType(shape=[16, 16], dtype=F32, target_memory=pl.MemorySpace.Vec)
    return pl.make_tile_group(type=spelt, addrs=addr, depth=depth, fwd_ids=[0])
def fill(group):
    slot = group.next()
    pl.move(slot, pl.make_tile(row(Space.Acc), addr=0))
def drain(group, out):
    slot = group[0]
    pl.store(out, slot, [0, 0])
def early():
    return
@pl.pipeline.stage
def c0(group): fill(group)
@pl.pipeline.stage
def c1(group): fill(group)
@pl.pipeline.stage
def v0(group, out): drain(group, out)
@pl.pipeline.stage
def v1(group, out): drain(group, out)
@pl.pipeline.stage
def idle(unused):
    if pl.get_block_idx():
        return
@pl.pipeline.stage
def by_field(groups, out):
    drain(groups.first, out)
    pl.set_validshape(groups.second, [16, 16])
@pl.pipeline.stage
def given(slot, out): pl.store(out, slot[0:8, :], [0, 0])
@pl.pipeline.stage
def peek(view): view[0, 0] += 1.0
@pl.pipeline.stage
def poke(view): view[0, 0] = 1.0
def vector_half(group, out):
    with pl.section_vector():
        v0(group, out)
"""
GROUPS = """
    g, h = ring(0x0000, 2), ring(0x4000, 2)
    own = pl.make_tile_group(type=row(Space.Vec), addrs=0x8000, depth=1)
"""
NEVER, NOT_NEWEST = "refuse refuse warn", "warn refuse warn"
DECLARATION = "pl.make_tile_group(type=spelt"


def cube(*lines):
    return suite("with pl.section_cube()", *lines)


def vector(*lines):
    return suite("with pl.section_vector()", *lines)


def loop(*pieces, header="for i in pl.range(n)"):
    return suite(header, *pieces)


def pipelined(*pieces, config="preload=2", prelude=""):
    decorator = f"pl.jit(pipeline=pl.pipeline.PipelineConfig({config}))"
    parameters = "out: pl.Tensor[[16, 16], F32], n: pl.DT_INT64"
    return kernel(parameters, block(GROUPS, *pieces), PRELUDE + prelude, decorator)


FIRST, SECOND = cube("c0(g)"), vector("v0(g, out)")
THIRD, FOURTH = cube("c1(h)"), vector("v1(h, out)")

REFUSED = {
    "no loop": (FIRST + SECOND, NEVER, "c0(g)", "pl.range(1)"),
    "no stage": (loop(vector("drain(own, out)")), NEVER, "def main", "no stage call"),
    "a while loop": (loop(FIRST, SECOND, header="while n"), NEVER, "c0(g)", "no stage call"),
    "no section": (loop(FIRST, "v0(g, out)"), NEVER, "v0(g, out)", "outside a section"),
    "one core twice": (loop(FIRST, cube("c1(own)"), SECOND), NEVER, "c1(own)", "'c0' and 'c1'"),
    "one section": (loop(cube("c0(own)", "c1(own)")), NEVER, "c1(own)", "on the cube core"),
    "one user": (loop(FIRST, vector("v0(own, out)")), NEVER, DECLARATION, "but by 'c0';"),
    "three users": (loop(FIRST, SECOND, cube("c1(g)")), NEVER, DECLARATION, "'v0' and 'c1'"),
    "users on one core": (
        loop(FIRST, vector("idle(g)"), cube("c1(g)")),
        NEVER,
        DECLARATION,
        "'c0' and 'c1'",
    ),
    "distant users": (
        loop(FIRST, vector("idle(g)"), cube("c1(own)"), SECOND),
        NOT_NEWEST,
        DECLARATION,
        "not neighbours",
    ),
    "a stage twice": (loop(FIRST, SECOND, cube("c0(h)")), NOT_NEWEST, "c0(h)", "'c0' called twice"),
    "a statement": (loop(FIRST, "j = i", SECOND), NOT_NEWEST, "j = i", "between two stages"),
    "one in a section": (loop(cube("c0(g)", "j = i"), SECOND), NOT_NEWEST, "j = i", "between"),
    "a helper": (loop(FIRST, vector("drain(own, out)", "v0(g, out)")), NOT_NEWEST, "drain(own", ""),
    "a branch": (loop(FIRST, "if i:\n    j = 1", SECOND), NOT_NEWEST, "if i:", "between"),
    "a live arm": (loop(FIRST, "if True:\n    j = 1", SECOND), NOT_NEWEST, "j = 1", "between"),
    "return": (loop("if i > 3: return", FIRST, SECOND), NOT_NEWEST, "i > 3", "`break`"),
    "return further out": (
        loop(loop(FIRST, SECOND), "if j: return", header="for j in pl.range(n)"),
        NOT_NEWEST,
        "if j",
        "`break`",
    ),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refused_shapes(name):
    body, *expected = REFUSED[name]
    expect_verdicts(pipelined(body), *expected)


LOOK_ALIKES = {
    "four stages": loop(FIRST, SECOND, THIRD, FOURTH),
    "three stages": loop(FIRST, SECOND, cube("c1(own)")),
    "one stage": loop(vector("v0(own, out)")),
    "a loop in a section": vector(loop("v0(own, out)")),
    "nested loops": loop("k = j", loop(FIRST, SECOND), "k = 0", header="for j in pl.range(n)"),
    "statements at both ends": loop(
        "if i > 3: break\nearly()", cube("j = i", "c0(g)"), vector("v0(g, out)", "k = i"), "j = 0"
    ),
    "return elsewhere": block("if n > 9: return", loop(FIRST, SECOND), "return"),
    "named tuples": block(
        "both = pl.make_tuple(first=g, second=h)",
        loop(FIRST, vector("by_field(both, out)"), cube("idle(both)")),
    ),
    "a slot from outside": block("slot = g.next()", loop(FIRST, vector("given(slot, out)"))),
    "a section in a helper": loop(FIRST, "vector_half(g, out)"),
    "skipped stages": loop(
        FIRST,
        suite("if False", "j = 1", FOURTH, THIRD),
        cube("if False: c1(h)"),
        vector('"""A remark."""', suite("if True", "v0(g, out)") + suite("else", "v1(g, out)")),
    ),
    "the same stages and group in two loops": loop(FIRST, SECOND) + loop(FIRST, SECOND),
    "a group that other statements use too": block(
        vector("pl.store(out, g.current(), [0, 0])"), loop(FIRST, SECOND)
    ),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes(name):
    expect_verdicts(pipelined(LOOK_ALIKES[name]), "run run run")


@pytest.mark.parametrize(
    ("config", "producer", "needed"),
    [
        ("preload=3", 0, 2),
        ("preload=3", 1, 3),
        ("preload=[4]", 1, 4),
        ("preload=1", 1, 1),
        ("preload=0", 0, 1),
        ("sync_only=True", 0, 1),
    ],
)
def test_the_slots_that_a_handover_needs(config, producer, needed):
    stages = loop(FIRST, SECOND) if producer == 0 else loop(cube("idle(0)"), SECOND, FIRST)
    expect_verdicts(pipelined(f"g = ring(0, {needed})", stages, config=config), "run run run")
    if needed > 1:
        short = pipelined(f"g = ring(0, {needed - 1})", stages, config=config)
        expect_verdicts(short, NOT_NEWEST, DECLARATION, f"need {needed} slots")


def test_each_loop_has_its_own_preload():
    loops = "g = ring(0, 1)", loop(FIRST, SECOND), loop(THIRD, FOURTH)
    expect_verdicts(pipelined(*loops, config="preload=[0, 2]"), "run run run")
    expect_verdicts(pipelined(*loops, config="preload=[2, 0]"), NOT_NEWEST, "", "'c0' and 'v0'")


@pytest.mark.parametrize(
    ("line", "verdicts"),
    [
        ("pl.store(out, group.next(), [0, 0])", NEVER),
        ("pl.store(out, group[1], [0, 0])", NEVER),
        ("part = group.current()[0:8, :]", NEVER),
        ("part = group[0][0:8, :]", NEVER),
        ("a, b = group.previous(), 0", NEVER),
        ("slot = (group, group)[0].previous()", "run run run"),
        ("slot = group.next(); pl.store(out, own.next(), [0, 0])", "run run run"),
    ],
)
def test_how_a_stage_takes_a_slot(line, verdicts):
    stage = suite("@pl.pipeline.stage\ndef take(group, own, out)", line)
    main = pipelined(loop(FIRST, vector("take(g, own, out)")), prelude=stage)
    expect_verdicts(main, verdicts, line, "slot = group.next()")


@pytest.mark.parametrize("memory", ["", ", target_memory=space"])
def test_a_shared_group_spells_its_memory(memory):
    line = f"type_ = pl.TileType(shape=[16, 16], dtype=F32{memory})"
    group = "g = pl.make_tile_group(type=type_, addrs=0, depth=2, bwd_ids=[2, 3])"
    main = pipelined("space = Space.Vec", line, group, loop(FIRST, SECOND))
    expect_verdicts(main, NEVER, line, "target_memory")


VIEW = "view = pl.make_tensor(out, [16, 16], {})"


def test_a_tensor_ring_has_enough_slots():
    line = VIEW.format("depth=1, fwd_ids=[0], bwd_ids=[1]")
    main = pipelined(line, loop(cube("poke(view)"), vector("peek(view)")))
    expect_verdicts(main, NEVER, line, "in a tile group")
    out = np.zeros((16, 16), np.float32)
    main(out, 2)
    assert out[0, 0] == 3


def test_a_tensor_ring_is_a_shared_group():
    main = pipelined(VIEW.format("fwd_ids=[0, 1]"), loop(cube("poke(view)")))
    with pinned(None), portability_warnings() as found:
        main(np.zeros((16, 16), np.float32), 1)
    assert ["but by 'poke'" in str(warning) for warning in found] == [False, True]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ("depth=0", "must be positive"),
        ("depth=n", "needs a constant integer"),
        ("depth=2, fwd_ids=[0, 1, 2]", "3 ids for 2 slots"),
        ("bwd_ids=[16]", r"in \[0, 15\]"),
    ],
)
def test_refused_tensor_rings(keywords, message):
    with pytest.raises(CompileError, match=message):
        pipelined(VIEW.format(keywords)).definition.translate()


@under_every_pin
def test_without_a_pipeline_no_row_applies(release):
    body = block(GROUPS, cube("c0(g)", "c0(g)"), "v0(g, out)")
    main = kernel("out: pl.Tensor[[16, 16], F32]", body, PRELUDE)
    notices = main.definition.translate(release=release).warnings
    assert not [notice for notice in notices if "[portability]" in notice.message]
