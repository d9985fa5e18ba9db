"""Random kernels for the profiler, whose text `timed_language` also runs as Python.

Most are steered: a loop picks each step by hashing the argument `seed`, so that one compilation
gives any number of programs. They race and compute garbage, which changes no time.
"""

import random
from typing import NamedTuple

from support.kernels import block, suite, switch

PRELUDE = """
vf, Space, Pipe, Mode = pl.Vf, pl.MemorySpace, pl.PipeType, pl.CrossCoreSyncMode
F16, F32, I32, U32, I8 = pl.DT_FP16, pl.DT_FP32, pl.DT_INT32, pl.DT_UINT32, pl.DT_INT8
MATRIX, BLOCKS = [pl.DYNAMIC, pl.DYNAMIC], pl.DataCopyMode.DATA_BLOCK_COPY

def roll(seed, salt):
    mixed = (seed * 7919 + salt * 104729 + 12345) % 1000003
    return (mixed * mixed + salt) % 999983 * mixed % 1000003

def ring(shape, dtype, address, ids, space=Space.Vec, layout=None, compact=0):
    kind = pl.TileType(shape, dtype, target_memory=space, layout=layout, compact=compact)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)

def plain(shape, dtype, address, space=Space.Vec):
    return pl.make_tile(pl.TileType(shape, dtype, target_memory=space, compact=0), addr=address)
"""
PARAMETERS = (
    "x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32], h: pl.Tensor[MATRIX, F16], "
    "q: pl.Tensor[MATRIX, I8], seed: pl.DT_INT64, steps: pl.DT_INT64, spread: pl.DT_INT64, "
    "enabled: pl.DT_INT64"
)
"""The tensors have one shape. Cores get other sizes and places if `spread` is not 0."""
TENSOR_ROWS = 160
SET_AND_WAIT = "sync_src", "sync_dst"

DICE = """
    own = seed + spread * pl.get_block_idx()
    u, v, w = roll(own, 4 * step + 1), roll(own, 4 * step + 2), roll(own, 4 * step + 3)
    row = w % 4 * 31
"""


class Steps(NamedTuple):
    """Statements that may run in any order, by topic. Bit k of `enabled` lets topic k run."""

    declarations: str
    each_time: str
    topics: dict[str, list[str]]
    at_the_end: str = ""


def _flag(call, source, target, id_):
    return f"pl.system.{call}(set_pipe=Pipe.{source}, wait_pipe=Pipe.{target}, event_id={id_})"


def _flags(pairs, first_bit):
    """Steps that set a flag or wait for it in turn, and what waits for those left over."""
    steps, rest = [], []
    for bit, pair in enumerate(pairs, first_bit):
        is_set, send, wait = f"if flags >> {bit} & 1", *(_flag(c, *pair, 1) for c in SET_AND_WAIT)
        steps.append(block(suite(is_set, wait), suite("else", send), f"flags = flags ^ {1 << bit}"))
        steps.append(block(*(_flag(call, *pair, 0) for call in SET_AND_WAIT)))
        rest.append(suite(is_set, wait))
    return steps, block(*rest)


def _locked(pipe, id_, statement):
    lock = f"pl.system.mutex_{{}}(pipe=Pipe.{pipe}, mutex_id={id_})"
    return block(lock.format("lock"), statement, lock.format("unlock"))


def _event(call, pipe, id_, mode="INTRA_BLOCK"):
    return f"pl.system.{call}_cross_core(pipe=Pipe.{pipe}, event_id={id_}, sync_mode=Mode.{mode})"


def _across(mode, *pipes):
    return [
        block(_event("set", a, k, mode), _event("wait", b, k, mode))
        for k, (a, b) in enumerate(pipes)
    ]


_VECTOR_FLAGS = _flags([("MTE2", "V"), ("V", "MTE3"), ("MTE3", "MTE2"), ("V", "S"), ("S", "V")], 0)
VECTOR = Steps(
    """
    a, b = ring([16, 256], F32, 0, [0, 1]), ring([16, 256], F32, 0x8000, [2, 3])
    c, bare = ring([16, 256], F32, 0x10000, [4]), plain([16, 256], F32, 0x14000)
    halves, bits = ring([16, 256], F16, 0x18000, [5]), ring([16, 256], pl.DT_UINT8, 0x1A000, [6])
    narrow, line = ring([16, 256], pl.DT_FP8E4M3FN, 0x1B000, [7]), ring([1, 256], F32, 0x1C000, [8])
    places, turned = ring([1, 256], I32, 0x1D000, [8]), ring([256, 16], F32, 0x20000, [9])
    """,
    """
    rows, alignment = 1 + u % 16, (1, 32)[u // 16 % 2]
    columns = pl.min(x.shape[1], (256, 256, 64, 8, 1 + v % 256, 1 + v % 70)[v % 6])
    column = w // 4 % (x.shape[1] - columns + 1) // alignment * alignment
    pl.set_validshape(a, [rows, columns])
    pl.set_validshape(b, [rows, columns])
    pl.set_validshape(c, [rows, columns])
    pl.set_validshape(bare, [rows, columns])
    pl.set_validshape(halves, [rows, columns])
    pl.set_validshape(narrow, [rows, columns])
    """,
    {
        "loads": [
            "pl.load(a.next(), x, [row, column])",
            "pl.load(b.next(), y, [row, column])",
            "pl.load(bare, x, [row, column])",
            "pl.load(halves[0], h, [row, column])",
        ],
        "stores": [
            "pl.store(y, a.current(), [row, column])",
            "pl.store(y, c[0], [row, column])",
            "pl.store(h, halves[0], [row, column])",
            "pl.store(y, b[u % 2], [row, column], atomic=pl.AtomicType.AtomicAdd)",
        ],
        "tile ops": [
            "pl.add(c[0], a.current(), b.current())",
            "pl.mul(a.current(), a.current(), a.current())",
            "pl.maximum(b.next(), a.current(), 1.0)",
            "pl.expands(bare, 2.0)",
            "pl.exp(c[0], bare)",
            "pl.div(c[0], a[0], 3.0)",
            "pl.rsqrt(halves[0], halves[0])",
            "pl.cast(halves[0], c[0])",
            "pl.cast(narrow[0], c[0])\npl.cast(a[1], narrow[0])",
            "pl.move(b[0], a[0])",
            "pl.lt(bits[0], a[0], 0.0)\npl.select(c[0], bits[0], a[0], b[0], bare)",
            "pl.add_relu(c[0], a[1], b[1])",
            "pl.fused_mul_add(c[0], a[1], b[1])",
            "pl.expand_mul(c[0], a[0], line[0], dim=1)",
            "pl.sum(line[0], b[0], bare, dim=1)",
            "pl.argmax(places[0], b[1], bare, dim=1)",
            "pl.set_validshape(turned, [columns, rows])\npl.transpose(turned[0], a[0])",
            "scale(a.current(), c[0], rows)",
        ],
        "elements": [
            "pl.setval(c[0], 3, pl.getval(a.current(), 0))",
            "pl.setval(bare, 1, 1.0)",
            "pl.setval(y, u % 40, pl.getval(x, v % 40) + pl.getval(x, v % 40 + 3))",
            "pl.setval(bare, 0, pl.getval(y, u % 40))",
        ],
        "flags": _VECTOR_FLAGS[0],
        "mutexes": [
            _locked("MTE2", "20 + u % 2", "pl.load(bare, x, [row, column])"),
            _locked("V", "20 + u % 2", "pl.abs(bare, bare)\npl.neg(bare, bare)"),
            _locked("MTE3", "u % 4", "pl.store(y, bare, [row, column])"),
            _locked("S", 20, "pl.setval(bare, 0, 0.0)"),
        ],
        "barriers": [f"pl.system.bar_{pipe}()" for pipe in ("mte2", "mte3", "all")],
    },
    _VECTOR_FLAGS[1],
)
SCALE = """
@pl.vector_function
def scale(src, dst, count):
    on = vf.create_mask(dtype=F32)
    for k in pl.range(count):
        vf.store_align(dst, vf.muls(vf.load_align(src, 64 * k), 2.0, on), on, 64 * k)
"""

_CUBE_FLAGS = _flags([("MTE2", "MTE1"), ("MTE1", "M"), ("M", "FIX"), ("FIX", "M"), ("M", "S")], 8)
_PHASED = """
    pl.matmul(SUMS, lefts.current(), rights.current(), phase=pl.AccPhase.Partial)
    pl.matmul_acc(SUMS, SUMS, lefts.current(), rights.current(), phase=pl.AccPhase.Final)
    pl.store(y, SUMS, [row, start], phase=pl.STPhase.Final)
"""
CUBE = Steps(
    """
    staged = ring([64, 64], F16, 0, [0, 1], Space.Mat)
    weights = ring([64, 64], F16, 0x4000, [2], Space.Mat, pl.ZN)
    lefts = ring([64, 64], F16, 0, [3, 4], Space.Left)
    rights = ring([64, 64], F16, 0, [5, 6], Space.Right)
    packed = ring([64, 64], F16, 0x4000, [7], Space.Left, compact=1)
    sums = ring([64, 64], F32, 0, [8, 9], Space.Acc)
    whole_sums = ring([64, 64], I32, 0x8000, [10], Space.Acc)
    even, odd = plain([64, 64], F32, 0xC000, Space.Acc), plain([64, 64], F32, 0x10000, Space.Acc)
    wide = ring([64, 64], F32, 0x8000, [11], Space.Mat)
    wide_left = ring([64, 64], F32, 0x8000, [12], Space.Left)
    wide_right = ring([64, 64], F32, 0x8000, [12], Space.Right)
    octets = ring([64, 64], I8, 0xC000, [13], Space.Mat)
    octet_left = ring([64, 64], I8, 0xC000, [14], Space.Left)
    octet_right = ring([64, 64], I8, 0xC000, [15], Space.Right)
    bias_row = ring([1, 64], F32, 0xE000, [16], Space.Mat)
    bias = ring([1, 64], F32, 0, [17], Space.Bias)
    factor_row = ring([1, 64], pl.DT_INT64, 0xF000, [16], Space.Mat, pl.ND)
    factors = ring([1, 64], pl.DT_INT64, 0, [19], Space.Scaling)
    """,
    """
    m, n, k = (64, 1 + u % 64)[u // 64 % 2], (64, 1 + v % 64)[v // 64 % 2], 1 + w // 4 % 64
    start = w // 256 % (x.shape[1] - 63)
    pl.set_validshape(staged, [m, k])
    pl.set_validshape(weights, [k, n])
    pl.set_validshape(lefts, [m, k])
    pl.set_validshape(rights, [k, n])
    pl.set_validshape(wide_left, [m, k])
    pl.set_validshape(octet_left, [m, k])
    pl.set_validshape(packed, [16 + u % 4 * 16, 16 + v % 4 * 16])
    pl.set_validshape(sums, [m, n])
    """,
    {
        "loads": [
            "pl.load(staged.next(), h, [row, start])",
            "pl.load(weights[0], h, [row, start], order=[1, 0])",
            "pl.load(wide[0], x, [row, start])",
            "pl.load(octets[0], q, [row, start])",
        ],
        "stores": [
            "pl.store(y, sums.current(), [row, start])",
            "pl.store(h, sums[u % 2], [row, start])",
            "pl.store(y, sums[0], [row, start], atomic=pl.AtomicType.AtomicAdd)",
        ],
        "moves": [
            "pl.move(lefts.next(), staged.current())",
            "pl.move(rights.next(), weights[0])",
            "pl.move(packed[0], staged.current())",
            "pl.move(wide_left[0], wide[0])\npl.move(wide_right[0], wide[0])",
            "pl.move(octet_left[0], octets[0])",
            "pl.move(bias[0], bias_row[0])",
            "pl.move(factors[0], factor_row[0])",
            "pl.insert(staged[1], sums[0], [0, 0])",
        ],
        "products": [
            "pl.matmul(sums.next(), lefts.current(), rights.current())",
            "pl.matmul_acc(sums.current(), sums.current(), packed[0], rights.current())",
            "pl.matmul(sums.current(), lefts.current(), rights.current(), bias[0])",
            "pl.matmul(sums.current(), wide_left[0], wide_right[0])",
            "pl.matmul(whole_sums[0], octet_left[0], octet_right[0])",
        ],
        "phases": [_PHASED.replace("SUMS", name) for name in ("even", "odd")],
        "flags": _CUBE_FLAGS[0],
        "barriers": [f"pl.system.bar_{pipe}()" for pipe in ("mte2", "mte1", "m", "fix", "all")],
    },
    _CUBE_FLAGS[1],
)


def _both(cube, vector):
    return block(suite("with pl.section_cube()", cube), suite("with pl.section_vector()", vector))


def _to_vec(target, mode):
    move = f"pl.move({target}, odd, acc_to_vec_mode=pl.AccToVecMode.{mode})"
    return block(move, _event("set", "FIX", 0))


_SECOND_HALF = "if pl.get_subblock_idx() == 1"
MIXED = Steps(
    """
    landed, halved = plain([64, 64], F32, 0x28000), plain([32, 64], F32, 0x28000)
    across = ring([64, 64], F32, 0x28000, [24], layout=pl.DN)
    strips, credits = ring([32, 64], F16, 0x2C000, [18], layout=pl.NZ), 0
    """,
    "",
    {
        "events": [
            _both(_to_vec("halved", "DualModeSplitM"), _event("wait", "V", 0)),
            _both(_to_vec("across[0]", "SingleModeVec0"), _event("wait", "V", 0)),
            _both(_to_vec("landed", "SingleModeVec1"), _event("wait", "MTE3", 0)),
            _both(
                _event("wait", "MTE1", 1),
                block("pl.insert(staged[0], strips[0], [0, 0])", _event("set", "MTE3", 1)),
            ),
            _both(_event("wait", "S", 2), _event("set", "V", 2)),
            _both(_event("set", "M", 3), _event("wait", "S", 3)),
            _both(_event("set", "S", 4), _event("wait", "MTE2", 4)),
            _both(
                _event("set", "MTE2", 21, "UNICAST_BLOCK"),
                suite(_SECOND_HALF, _event("wait", "MTE2", 5, "UNICAST_BLOCK")),
            ),
            _both(
                _event("wait", "MTE2", 22, "UNICAST_BLOCK"),
                suite(_SECOND_HALF, _event("set", "MTE3", 6, "UNICAST_BLOCK")),
            ),
            block(_both("pass", _event("set", "MTE2", 7)), "credits += 1"),
            suite("if credits", _both(_event("wait", "FIX", 7), "pass"), "credits -= 1"),
            _both("pass", *_across("INTER_SUBBLOCK", ("MTE3", "MTE2"))),
        ],
    },
)
ACROSS_BLOCKS = {
    "vector": [
        "pl.system.sync_all(core_type=pl.SyncCoreType.AIV_ONLY)",
        *_across("INTER_BLOCK", ("MTE3", "MTE2"), ("V", "S")),
    ],
    "cube": [
        "pl.system.sync_all(core_type=pl.SyncCoreType.AIC_ONLY)",
        *_across("INTER_BLOCK", ("FIX", "MTE2")),
    ],
}


class Family:
    """The steps of the kernels that have some kinds of section."""

    def __init__(self, *kinds):
        parts = {kind: {"vector": VECTOR, "cube": CUBE}[kind] for kind in kinds}
        self.declarations = block(*(part.declarations for part in parts.values()), "flags = 0")
        self.topics, self.each_time, self.at_the_end = {"across blocks": []}, DICE, ""
        for kind, part in parts.items():
            section = f"with pl.section_{kind}()"
            self.each_time = block(self.each_time, suite(section, part.each_time))
            self.at_the_end = block(self.at_the_end, suite(section, part.at_the_end))
            for topic, steps in (part.topics | {"across blocks": ACROSS_BLOCKS[kind]}).items():
                self.topics.setdefault(topic, []).extend(suite(section, step) for step in steps)
        if len(kinds) > 1:
            self.declarations = block(self.declarations, MIXED.declarations)
            self.topics |= MIXED.topics
            self.topics["across blocks"].append("pl.system.sync_all()")

    def enabling(self, topics):
        return sum(1 << list(self.topics).index(topic) for topic in topics)

    def _source(self, loop, auto_mutex):
        header = f"@pl.jit(auto_mutex={auto_mutex})\ndef main({PARAMETERS})"
        return block(PRELUDE, SCALE, suite(header, self.declarations, loop, self.at_the_end))

    def steered(self, auto_mutex):
        topics = [
            suite(
                f"if topic == {number} and enabled >> {number} & 1",
                f"case = choice // {len(self.topics)} % {len(steps)}",
                switch(steps),
            )
            for number, steps in enumerate(self.topics.values())
        ]
        choice = f"choice = roll(seed, 4 * step)\ntopic = choice % {len(self.topics)}"
        loop = suite("for step in pl.range(steps)", self.each_time, choice, *topics)
        return self._source(loop, auto_mutex)

    def straight(self, rng, length):
        """A loop over fixed steps, which the optimiser is free to fuse or to drop."""
        topics = [steps for topic, steps in self.topics.items() if topic != "across blocks"]
        body = [rng.choice(rng.choice(topics)) for _ in range(length)]
        return self._source(suite("for step in pl.range(steps)", self.each_time, *body), True)


# Vector functions. In a statement, `$F` and the like stand for any variable of that kind.

VARIABLES = {"F": ["f0", "f1", "f2", "f3"], "H": ["h0", "h1"], "I": ["i0", "i1"], "M": ["m0", "m1"]}
STATEMENTS = {
    "plain": [
        *(f"$F = vf.{op}($F, $F, $M)" for op in ("add", "sub", "mul", "max", "abs_sub", "select")),
        *(f"$F = vf.{op}($F, 0.5, $M)" for op in ("adds", "muls", "mins", "leaky_relu")),
        *(f"$F = vf.{op}($F, $M)" for op in ("abs", "relu", "truncate")),
        *(f"$I = vf.{op}($I, $I, $M)" for op in ("add", "mul", "min", "xor")),
        "$F = vf.mul_add_dst($F, $F, $M)",
        "$F = vf.axpy($F, 0.5, $M)",
        "$M, $I = vf.addc($I, $I, $M, on)",
        "$I = vf.neg($I, $M)",
        "$I = vf.shift_right($I, 3, $M)",
        "i0, i1 = vf.mull($I, $I, $M)",
        "$F = vf.full(2.0)",
        "$M = vf.lt($F, $F, $M)",
        "$M = vf.and_($M, $M, on)",
        "$M = vf.update_mask(n0 + 9, dtype=F32)",
        "$H = vf.astype($F, on, dtype=F16)",
        "$I = vf.astype($F, $M, dtype=I32)",
    ],
    "special": [
        *(f"$F = vf.{op}($F, $M)" for op in ("exp", "sqrt", "ln")),
        *(f"$H = vf.{op}($H, on16)" for op in ("exp", "sqrt", "ln")),
        "$F = vf.div($F, $F, $M)",
        "$F = vf.exp_sub($F, $F, $M)",
    ],
    "cross-lane": [
        "$F = vf.reduce_max($F, $M)",
        "$F = vf.reduce_sum($F, $M)",
        "$I = vf.reduce_sum($I, $M)",
        "$F = vf.reduce_min($F, $M, datablock=True)",
        "$F = vf.pair_reduce_sum($F, $M)",
        "$F = vf.full($F, $M)",
        "f0, f3 = vf.interleave($F, $F)",
        "$F = vf.gather($F, index)",
        "$F = vf.squeeze($F, $M)",
        "$I = vf.unsqueeze($M, dtype=I32)",
    ],
    "memory": [
        "$F = vf.load_align(src, 64)",
        "$F = vf.load_align(src, 1, dist=pl.LoadDist.BRC_B32)",
        "$H = vf.load_align(src16, 0, dist=pl.LoadDist.DS_B16)",
        "f1, f2 = vf.load_align(src, 0, dist=pl.LoadDist.DINTLV_B32)",
        "vf.store_align(dst, $F, $M, 128)",
        "vf.store_align(dst, $F, $M, 0)",
        "vf.store_align(dst, $F, $F, on, 0, dist=pl.StoreDist.INTLV_B32)",
    ],
    "barriers": [
        f"vf.mem_bar(mode=pl.MemBarMode.{mode})"
        for mode in ("VST_VLD", "VLD_VST", "VST_VST", "VV_ALL")
    ],
    "banks": [
        "$F = vf.load_align(src, on, block_stride=stride, data_copy_mode=BLOCKS)",
        "vf.store_align(dst, $F, on, block_stride=stride, data_copy_mode=BLOCKS)",
        "vf.store_align(dst, $F, on, block_stride=4, data_copy_mode=BLOCKS)",
        "$F = vf.gather(src, index, on)",
        "vf.scatter(dst, $F, index, on)",
    ],
    "guesses": ["$F = vf.log2($F, $M)", "$F = vf.log10($F, $M)", "long = vf.add(long, long, on64)"],
}
FUNCTION_START = """
    on, on16 = vf.create_mask(dtype=F32), vf.create_mask(dtype=F16)
    m0, m1 = vf.update_mask(n1, dtype=F32), vf.create_mask(dtype=F32)
    f0, f1, f2, f3 = vf.load_align(src), vf.load_align(src, 64), vf.full(1.0), vf.full(1.0)
    h0, h1 = vf.load_align(src16), vf.load_align(src16, 128)
    i0, i1 = vf.arange(0, dtype=I32), vf.arange(5, dtype=I32)
    long, on64 = vf.full(1, dtype=pl.DT_INT64), vf.create_mask(dtype=pl.DT_INT64)
    index = vf.muls(vf.arange(0, dtype=U32), stride, on)
"""
COUNTS = "pl.min(64, 999 - {})", "pl.max({}, 3)", "{} // 3", "{} % 5", "64 - {}"
FUNCTION_PARAMETERS = "src, dst, src16, n0, n1, n2, stride"


def _statements(rng, topics, depth):
    for _ in range(rng.randint(2, 7)):
        share, counter = rng.random(), f"t{depth}"
        if share < (0.5, 0.2, 0.1, 0)[depth]:
            bound = rng.choice(["n0", "n1", "n2", "3", f"t{depth - 1} + 1" if depth else "n0"])
            body = [*_statements(rng, topics, depth + 1)]
            if rng.random() < 0.3:
                count = rng.choice(COUNTS).format(counter)
                body.insert(0, f"m0 = vf.update_mask({count}, dtype=F32)")
            if rng.random() < 0.4:
                condition = rng.choice([f"{counter} & 1", f"{counter} < n1", "n2 > 2"])
                arms = [[_statement(rng, topics) for _ in range(rng.randint(1, 3))] for _ in "ab"]
                body.append(block(suite(f"if {condition}", *arms[0]), suite("else", *arms[1])))
                rng.shuffle(body)
            yield suite(f"for {counter} in pl.range({bound})", *body)
        else:
            yield _statement(rng, topics)


def _statement(rng, topics):
    first, *rest = rng.choice(STATEMENTS[rng.choice(topics)]).split("$")
    return first + "".join(rng.choice(VARIABLES[piece[0]]) + piece[1:] for piece in rest)


def random_function(seed, topics):
    """The body of a vector function with nested loops, branches and carried registers."""
    return block(FUNCTION_START, *_statements(random.Random(seed), topics, 0))


def long_loop(seed):
    """The body of one that makes `n0` trips of random statements."""
    rng = random.Random(seed)
    statements = [_statement(rng, list(STATEMENTS)) for _ in range(8)]
    return block(FUNCTION_START, suite("for trip in pl.range(n0)", *statements))


def calling(bodies):
    """A kernel that calls the vector function whose number is `case`."""
    scalars = ", ".join(f"{name}: pl.DT_INT64" for name in ("case", "n0", "n1", "n2", "stride"))
    functions = [
        suite(f"@pl.vector_function\ndef body{k}({FUNCTION_PARAMETERS})", body)
        for k, body in enumerate(bodies)
    ]
    calls = switch([f"body{k}({FUNCTION_PARAMETERS})" for k in range(len(bodies))])
    main = suite(
        f"@pl.jit\ndef main({scalars})",
        "src, dst = plain([1, 16384], F32, 0), plain([1, 16384], F32, 0x10000)",
        "src16 = plain([1, 1024], F16, 0x20000)",
        suite("with pl.section_vector()", calls),
    )
    return block(PRELUDE, *functions, main)
