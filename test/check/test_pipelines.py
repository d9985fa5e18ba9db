"""What a pipeline's schedule does to the state that its stages share, and its other shapes."""

from functools import cache

import numpy as np
import pytest

import pypto_mlir
from support.checked_cases import findings_of, lines_of
from support.kernels import block, kernel, suite, switch

PRELUDE = """
ROW, SPLIT = [1, 64], pl.AccToVecMode.DualModeSplitM
def group(address, ids, shape=ROW, space=Space.Vec):
    kind = pl.TileType(shape=shape, dtype=F32, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)
def shared(address, ids):
    kind = pl.TileType(shape=[8, 16], dtype=F32, target_memory=pl.MemorySpace.Vec)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids, fwd_ids=[0], bwd_ids=[1])
def own(t):
    return [2 * t + pl.get_subblock_idx(), 0]
"""
PARAMETERS = "x: T[[N, 64], F32], y: T[[N, 64], F32], n: I64, case: I64"
TASKS = 6


def pipelined(body, stages, preload=2):
    """`stages` has the body of each by its header."""
    prelude = block(PRELUDE, *(suite(f"@pl.pipeline.stage\ndef {k}", v) for k, v in stages.items()))
    decorator = f"pl.jit(sanitizer=True, pipeline=pl.pipeline.PipelineConfig({preload}))"
    return kernel(PARAMETERS, body, prelude, decorator)


def cube(*lines):
    return suite("with pl.section_cube()", *lines)


def vector(*lines):
    return suite("with pl.section_vector()", *lines)


def loop(*pieces):
    return suite("for t in pl.range(n)", *pieces)


def launch(main, case=0, n=TASKS):
    """The findings, and the first column of each task's row on vector core 0."""
    x = np.repeat(np.arange(1, 65, dtype=np.float32)[:, None], 64, axis=1)
    y = np.zeros_like(x)
    return findings_of(main[1], x, y, n, case), y[: 2 * TASKS : 2, 0].tolist()


def summary(findings):
    return [(finding.kind, *lines_of(finding)) for finding in findings]


# One core's state, between stages whose delays are 0 and 2

ODD = [1.0, 3.0, 5.0, 7.0, 9.0, 11.0]
FILL, EMIT = "pl.load(s.ring[t % 3], x, own(t))", "pl.store(y, s.ring[t % 3], own(t))"
ONE_CORE = {
    # The statement before the stages, the first, the last, and the statement after them.
    "a slot for each live task": ("", FILL, EMIT, ""),
    "a slot from outside": ("", "pl.load(slot, x, own(t))", "pl.store(y, slot, own(t))", ""),
    "a struct's fields": (
        "job.row = 2 * t",
        FILL,
        "pl.store(y, s.ring[t % 3], [job.row + pl.get_subblock_idx(), 0])",
        "job.row = -1",
    ),
    "a stage's own count": (
        "",
        FILL,
        "pl.store(y, s.ring[t % 3], own(count.tasks))\ncount.tasks += 1",
        "",
    ),
    "an array with enough slots": (
        "rows[t % 3] = t",
        FILL,
        "pl.store(y, s.ring[t % 3], own(rows[t % 3]))",
        "",
    ),
    "a scratch ring with one cursor": (
        "",
        "a = s.ring.next()\npl.expands(a, 0.0)\npl.abs(a, a)",
        "b = s.ring.next()\npl.load(b, x, own(t))\npl.store(y, b, own(t))",
        "",
    ),
    "a scratch tile that is filled in part": (
        "",
        "if t != 3:\n    pl.expands(s.ring[0], 0.0)\npl.expands(s.ring[0][:, 0:8], 0.0)\n"
        "pl.abs(s.ring[1], s.ring[0])",
        "pl.load(s.ring[0], x, own(t))\npl.store(y, s.ring[0], own(t))",
        "",
    ),
    "a valid shape that each stage sets": (
        "",
        f"pl.set_validshape(s.ring, [1, 64])\n{FILL}",
        f"pl.set_validshape(s.ring, [1, 8 + t])\n{EMIT}",
        "",
    ),
    "atomic adds": (
        "",
        f"{FILL}\npl.store(y, s.ring[t % 3], own(20), atomic=pl.AtomicType.AtomicAdd)",
        f"{EMIT}\npl.store(y, s.ring[t % 3], own(20), atomic=pl.AtomicType.AtomicAdd)",
        "",
    ),
}
HAZARDS = {
    # With the line of the read, the other line, and words of the fix.
    "two slots": (
        ("", "pl.load(s.ring[t % 2], x, own(t))", "pl.store(y, s.ring[t % 2], own(t))", ""),
        ("pl.store(y, s.ring[t % 2]", "pl.load(s.ring[t % 2]", "at least 3 slots"),
    ),
    "an index that repeats": (
        ("", "pl.load(s.ring[t // 2], x, own(t))", "pl.store(y, s.ring[t // 2], own(t))", ""),
        ("pl.store(y, s.ring[t // 2]", "pl.load(s.ring[t // 2]", "task % 3"),
    ),
    "a tensor": (
        ("", "y[40 + pl.get_subblock_idx(), 0] = t", "a = y[40 + pl.get_subblock_idx(), 0]", ""),
        ("a = y[40", "y[40", "at least 3 slots"),
    ),
    "an array": (
        ("rows[t % 2] = t", "", "row = rows[t % 2]\npl.expands(s.ring[0], row)", ""),
        ("row = rows", "rows[t % 2] = t", "at least 3 slots"),
    ),
    "a statement that is not delayed": (
        ("", "", FILL, EMIT),
        ("pl.store(y", "pl.load(s.ring", "preload=0"),
    ),
    "a result that goes back to the first stage": (
        ("", "pl.abs(s.ring[1], s.ring[0])", "pl.expands(s.ring[0], 1.0)", ""),
        ("pl.abs", "pl.expands(s.ring[0], 1.0)", "in a later one"),
    ),
    "the current slot": (
        ("", "pl.load(s.ring.next(), x, own(t))", "pl.store(y, s.ring.current(), own(t))", ""),
        ("pl.store(y, s.ring.current", "pl.load(s.ring.next", "group[task % 3]"),
    ),
    "a cursor that suits only the schedule": (
        (
            "",
            "pl.load(s.ring.next(), x, own(t))",
            "if 0 < t and t < 4:\n    pl.store(y, s.ring.previous(), own(t))",
            "",
        ),
        ("pl.store(y, s.ring.previous", "pl.load(s.ring.next", "by an index"),
    ),
    "a valid shape from an earlier stage": (
        ("", f"pl.set_validshape(s.ring, [1, 64 - 8 * t])\n{FILL}", EMIT, ""),
        ("pl.store(y", "pl.set_validshape(s.ring, [1, 64 - 8", "pl.set_validshape in each"),
    ),
    "the last write of an output": (
        (
            "",
            "y[40 + 2 * t + pl.get_subblock_idx(), 0] = 1",
            "y[42 + 2 * t + pl.get_subblock_idx(), 0] = 2",
            "",
        ),
        ("y[42", "y[40", "let one stage write"),
    ),
}
CASES = ONE_CORE | {name: pieces for name, (pieces, _) in HAZARDS.items()}


@cache
def one_core():
    before, first, last, after = (
        switch(piece or "pass" for piece in pieces) for pieces in zip(*CASES.values(), strict=True)
    )
    arguments = "t, case, x, y, s, slot, job, rows"
    body = block(
        """
        s, slots = pl.make_tuple(ring=group(0, [0, 1, 2])), group(0x1000, [3, 4, 5])
        job, count = pl.struct("Job", row=0), pl.struct("Count", tasks=0)
        rows = pl.array(3, dtype=I64)
        """,
        vector("pl.expands(group(0, [0], [3, 64])[0], 0.0)\npl.system.bar_all()"),
        loop(
            "slot = slots.next()",
            vector(before, f"first({arguments})"),
            cube("middle()"),
            vector(f"last({arguments}, count)", after),
        ),
    )
    stages = {f"first({arguments})": first, "middle()": "pass", f"last({arguments}, count)": last}
    return pipelined(body, stages)


@pytest.mark.parametrize("name", ONE_CORE)
def test_look_alikes_on_one_core(name):
    assert launch(one_core(), list(CASES).index(name)) == ([], ODD)


@pytest.mark.parametrize("name", HAZARDS)
def test_hazards_on_one_core(name):
    line, other_line, advice = HAZARDS[name][1]
    (finding, *symptoms), _ = launch(one_core(), list(CASES).index(name))
    # Two loads into one slot also race, now that no reader comes between them.
    assert all(line.startswith("pl.load") for other in symptoms for line in lines_of(other))
    assert (finding.kind, finding.severity) == ("pipeline", "error")
    assert lines_of(finding)[0].startswith(line)
    assert lines_of(finding)[1].startswith(other_line)
    assert advice in finding.fix


@pytest.mark.parametrize("tasks", [0, 1, 2])
def test_a_loop_that_ends_before_its_slots_run_out(tasks):
    found = launch(one_core(), list(CASES).index("two slots"), tasks)
    assert found == ([], ODD[:tasks] + [0.0] * (TASKS - tasks))


def test_stored_ir_has_the_same_findings():
    text = pypto_mlir.translate(one_core())
    module = pypto_mlir.parse(pypto_mlir.to_text(text, locations=True), "stored.mlir")
    stored = pypto_mlir.compile(module, pipeline=pypto_mlir.Pipeline.host(checks=("races",)))
    for case in map(list(CASES).index, HAZARDS):
        found, expected = (launch(main, case)[0] for main in (stored, one_core()))
        assert [(f.message, f.position.line) for f in found] == [
            (f.message, f.position.line) for f in expected
        ]


# Between cores

PRODUCT = cube(
    """
    square = [16, 16]
    staged, acc = group(0, [20], square, Space.Mat)[0], group(0, [21], square, Space.Acc)[0]
    left, right = group(0, [22], square, Space.Left)[0], group(0, [23], square, Space.Right)[0]
    pl.expands(staged, 1.0)
    pl.move(left, staged)
    pl.move(right, staged)
    pl.matmul(acc, left, right)
    """
)
SEND = "slot = g.next()\npl.move(slot, acc, acc_to_vec_mode=SPLIT)"
STORE = "pl.store(y, slot, [8 * pl.get_subblock_idx(), 16 * (t % 4)])\npl.system.bar_mte3()"
RECEIVE = f"slot = g.next()\n{STORE}"
OVERLAPPING = {
    "group(0, [0, 1, 2], [8, 16])": set(),
    "[pl.make_tile(pl.TileType(shape=[8, 16], dtype=F32), addr=512 * k) for k in range(3)]": {
        "core-race"
    },
}
"""Only a group on the bytes of a shared one has a part in its events."""


def test_the_events_go_by_task_whatever_slot_a_stage_takes():
    stages = {
        "send(g, acc, case)": f"if case == 1:\n    skipped = g.next()\n{SEND}",
        "receive(g, y, t, case)": f"if case:\n    skipped = g.next()\n{RECEIVE}",
    }
    calls = loop(cube("send(g, acc, case)"), vector("receive(g, y, t, case)"))
    main = pipelined(block("g = shared(0, [0, 1])", PRODUCT, calls), stages)
    assert launch(main)[0] == []
    assert {finding.kind for finding in launch(main, 1)[0]} == {"core-race", "pipeline"}


@pytest.mark.parametrize("alias", OVERLAPPING, ids=["a group", "tiles"])
def test_a_stage_waits_on_the_pipe_of_an_overlapping_group_too(alias):
    stages = {
        "send(g, acc)": SEND,
        "receive(g, alias, spare, y, t)": f"""
            slot = g.next()
            pl.abs(spare, slot)
            slot = alias[t % 3]
            {STORE.splitlines()[0]}
            pl.system.bar_mte3()
        """,
    }
    body = block(
        f"g, alias, spare = shared(0, [0, 1, 2]), {alias}, group(4096, [3], [8, 16])[0]",
        PRODUCT,
        loop(cube("send(g, acc)"), vector("receive(g, alias, spare, y, t)")),
    )
    findings, _ = launch(pipelined(body, stages))
    assert {finding.kind for finding in findings} == OVERLAPPING[alias]


@pytest.mark.parametrize("alias", OVERLAPPING, ids=["a group", "tiles"])
def test_another_stage_may_work_in_a_slot_that_has_been_emptied(alias):
    stages = {
        "send(g, acc)": SEND,
        "receive(g)": "slot = g.next()\npl.abs(slot, slot)",
        "idle()": "pass",
        "work(alias, t)": "pl.expands(alias[t % 3], 0.0)",
    }
    calls = cube("send(g, acc)"), vector("receive(g)"), cube("idle()"), vector("work(alias, t)")
    body = block(f"g, alias = shared(0, [0, 1, 2]), {alias}", PRODUCT, loop(*calls))
    findings, _ = launch(pipelined(body, stages, preload=1))
    assert {finding.kind for finding in findings} == OVERLAPPING[alias]


def test_each_loop_has_its_own_tasks_and_preload():
    """Both loops lack events, but only the second delays a stage."""
    stages = {
        "put(y, t, at)": "y[at, 0] = t",
        "get(y, t, at)": "y[at + 1 + 2 * t + pl.get_subblock_idx(), 0] = y[at, 0]",
    }
    loops = (loop(cube(f"put(y, t, {at})"), vector(f"get(y, t, {at})")) for at in (0, 32))
    findings, _ = launch(pipelined(block(*loops), stages, preload=[0, 1]))
    found = {(finding.kind, finding.byte_range.start // 256) for finding in findings}
    assert found == {("core-race", 0), ("core-race", 32), ("pipeline", 32)}
    assert findings[0].kind == "pipeline"
    assert (findings[0].iteration, findings[0].count) == ((0,), 2 * (TASKS - 1))


def test_a_view_with_ids_is_a_shared_group():
    stages = {
        "put(view, t, case)": "view[40 + t % (2 - case), 0] = t + 1",
        "get(view, y, t, case)": "y[own(t)[0], 0] = view[40 + t % (2 - case), 0]",
    }
    body = block(
        "view = pl.make_tensor(y, [64, 64], depth=2, fwd_ids=[0, 1], bwd_ids=[2, 3])",
        loop(cube("put(view, t, case)"), vector("get(view, y, t, case)")),
    )
    main = pipelined(body, stages)
    assert launch(main) == ([], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
    assert {finding.kind for finding in launch(main, 1)[0]} == {"core-race", "pipeline"}


def test_events_of_the_kernels_own_may_hold_a_stage_back():
    """With one place in SSBUF, the cube core waits in beat t for the vector cores' turn in it."""
    set_, wait = (
        f"pl.system.{k}_cross_core(pipe=pl.PipeType.S, event_id={{}})" for k in ("set", "wait")
    )
    stages = {
        "put(t, case)": block(
            "message = pl.struct('Message', value=t + 1)",
            suite("if t > 0 and case == 0", wait.format(1)),
            "pl.ssbuf_store(message, 0)",
            set_.format(0),
        ),
        "get(y, t)": block(
            "message = pl.struct('Message', value=0)",
            wait.format(0),
            "pl.ssbuf_load(message, 0)",
            set_.format(1),
            "y[2 * t + pl.get_subblock_idx(), 0] = message.value",
        ),
    }
    main = pipelined(loop(cube("put(t, case)"), vector("get(y, t)")), stages)
    assert launch(main) == ([], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0])
    assert "core-race" in {finding.kind for finding in launch(main, 1)[0]}


def test_tasks_run_on_through_outer_loops_and_skip_what_continue_leaves():
    stages = {
        "first(ring, x, t)": "pl.load(ring[t % 3], x, own(t))",
        "middle()": "pass",
        "last(ring, y, t)": "pl.store(y, ring[t % 3], own(t))",
    }
    inner = block(
        "if j == 1:\n    continue\nif t == n:\n    break",
        vector("first(ring, x, t)"),
        cube("middle()"),
        vector("last(ring, y, t)"),
        "t += 1",
    )
    outer = suite(
        "while True", suite("for j in pl.range(i)", inner), "i += 1\nif i > 6:\n    break"
    )
    main = pipelined(block("ring, i, t = group(0, [0, 1, 2]), 0, 0", outer), stages)
    assert launch(main) == ([], ODD)


def test_the_barrier_after_a_lone_stage_orders_no_pipes():
    lines = "pl.load(row, x, [t, 0])", "pl.system.bar_all()", "pl.store(y, row, [t, 0])"
    stages = {"copy(row, x, y, t)": block(*lines)}
    body = block(
        "row = pl.make_tile(pl.TileType(shape=ROW, dtype=F32), addr=0)",
        loop(vector("copy(row, x, y, t)")),
    )
    findings, _ = launch(pipelined(body, stages))
    assert summary(findings) == [("race", "pl.load(row, x, [t, 0])", "pl.store(y, row, [t, 0])")]


FIELDS = {
    # The bodies of the stages with the delays 1 and 3.
    "counts of their own": ("job.a[1] += 1", "job.b += 1\nseen = job.b"),
    "a count that is passed on": ("job.a[1] += 1", "seen = job.a[1]"),
    "a value that is seldom passed on": (
        "if t % 2 == 0:\n    job.a[1] = t + 1",
        "seen = job.a[1] + t % 2",
    ),
    "a field that all change in turn": ("job.c += 3", "job.c -= 2\nseen = job.c"),
}


@cache
def changing_fields(declaration, choice):
    early, late = map(switch, zip(*FIELDS.values(), strict=True))
    stages = {
        "zero()": "pass",
        "one(job, t, case)": early,
        "two()": "pass",
        "three(job, t, case, y)": block("seen = 0", late, "y[own(t)[0], 0] = seen"),
    }
    calls = cube("zero()"), vector("one(job, t, case)"), cube("two()")
    body = block(
        f"jobs = {declaration}'Job', row=0, a=[0, 0], b=0, c=0)",
        loop(f"job = {choice}\njob.row = t\njob.c = t", *calls, vector("three(job, t, case, y)")),
    )
    return pipelined(body, stages)


@pytest.mark.parametrize("name", FIELDS)
@pytest.mark.parametrize(
    "job", [("pl.struct(", "jobs"), ("pl.struct_array(2, ", "jobs[n % 2]")], ids=["struct", "array"]
)
def test_fields_that_a_delayed_stage_writes_have_their_serial_values(name, job):
    assert launch(changing_fields(*job), list(FIELDS).index(name)) == ([], [1, 2, 3, 4, 5, 6])


def test_a_stage_that_is_called_before_the_loop_leaves_it_its_schedule():
    stages = {
        "clear(s)": "pl.expands(s.ring[0], 0.0)",
        "first(s, x, t)": "pl.load(s.ring[t % 2], x, own(t))",
        "middle()": "pass",
        "last(s, y, t)": "pl.store(y, s.ring[t % 2], own(t))",
    }
    calls = loop(vector("first(s, x, t)"), cube("middle()"), vector("last(s, y, t)"))
    body = block("s = pl.make_tuple(ring=group(0, [0, 1]))", vector("clear(s)"), calls)
    finding = launch(pipelined(body, stages))[0][0]
    assert (finding.kind, finding.severity, finding.tile) == ("pipeline", "error", "ring")


@pytest.mark.parametrize(
    ("between", "second"),
    [("j = t", "pass"), ("", "job.done += 1")],
    ids=["a shape that the device refuses", "a field that goes back to an earlier stage"],
)
def test_with_no_known_schedule_the_serial_order_holds(between, second):
    stages = {
        "put(y, t)": "y[40, 0] = t + 1",
        "get(y, job)": f"y[job.row + pl.get_subblock_idx(), 0] = y[40, 0]\n{second}",
    }
    calls = loop(
        "job.row = 2 * pl.max(job.done, t)", cube("put(y, t)"), between, vector("get(y, job)")
    )
    main = pipelined(block("job = pl.struct('Job', row=0, done=0)", calls), stages)
    findings, values = launch(main)
    assert values == [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]
    # The frontend has warned of a shape that the device refuses.
    found = [(f.kind, f.severity, *lines_of(f)) for f in findings]
    assert found == [("pipeline", "warning", second)] * (not between)
