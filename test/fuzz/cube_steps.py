"""Random programs for a cube core, on tiles that overlap and tensors that change meanwhile.

One kernel interprets a table of steps, so that many programs share a compilation.
"""

import random
from functools import cache

import numpy as np

import pypto_mlir.language as pl
from reference.formats import numpy_dtype
from support.cpus import compiled_with
from support.kernels import block, kernel, suite, switch

EDGE, WIDTH = 64, 320
_SLOTS = [0, 16384, 32768, 4096]
"""Of Mat, Left, Right and Acc. The last overlaps the first."""
_NAMES = {"E": EDGE, **pl.MemorySpace.__members__}


def slots(dtype, space, layout, compact=0):
    kind = pl.TileType([EDGE, EDGE], dtype, space, layout=layout, compact=compact)
    return pl.make_tile_group(type=kind, addrs=_SLOTS, mutex_ids=[0, 1, 2, 3])


def shaped(whole, rows, columns):
    pl.set_validshape(whole, [rows, columns])
    return whole


_CUBE_STEPS = {
    "load": "pl.load(shaped(nz[a], m, n), x, [i, j])",
    "load_turned": "pl.load(shaped(nz[a], m, n), x, [j, i], order=[1, 0])",
    "load_zn": "pl.load(shaped(zn[a], m, n), x, [j, i], order=[1, 0])",
    "load_packed": "pl.load(shaped(nz[a], m, n), packed, [i, j])",
    "load_written": "pl.load(shaped(nz[a], m, n), w, [i, j])",
    "load_part": "pl.load(shaped(nz[a], E, E)[32:, 32:], x, [i, j])",
    "load_folded": """
        slabs = pl.make_tensor(x, [8, 20, WIDTH], [24 * WIDTH, WIDTH, 1])
        pl.load(shaped(nz[a], m, n), slabs, [b, 0, j], order=[0, 1, 2])
    """,
    "load_row": "pl.load(tile([1, E], DTYPE, Mat, addr=16384 + 96), x, [i, j])",
    "left_padded": "pl.move(tile([E, E], DTYPE, Left, valid=[m, n]), nz[a], [i, j])",
    "right_padded": "pl.move(tile([E, E], DTYPE, Right, valid=[m, n]), zn[a], [i, j])",
    "sums_to_mat": "pl.move(tile([E, E], SUM, Mat, addr=4096), shaped(sums[a], m, n))",
    "fill": "pl.expands(tile([16, 16], pl.DT_INT16, Mat, addr=512), 0x3030)",
    "left": "pl.move(shaped(lefts[b], m, n), nz[a], [i, j])",
    "left_from_zn": "pl.move(shaped(lefts[b], m, n), zn[a], [i, j])",
    "right": "pl.move(shaped(rights[b], m, n), nz[a], [i, j])",
    "right_from_zn": "pl.move(shaped(rights[b], m, n), zn[a], [i, j])",
    "bias": "pl.move(bias, tile([1, E], SUM, Mat, addr=16384))",
    "product": "pl.matmul(sums[i], shaped(lefts[a], m, j), shaped(rights[b], j, n))",
    "biased": "pl.matmul(sums[i], shaped(lefts[a], m, j), shaped(rights[b], j, n), bias)",
    "add": "pl.matmul_acc(sums[i], sums[i], shaped(lefts[a], m, j), shaped(rights[b], j, n))",
    "add_other": "pl.matmul_acc(sums[i], sums[0], shaped(lefts[a], m, j), shaped(rights[b], j, n))",
    "other_dtype": """
        left, right = tile([16, 32], OTHER, Left), tile([32, 16], OTHER, Right, addr=16384)
        pl.matmul(tile([16, 16], F32, Acc, addr=1024), left, right)
    """,
    "store": "pl.store(out, shaped(sums[a], E, E), [i, 0, 0])",
    "overwrite": "pl.store(pl.make_tensor(w, [WIDTH, WIDTH // 4], dtype=SUM), sums[a], [i, 0])",
    "hf32": "pl.system.enable_hf32()",
    "fp32": "pl.system.disable_hf32()",
}
_VECTOR_STEPS = {
    "insert": "pl.insert(nz[a], patch, [i, j])",
    "partner_overwrites": "pl.store(w, rows, [i, j])",
}
_CASES = list(_CUBE_STEPS | _VECTOR_STEPS)


def _body():
    declarations = """
        nz, zn = slots(DTYPE, Mat, pl.NZ), slots(DTYPE, Mat, pl.ZN)
        lefts, rights = slots(DTYPE, Left, pl.NZ, 1), slots(DTYPE, Right, pl.ZN, 1)
        sums, bias = slots(SUM, Acc, pl.NZ), tile([1, E], SUM, Bias)
        patch, rows = tile([16, 32], DTYPE, Vec, pl.NZ), tile([16, 32], DTYPE, Vec, addr=4096)
        with pl.section_cube():
            # Stale bytes count, so all that a step can reach is written first.
            everything = tile([1, 65536], pl.DT_INT8, Mat)
            pl.load(everything, pl.make_tensor(x, [1, 65536], dtype=pl.DT_INT8), [0, 0])
            pl.move(tile([256, 256], pl.DT_INT8, Left), tile([256, 256], pl.DT_INT8, Mat))
            pl.move(tile([256, 256], pl.DT_INT8, Right), tile([256, 256], pl.DT_INT8, Mat, pl.ZN))
            pl.move(bias, tile([1, E], SUM, Mat))
            pl.matmul(tile([128, 128], SUM, Acc), tile([128, 32], DTYPE, Left),
                      tile([32, 128], DTYPE, Right))
        with pl.section_vector():
            pl.load(rows, x, [0, 0])
            pl.move(patch, rows)
    """
    step = suite(
        "for step in pl.range(steps.shape[0])",
        "case, a, b = steps[step, 0], steps[step, 1], steps[step, 2]",
        "i, j, m, n = steps[step, 3], steps[step, 4], steps[step, 5], steps[step, 6]",
        suite("with pl.section_cube()", switch(_CUBE_STEPS.values())),
        "pl.system.sync_all()",
        suite("with pl.section_vector()", switch(_VECTOR_STEPS.values(), len(_CUBE_STEPS))),
        "pl.system.sync_all()",
    )
    return declarations, step


def kernel_for(dtype):
    total = pl.DT_INT32 if dtype is pl.DT_INT8 else pl.DT_FP32
    other = pl.DT_BF16 if dtype is pl.DT_FP16 else pl.DT_FP16
    parameters = (
        "steps: T[[N, 7], I64], x: T[[WIDTH, WIDTH], DTYPE], w: T[[WIDTH, WIDTH], DTYPE], "
        "packed: T[[WIDTH, WIDTH], DTYPE, pl.NZ], out: T[[N, E, E], SUM]"
    )
    names = {"DTYPE": dtype, "SUM": total, "OTHER": other, "WIDTH": WIDTH}
    return kernel(parameters, block(*_body()), slots=slots, shaped=shaped, **names, **_NAMES)


@cache
def interpreter(dtype, **options):
    return compiled_with(kernel_for(dtype), **options)


class _Writer:
    """Writes tiled products, as kernels do, with any step in between."""

    def __init__(self, rng):
        self.rng, self.steps, self.results = rng, [], 0
        self.noise = rng.choice([0, 0.03, 0.2])

    def extent(self):
        return self.rng.choice([32, 64, 32, 64, 16, 48, self.rng.randint(1, EDGE)])

    def add(self, name, a=0, b=0, i=0, j=0, m=EDGE, n=EDGE):
        self.steps.append([_CASES.index(name), a, b, i, j, m, n])

    def disturb(self):
        rng = self.rng
        name, (a, b, slot) = rng.choice(_CASES), rng.choices(range(4), k=3)
        i, j = rng.choices([0, 0, 32, 16, 8], k=2)
        if name in ("product", "biased", "add", "add_other"):
            i, j = slot, self.extent()
        elif name in ("load_packed", "insert"):
            i, j = i & 48, j & 32
        elif name == "store":
            return self.store(a)
        self.add(name, a, b, i, j, self.extent(), self.extent())

    def then(self, *step):
        while self.rng.random() < self.noise:
            self.disturb()
        self.add(*step)

    def store(self, slot):
        self.add("store", slot, 0, self.results)
        self.results += 1

    def tiling(self):
        rng, (m, k, n) = self.rng, (self.extent() for _ in range(3))
        loads = rng.choices(["load"] * 3 + _CASES[:5], k=2)
        moves = [
            side + "_from_zn" * (load == "load_zn")
            for side, load in zip(("left", "right"), loads, strict=True)
        ]
        depth, first = rng.randint(1, 4), rng.choice(["product", "product", "biased", "add"])
        stride = 32 if "load_packed" in loads else k
        # A Mat tile may be larger than what is moved, which then starts inside it.
        top, whole = rng.choice([(0, False), (0, True), (32 * (k <= 32), True)])
        for _ in range(rng.randint(1, 8)):
            row, column, total = 64 * rng.randrange(2), 64 * (rng.random() < 0.2), rng.randrange(2)
            # A product may use less than its tiles hold, and a later one all of it.
            shortfalls = rng.choices([0, 0, 0, rng.randrange(16)], k=3)
            used = [max(size - less, 1) for size, less in zip((k, m, n), shortfalls, strict=True)]
            for step in range(depth):
                shapes = [(EDGE, EDGE)] * 2 if whole else [(m, k), (k, n)]
                self.then(loads[0], 0, 0, row, step * stride, *shapes[0])
                self.then(loads[1], 1, 0, step * stride, column, *shapes[1])
                self.then(moves[0], 0, step % 2, 0, top, m, k)
                self.then(moves[1], 1, step % 2, top, 0, k, n)
                self.then("add" if step else first, step % 2, step % 2, total, *used)
            if rng.random() < 0.8:
                self.store(total)


def program(seed):
    writer = _Writer(random.Random(seed))
    for _ in range(2):
        writer.tiling()
    for slot in range(3):
        writer.store(slot)
    return np.array(writer.steps), writer.results


def arguments(dtype, seed):
    rng, (steps, results) = np.random.default_rng(seed), program(seed)
    scale = 40 if dtype is pl.DT_INT8 else 1
    x, w, packed = rng.normal(0, scale, (3, WIDTH, WIDTH)).astype(numpy_dtype(dtype))
    out = np.zeros((results, EDGE, EDGE), np.int32 if dtype is pl.DT_INT8 else np.float32)
    return {"steps": steps, "x": x, "w": w, "packed": packed, "out": out}


def outcome(launch, dtype, seed):
    """All that a program leaves in its tensors. In one of four, `w` is `x` itself."""
    steps, x, w, packed, out = arguments(dtype, seed).values()
    w = w if seed % 4 else x
    launch(steps, x, w, packed, out)
    return out.tobytes(), w.tobytes()
