"""The rows on registers and their names, each with its harmless look-alikes."""

import pytest

from support.kernels import kernel, suite
from support.releases import expect_verdicts

START = """
    m = vf.create_mask()
    x = vf.load_align(t)
    k = vf.full(1, dtype=U32)
"""
INNER = """
@pl.vector_function
def put(t, value, m):
    vf.store_align(t, value, m)
@pl.vector_function
def scratch(t, m):
    x = vf.full(1, dtype=I32)
    vf.store_align(t, x, m)
"""
NEVER = "refuse refuse warn"
MERGING = "mode=pl.MergeMode.MERGING"


def program(body):
    function = suite("@pl.vector_function\ndef body(t, n)", START, body)
    call = "row = pl.TileType(shape=[1, 64], dtype=F32)\nbody(pl.make_tile(row, addr=0), n)"
    return kernel("n: pl.DT_INT64", call, INNER + function)


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("vf.store_align(t, vf.neg(x, m), m)", "vf.neg"),
        ("y = vf.neg(x, preg=vf.lt(x, 0, m))", "vf.lt"),
        ("put(t, vf.load_align(t), m)", "put"),
        ("y = vf.neg(vf.interleave(x, x)[0], m)", "vf.interleave"),
        ("for i in pl.range(n):\n    y = vf.load_align(t, vf.create_addr_reg(64))", "addr_reg"),
    ],
)
def test_nested_ops(body, line):
    expect_verdicts(program(body), NEVER, line, "assign its result to a name first")


@pytest.mark.parametrize(
    ("body", "line"),
    [
        ("x = vf.astype(x, m, dtype=F16)", "astype"),
        ("x = vf.lt(x, 0, m)", "vf.lt"),
        ("m = vf.neg(x, m)", "vf.neg"),
        ("x = k", "x = k"),
        ("a, _ = vf.interleave(x, x)\nb, _ = vf.interleave(k, k)", "(k, k)"),
        ("if n:\n    y = vf.full(1.0)\nelse:\n    y = vf.full(2)", "full(2)"),
        ("y = vf.full(1.0)\ny = 0\ny = vf.full(2)", "full(2)"),
    ],
)
def test_retyped_names(body, line):
    expect_verdicts(program(body), NEVER, line, "use a new name")


@pytest.mark.parametrize(
    "body",
    [
        "y = vf.neg(x, m)\nif n:\n    y = x\nput(t, y, m)",
        "if n:\n    y = vf.neg(x, m)\nelse:\n    y = x\nput(t, y, m)",
        "y = vf.neg(x, m)\nif n:\n    y = x\n    y = vf.neg(y, m)\nput(t, y, m)",
        "y = vf.neg(x, m)\nif n:\n    y = x\ny = vf.mul_add_dst(x, x, m)",
        "y = vf.neg(x, m)\nif n:\n    y = x\ny = vf.move(x, m)",
        "y = vf.neg(x, m)\nfor i in pl.range(n):\n    if i:\n        put(t, y, m)\n        y = x",
        "y = vf.neg(x, m)\nif n:\n    y, z = x, k\nput(t, y, m)",
        "y = vf.create_mask()\nif n:\n    y = m\nput(t, x, y)",
    ],
)
def test_an_alias_that_a_branch_chooses(body):
    line = next(line.strip() for line in body.splitlines() if "=" in line and "vf." not in line)
    expect_verdicts(program(body), "warn refuse warn", line, "vf.move(other)")


@pytest.mark.parametrize(
    ("body", "verdicts", "phrase"),
    [
        ("c, s = vf.addc(k, k, m, m)", NEVER, "vf.create_mask"),
        ("_, s = vf.subc(k, k, m, m)", NEVER, "vf.create_mask"),
        ("y = vf.astype(x, m, F16)", NEVER, "`vf.astype`; write `dtype=`"),
        ("y = vf.muls_cast(x, 2.0, m, F16)", NEVER, "`vf.muls_cast`"),
        ("y = vf.bit_cast(x, F32)", NEVER, "`vf.bit_cast`"),
        ("y = vf.pack(k, pl.DT_UINT16)", NEVER, "`vf.pack`"),
        ("y = vf.unpack(k, pl.PackPart.UPPER, pl.DT_UINT64)", NEVER, "`vf.unpack`"),
        (f"x = vf.full(1.0, m, {MERGING})", "run refuse warn", "`vf.full`; merge with"),
        (f"x = vf.full(x, m, {MERGING})", "run refuse warn", "`vf.full`"),
        (f"x = vf.add(x, x, m, {MERGING})", "run refuse warn", "`vf.add`"),
        (f"x = vf.max(x, x, m, {MERGING})", "run refuse warn", "`vf.max`"),
        (f"x = vf.min(x, x, m, {MERGING})", "run refuse warn", "`vf.min`"),
        ("vf.scatter(t, vf.bit_cast(k, dtype=I32), k, m)", "refuse warn warn", "UINT32"),
        ("y = vf.load_align(t, is_reg=False)", "refuse run run", "is_reg"),
        ("y = vf.move_merg(x, x, m)", "refuse run run", "vf.select"),
        ("y = vf.move_acc(x, x, m)", "refuse run run", "vf.move_acc"),
    ],
)
def test_call_forms(body, verdicts, phrase):
    expect_verdicts(program(body), verdicts, body, phrase)


LOOK_ALIKES = {
    "the five nestable ops": """
        a = vf.neg(vf.bit_cast(k, dtype=F32), vf.create_mask())
        put(t, a, vf.update_mask(n))
        b = vf.select(x, a, vf.get_mask_spr())
        c = vf.select(x, a, vf.mask_gen_with_reg_tensor(k))
    """,
    "results in a tuple": "a, b = vf.neg(x, m), vf.abs(x, m)",
    "masks of two granularities": "m = vf.create_mask(dtype=U8)\nm = vf.lt(x, 0, m)",
    "a mask that is loaded": "m = vf.load_align(t)",
    "a scalar, then a register": "y = n + 1\ny = vf.full(1.0)",
    "the names of another function": "scratch(t, m)",
    "a dead arm": "if False:\n    x = vf.full(1)",
    "a swap in a loop": """
        y = vf.neg(x, m)
        for i in pl.range(n):
            z = x
            x = y
            y = z
        put(t, y, m)
    """,
    "an alias under a constant condition": "if True:\n    y = x\nput(t, y, m)",
    "an alias that stays in its arm": """
        y = vf.neg(x, m)
        for i in pl.range(n):
            if i:
                y = x
                if n > 2:
                    y = vf.neg(y, m)
                put(t, y, m)
        y = vf.load_align(t)
        put(t, y, m)
    """,
    "a copy in a branch": "y = vf.neg(x, m)\nif n:\n    y = vf.move(x)\nput(t, y, m)",
    "a scalar in a branch": "j = 0\nif n:\n    j = n\ny = vf.full(j)",
    "a declared carry": """
        c = vf.create_mask(dtype=U32)
        for i in pl.range(n):
            c, s = vf.addc(k, k, c, m)
        both = vf.subc(k, k, c, m)
    """,
    "other dtypes by position": """
        a = vf.arange(0, I32)
        b = vf.update_mask(n, F32)
        c = vf.pack(m, F16)
        d = vf.pack(k, pl.PackPart.UPPER, dtype=pl.DT_UINT16)
    """,
    "ops that merge in every release": f"""
        x = vf.move(x, m, {MERGING})
        y = vf.select(x, x, m, {MERGING})
    """,
    "an unsigned scatter": "vf.scatter(t, k, k, m)",
    "the older squeeze store": """
        u = vf.unalign_reg_for_store()
        y = vf.squeeze(x, m)
        vf.store_unalign(t, y, u, post_update=True)
        vf.store_unalign_post(t, u)
    """,
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_look_alikes(name):
    expect_verdicts(program(LOOK_ALIKES[name]), "run run run")
