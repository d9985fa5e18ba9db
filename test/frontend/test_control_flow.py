"""Loops, branches, helpers and captured names, mostly against CPython running the same text."""

import copy
import itertools
import os
import random
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest

import pypto_mlir.language as pl
from pypto_mlir import CompileError, KernelError, KernelWarning
from support import kernels
from support.kernels import line_of, load
from support.vector_programs import VectorProgram

MAX = 2**63 - 1
SLOTS = 8
PYTHON = SimpleNamespace(
    range=range,
    min=min,
    max=max,
    constexpr=lambda value: value,
    struct=lambda name, **fields: SimpleNamespace(**copy.deepcopy(fields)),
    struct_array=lambda n, name, /, **fields: [PYTHON.struct(name, **fields) for _ in range(n)],
)
PARAMETERS = f"out: pl.Tensor[[{SLOTS}], pl.DT_INT64], a: pl.DT_INT64, b: pl.DT_INT64"


def text(body, helpers, header):
    body = textwrap.indent(textwrap.dedent(body).strip(), "    ")
    return f"{textwrap.dedent(helpers)}\n{header}:\n{body}\n"


def compiled(body, helpers="", **names):
    kernel = load(text(body, helpers, f"@pl.jit\ndef kernel({PARAMETERS})"), **names).kernel

    def run(a=0, b=0):
        out = np.zeros(SLOTS, np.int64)
        kernel(out, a, b)
        return out.tolist()

    return run


def assert_as_python(body, helpers="", inputs=None):
    source = text(body, helpers, "def kernel(out, a, b)")
    run, reference = compiled(body, helpers), load(source, pl=PYTHON).kernel
    for a, b in inputs or itertools.product((-2, 0, 1, 2, 5, 33), (0, 1, 3, 7)):
        expected = [0] * SLOTS
        reference(expected, a, b)
        assert run(a, b) == expected, f"a={a}, b={b}\n{source}"


HELPERS = """
def find(limit, wanted=6, *, step=1):
    for i in pl.range(0, limit, step):
        for j in pl.range(i):
            if i * j == wanted:
                return i, j
    return -1, -1
def twice(x: int):
    x *= 2
    return x
def record(out, slot, value):
    if value < 0:
        return
    out[slot] += value
    return
def bump(out):
    out[7] += 1
    return out[7]
def first_square_above(n):
    i = 0
    while True:
        i += 1
        if i * i > n:
            return i
"""

PROGRAMS = {
    "range forms": """
        for i in pl.range(a): out[0] += i + 1
        for i in pl.range(a, b): out[1] = out[1] * 3 + i
        for i in pl.range(a - 9, b, b + 1): out[2] = out[2] * 2 % 999 + i
        for i in pl.range(-7, 8, 3): out[3] = out[3] * 2 + i
        for i in pl.range(5, 5): out[4] = 1
        for i in pl.range(a):
            for j in pl.range(i, b):
                for k in pl.range(j, 9, i + 1): out[5] += i * j + k""",
    "variable after the loop": """
        i = j = k = -9
        for i in pl.range(0, a, 2): pass
        for j in pl.range(a):
            if j == b: break
        for k in pl.range(a):
            k = k * 10
            a = 0
            out[3] += 1
        for m in pl.range(3):
            for m in pl.range(b): out[4] += m
        out[0], out[1], out[2], out[5] = i, j, k, m""",
    "elif": """
        if a < 0: x = 1
        elif a == b: x = 2
        elif a and not b: x = 3
        elif 1 < a <= b or a in (33, 34): x = 4
        else: x = 5 if b not in pl.range(1, a + 9, 2) else 6
        out[0] = x""",
    "exits at depth": """
        for i in pl.range(6):
            for j in pl.range(6):
                if j > i:
                    if j == b: break
                    else:
                        if j % 2: continue
                    if i + j == a: return
                out[0] += i * 7 + j
            if i == b: continue
            out[1] += 1
        out[2] = 1""",
    "while": """
        while out[0] < a: out[0] += 2
        n = a
        while n > 1:
            out[1] += 1
            if n % 2 == 0:
                n //= 2
                continue
            n = 3 * n + 1
            if n % 11 == b: break
        while False: out[2] = 1
        while True:
            n += 1
            if n > b: break
        out[3] = n""",
    "swaps": """
        x, y, pair = 0, 1, (a, (b, 2))
        for i in pl.range(a):
            x, y = y, x + y
            pair = (pair[1][0], (pair[0] + i, pair[1][1] + 1))
        out[0], out[1], out[2], out[3] = x, y, pair[0], pair[1][1]""",
    "read above its assignment": """
        for i in pl.range(a):
            if i > 1:
                if older > b: break
                out[0] += older
            if i > 0: older = old
            old = i * i
        for i in pl.range(a):
            if i: total = total + i
            else: total = b
            out[1] = total
        for i in pl.range(a):
            if i > 0 and last > 3: b = b - 2
            out[2] = last = b + i""",
    "helpers": """
        out[0], out[1] = find(a)
        out[2], out[3] = find(wanted=b, limit=a, step=2)
        out[4] = twice(a) + a + first_square_above(a)
        for i in pl.range(3): record(out, 5, a - i)
        out[6] = (a > 0 and bump(out) > 0) + (b > 0 or bump(out) > 1) + (bump(out) if a else 0)""",
    "run-time index": "out[0] = [3, 1, a, 1, 5, 9, 2, 6][b] + ((1, 2), (a, 4))[b % 2][a % 2]",
    "length of a tuple": "out[0] = len((a, b, a))",
    "40 returns": "\n".join(f"if a == {n}: return\nout[0] += b + {n}" for n in range(40)),
    "40 breaks and continues": "for i in pl.range(50):\n"
    + "\n".join(
        f"  if i + b == {n} + a * {n % 2}: {'break' if n % 8 == 7 else 'continue'}\n  out[0] += {n}"
        for n in range(40)
    ),
    "70 elifs": "if a < 0: x = 0\n"
    + "\n".join(f"elif a == {n}: x = b + {n * n}" for n in range(70))
    + "\nout[0] = x",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_as_python(name):
    assert_as_python(PROGRAMS[name], HELPERS)


class Generator:
    """Programs that end, stay small in value, and read only variables that have been assigned."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.helpers = []
        self.counters = itertools.count()

    def value(self, names, depth=2):
        rng = self.rng
        if not depth or rng.random() < 0.3:
            return rng.choice([*names, *names, str(rng.randint(-3, 9))])
        x, y = self.value(names, depth - 1), self.value(names, depth - 1)
        forms = [f"({x} {rng.choice('+-*^&')} {y})", f"({x} // 3)", f"pl.min({x}, {y})"]
        forms.append(f"({x} if {self.condition(names, 0)} else {y})")
        forms += [f"{helper}(out, {x}, {y}, r[{y} % 3], r)" for helper in self.helpers[-1:]]
        forms.append(self.field(names))
        return rng.choice(forms)

    def field(self, names):
        index = self.value(names, 0)
        return self.rng.choice(["s.n", f"s.xs[{index} % 2]", f"r[{index} % 3].n"])

    def condition(self, names, depth=1):
        rng = self.rng
        if depth and rng.random() < 0.3:
            joint = rng.choice(["and", "or", "and not"])
            return f"({self.condition(names, 0)} {joint} {self.condition(names, 0)})"
        x, y = self.value(names, depth), self.value(names, 0)
        return rng.choice([f"{x} < {y}", f"{x} != {y}", f"{x} % 3 == 0"])

    def block(self, names, depth, in_loop, in_helper):
        rng, lines, names = self.rng, [], list(names)

        def nested(more=(), loop=in_loop):
            return ["  " + line for line in self.block([*names, *more], depth - 1, loop, in_helper)]

        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(
                ["set", "set", "out", "field", *["if", "if", "for", "while"] * (depth > 0)]
            )
            if kind == "set":
                lines.append(f"{(name := rng.choice('abxyz'))} = {self.value(names)} % 101")
                names.append(name)
            elif kind == "field":
                lines.append(f"{self.field(names)} = {self.value(names)} % 101")
            elif kind == "out":
                lines.append(f"out[0] = (out[0] * 31 + {self.value(names)}) % 1000003")
            elif kind == "if":
                lines += [f"if {self.condition(names)}:", *nested()]
                for head in rng.choice([[], [], ["else"], [f"elif {self.condition(names)}"]]):
                    lines += [f"{head}:", *nested()]
            elif kind == "for":
                name, stop = rng.choice("ijx"), f"{self.value(names, 1)} % 5"
                bounds = rng.choice(["3", stop, f"-2, {stop}, 2"])
                lines += [f"for {name} in pl.range({bounds}):", *nested([name], True)]
            else:
                name = f"n{next(self.counters)}"
                lines += [f"{name} = 0", f"while {name} < 3 and {self.condition(names, 0)}:"]
                lines += [f"  {name} += 1", *nested([name], True)]
        if depth < 3 and rng.random() < 0.35:
            leave = f"return {self.value(names, 1)} % 101" if in_helper else "return"
            lines.append(rng.choice([leave, *["break", "continue"] * (2 * in_loop)]))
        return lines

    def program(self):
        lines = ["def h(out, a, b, s, r):", "  x = 1"]
        lines += ["  " + line for line in self.block("abx", 2, False, True)] + [
            "  return a % 7 + x"
        ]
        self.helpers.append("h")
        records = [
            "s = pl.struct('S', n=1, xs=[2, 3])",
            "r = pl.struct_array(3, 'S', n=4, xs=[5, 6])",
        ]
        body = ["x, y = 0, 1", *records, *self.block("abxy", 3, False, False)]
        body.append("out[5], out[6] = s.n + 101 * s.xs[1], r[0].n + 101 * r[2].xs[0]")
        return "\n".join([*body, "out[1], out[2], out[3], out[4] = a, b, x, y"]), "\n".join(lines)


@pytest.mark.parametrize("seed", range(int(os.environ.get("PYPTO_TEST_PROGRAMS", 40))))
def test_generated_program(seed):
    assert_as_python(*Generator(seed).program())


def test_range_at_the_ends_of_int64():
    body = "for i in pl.range(a, b, 2): out[0], out[1] = out[0] + 1, i"
    assert_as_python(body, inputs=[(MAX - 4, MAX), (-MAX - 1, -MAX + 3), (MAX, -MAX - 1)])
    with pytest.raises(KernelError, match=r"pl\.range"):
        compiled(body)(MAX - 3, MAX)


@pytest.mark.parametrize("step", [0, -1])
def test_run_time_step_must_be_positive(step):
    with pytest.raises(KernelError, match="step") as caught:
        compiled("for i in pl.range(0, 4, a): out[0] += 1")(step)
    assert line_of(caught.value).startswith("for i")


BAD_RANGES = ["", "1, 2, 3, 4", "stop=3", "2.0", "True", "a / 2", "a > 0", "out", "0, 4, 0"]


@pytest.mark.parametrize("bounds", [*BAD_RANGES, "4, 0, -1", "2**63"])
@pytest.mark.parametrize("use", ["for i in pl.range({}): pass", "out[0] = a in pl.range({})"])
def test_refused_range(bounds, use):
    with pytest.raises(CompileError, match=r"pl\.range"):
        compiled(use.format(bounds))()


def test_constant_last_increment():
    with pytest.raises(CompileError, match="last increment"):
        compiled(f"for i in pl.range(0, {MAX}, 2**62): pass")()


def vector(body, **names):
    """Runs `body`, and gives the lanes of the register `r`."""
    source = "one = vf.full(1, dtype=pl.DT_INT32)\nr = vf.full(0, dtype=pl.DT_INT32)\n"
    source += textwrap.dedent(body).strip() + "\nvf.store_align(out, r, everything)"
    program = VectorProgram(source, {"out": pl.DT_INT32}, **names)
    return lambda n=0: program(n=n).out.tolist()


def trips(bounds):
    return vector(f"for i in pl.range({bounds}): r = vf.add(r, one, everything)")


@pytest.mark.parametrize(
    ("bounds", "good", "count", "bad"),
    [
        ("n", 65535, 65535, [65536, -1, 2**32]),
        ("n, 9", 65535, 0, [65536, -1]),
        ("0, 9, n", 65535, 1, [65536, 0]),
        ("0, n, 10", 65530, 6553, [65531]),
    ],
)
def test_vector_range_at_run_time(bounds, good, count, bad):
    run = trips(bounds)
    for n in bad:
        with pytest.raises(KernelError, match=r"pl\.range"):
            run(n)
    assert run(good) == [count] * 64


@pytest.mark.parametrize("bounds", ["65536", "-1, 4", "0, 4, 65536", "0, 65535, 10", "n, -1"])
def test_refused_vector_range(bounds):
    with pytest.raises(CompileError, match="65535"):
        trips(bounds)()


def test_empty_vector_loop_has_no_last_increment():
    assert trips("65535, 65535, 10")() == [0] * 64


def test_exits_in_a_vector_function():
    run = vector("""
        for i in pl.range(9):
            if i == n: break
            if i % 2: continue
            j = 0
            while j < i:
                j += 1
                r = vf.add(r, one, everything)""")
    assert [run(n)[0] for n in (0, 3, 5, 99)] == [0, 2, 6, 20]


def test_promotion_where_paths_meet():
    run = compiled("""
        x = pl.const(100, pl.DT_INT8)
        y = z = 1
        w = pl.const(200, pl.DT_UINT8) if b else pl.const(-3, pl.DT_INT16)
        for i in pl.range(a):
            x = x + 100
            z = y
            y = y / 2
        out[0], out[1], out[2], out[3] = x, y * 64, z * 64, w""")
    assert run(0, 0)[:4] == [100, 64, 64, -3]
    assert run(3, 1)[:4] == [400, 8, 16, 200]


def test_unassigned_names_read_as_zero():
    run = compiled("""
        if a: x = 7
        for i in pl.range(b): y = i + 5
        out[0], out[1], out[2] = x, y, i
        for k in pl.range(3):
            if k == a: kept = 10 + k
            out[3 + k] = kept""")
    assert run(0, 0)[:6] == [0, 0, 0, 10, 10, 10]
    assert run(1, 3)[:6] == [7, 7, 2, 0, 11, 11]


@pytest.mark.parametrize(("first", "second"), [("vector", "cube"), ("cube", "vector")])
def test_return_in_a_section_ends_only_that_core(first, second):
    run = compiled(f"""
        x = 1
        with pl.section_{first}():
            x = out[0] = 2
            return
        for i in pl.range(2):
            with pl.section_{second}(): out[1] = x
        with pl.section_{first}(): out[2] = 3""")
    assert run()[:3] == [2, 1, 0]


def test_return_in_the_only_section_starts_no_other_core():
    run = compiled("with pl.section_vector():\n  out[0] += 1\n  return\nout[1] = 1")
    assert run()[:2] == [1, 0]


def test_tiles_chosen_at_run_time():
    run = compiled("""
        kind = pl.TileType([1, 8], pl.DT_INT64)
        p, q = pl.make_tile(kind, addr=0), pl.make_tile(kind, addr=64)
        p[0, 0], q[0, 0] = 1, 2
        out[0], out[1] = (p if a else q)[0, 0], (p, q)[b][0, 0]
        for i in pl.range(a):
            p, q = q, p
            named = pl.make_tuple(tile=p, trip=i)
        out[2] = p[0, 0]
        if a: out[3] = named.tile[0, 0] * 10 + named.trip
        p = 5
        out[4] = p""")
    assert run(0, 0)[:5] == [2, 1, 1, 0, 5]
    assert run(3, 1)[:5] == [1, 2, 2, 22, 5]
    with pytest.raises(KernelError, match="index 2"):
        run(0, 2)


def test_constants_survive_and_dead_arms_are_not_compiled():
    run = compiled(
        """
        columns = 8
        if MODE == pl.DT_FP16: no_such_name(1)
        elif pl.constexpr(MODE in (pl.DT_INT64, pl.DT_INT32)): columns = double(columns)
        else: raise ValueError
        for i in pl.range(a):
            if False and missing: pass
            tile = pl.make_tile(pl.TileType([1, columns], MODE), addr=double(32))
            out[0] = tile.shape[1] if True or missing else missing""",
        "def double(n):\n    if n < 0:\n        return missing\n    return 2 * n",
        MODE=pl.DT_INT64,
    )
    assert run(1)[0] == 16


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_factories(future):
    make = load(f"""
        {future}
        def make(dtype, pattern, amount):
            lanes = 2048 // dtype.bits()
            only_in_annotation = [1, lanes]
            @pl.vector_function
            def fill(tile, mask):
                vf.store_align(tile, vf.full(amount, dtype=dtype), mask)
            @pl.vector_function
            def outer(tile):
                fill(tile, vf.create_mask(pattern=pattern, dtype=dtype))
            def inner_factory():
                @pl.jit
                def kernel(x: pl.Tensor[only_in_annotation, dtype]):
                    tile = pl.make_tile(pl.TileType([1, lanes], dtype), addr=0)
                    with pl.section_vector():
                        pl.load(tile, x, [0, 0])
                        outer(tile)
                        pl.store(x, tile, [0, 0])
                return kernel
            return inner_factory()
        """).make
    narrow = make(pl.DT_INT16, pl.MaskPattern.VL4, 3)
    wide = make(pl.DT_FP32, pl.MaskPattern.ALL, 0.5)
    x, y = np.zeros((1, 128), np.int16), np.zeros((1, 64), np.float32)
    narrow(x)
    wide(y)
    assert x[0].tolist() == [3] * 4 + [0] * 124
    assert y[0].tolist() == [0.5] * 64


def test_kernels_made_in_a_loop_keep_their_own_constants():
    kernels = load("""
        def make():
            for n in (1, 2):
                @pl.jit
                def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
                    out[0] = out[0] * 10 + n
                yield kernel
        """).make()
    out = np.zeros(1, np.int64)
    for kernel in list(kernels):
        kernel(out)
    assert out[0] == 12


@pytest.mark.parametrize("head", ["if True", "if n", "for i in pl.range(n)"])
def test_a_second_name_shares_the_register(head):
    run = vector(f"b = r\n{head}:\n    b = vf.add(b, one, everything)")
    with pytest.warns(KernelWarning, match="'r' was overwritten through 'b'"):
        assert run(1) == [1] * 64


def test_a_read_at_the_top_of_a_loop_sees_the_other_name():
    run = vector("""
        for i in pl.range(n): b = one
        a = vf.full(0, dtype=pl.DT_INT32)
        b = a
        for i in pl.range(n):
            r = vf.add(r, a, everything)
            b = vf.add(b, one, everything)""")
    with pytest.warns(KernelWarning, match="'a' was overwritten through 'b'"):
        assert run(4) == [6] * 64


def test_assignment_to_an_older_name_in_a_loop_copies():
    run = vector("""
        ahead = vf.full(0, dtype=pl.DT_INT32)
        for i in pl.range(n):
            r = ahead
            ahead = vf.add(ahead, one, everything)""")
    assert [run(n)[0] for n in (0, 1, 4)] == [0, 0, 3]


def test_nested_vector_functions_share_registers():
    helpers = load("""
        @pl.vector_function
        def step(total, by, mask):
            total = vf.add(total, by, mask)
        @pl.vector_function
        def steps(total, by, mask, count):
            for i in pl.range(count):
                step(total, by, mask=mask)
        """)
    run = vector("for i in pl.range(n): steps(r, one, everything, i)", steps=helpers.steps)
    assert [run(n)[0] for n in (0, 2, 5)] == [0, 1, 10]


def test_masks_of_two_granularities_meet_at_a_loop_head():
    run = vector("""
        m = vf.create_mask(pattern=pl.MaskPattern.VL8, dtype=pl.DT_UINT8)
        for i in pl.range(n):
            r = vf.add(r, vf.add(one, vf.xor(one, one, m), m), everything)
            m = vf.create_mask(pattern=pl.MaskPattern.VL4, dtype=pl.DT_INT32)""")
    assert run(3) == [3, 3, 2, 2] + [0] * 60


def run_snippet(body, prelude=""):
    out = np.zeros(2, np.int64)
    kernels.kernel("out: T[[2], I64], n: I64", body, prelude)(out, 3)
    return out.tolist()


@pytest.mark.parametrize("test", ["WIDE", "pl.constexpr(mode % 2 == 1)"])
def test_dead_branch_in_a_loop_keeps_a_constant(test):
    body = f"""
        rows, mode, count = 8, 2, 0
        for i in pl.range(n):
            if {test}:
                rows = 16
            else:
                count += 1
            t = tile([rows, 8], F32)
        out[0], out[1] = tile([rows, 8], F32).shape[0], count
    """
    assert run_snippet(body, "WIDE = False") == [8, 3]


def test_ordinary_helper_gives_a_constant():
    prelude = """
        def power_of_two(size):
            power = 1
            while power < size:
                power *= 2
            return power

        def total(sizes):
            assert sizes, "no buffers"
            end = 0
            for size in sizes:
                end += power_of_two(size)
            return end
    """
    body = """
        out[0] = tile([1, power_of_two(20)], F32, addr=total([20, 60])).shape[1]
        out[1] = power_of_two(n)
    """
    assert run_snippet(body, prelude) == [32, 4]


def test_common_code_uses_the_values_of_one_kind_of_core():
    body = """
        with pl.section_vector():
            ring = pl.make_tile_group(type=pl.TileType([1, 8], I64), addrs=0, depth=2)
        with pl.section_cube():
            state = pl.struct("State", total=0)
        for i in pl.range(n):
            slot = ring.next()
            pl.set_validshape(slot, [1, i + 1])
            state.total += i + 1
        with pl.section_vector():
            out[0] = ring[1].valid_shape[1]
        with pl.section_cube():
            out[1] = state.total
    """
    assert run_snippet(body) == [2, 6]
    with pytest.raises(CompileError, match="totl"):
        run_snippet(body.replace("state.total +=", "state.totl +="))


def test_a_comprehension_over_constants_may_hold_run_time_values():
    assert_as_python("""
        k = b
        terms = [a * k + j for k in range(4) if k != 2 for j in (0, 10)]
        out[0], out[1], out[2] = terms[b % 6], len(terms), k
    """)
