"""Kernels whose times on an Ascend 950, or on its cycle simulator, others have published.

The published kernels are Ascend C or lower; these follow their descriptions. The file imports
neither its package nor the peers, so that tests can run it by its path.
"""

import itertools
import linecache
import textwrap
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import pypto_mlir
import pypto_mlir.language as pl
from pypto_mlir.language import Vf as vf

F16, F32, FP4 = pl.DT_FP16, pl.DT_FP32, pl.DT_FP4E2M1
MATRIX = [pl.DYNAMIC, pl.DYNAMIC]
Space = pl.MemorySpace
EDGE, LOADED_EDGE = 8192, 12288
C = 0.75
"""Stands for every constant of a formula, since no time depends on its value."""


def ring(shape, dtype, address, ids, space=Space.Vec, layout=None):
    kind = pl.TileType(shape=shape, dtype=dtype, target_memory=space, layout=layout, compact=0)
    return pl.make_tile_group(type=kind, addrs=address, mutex_ids=ids)


def matrices(count, dtype=np.float16, shape=(EDGE, EDGE)):
    """Zeros, whose pages take no memory until they are written."""
    return [np.zeros(shape, dtype) for _ in range(count)]


# Work on pipe V. A formula is a series of steps, each `result op operands`, that turns x into y.

SILU = "t muls x 0.0; t adds t 1.0; e muls x C; e exp e; e adds e C; t div t e; y mul x t"
TWO_EXPONENTIALS = (
    "a abs x; d sub x a; e muls x C; e exp e; e mul x e; d mul d e; "
    "f muls a C; f exp f; f adds f C; y div d f"
)
GELU = "t mul x x; t mul t x; t muls t C; t add x t; t muls t C; t exp t; t adds t C; y div x t"
RATIONAL_GELU = (
    "h muls x C; t muls x C; t mins t C; t maxs t C; s mul t t; p muls s C; p adds p C; "
    + "p mul p s; p adds p C; " * 4
    + "p mul p t; q adds s C; "
    + "q mul q s; q adds q C; " * 4
    + "y div p q; y adds y C; y mul y h"
)
FUNCTION = """
@pl.vector_function
def formula(src, dst):
    on = vf.create_mask(dtype=pl.DT_FP32)
"""
_file_numbers = itertools.count()


def chain(step, length):
    """`step` has `{}` for its operand."""
    return "; ".join(f"y {step.format(operand)}" for operand in "x" + "y" * (length - 1))


def vector_function(formula, trips, ways=1, loops=1):
    """Applies a formula to `ways` registers a trip, step by step in turn.

    It is written out as text, since a vector function can neither unroll nor return a value.
    """

    def statement(way, result, op, *operands):
        operands = [f"{name}{way}" if name.islower() else name for name in operands]
        return f"{result}{way} = vf.{op}({', '.join(operands)}, on)"

    def loop(source):
        offsets = [f"(trip * {ways} + {way}) * 64" for way in range(ways)]
        lines = [f"x{way} = vf.load_align({source}, {at})" for way, at in enumerate(offsets)]
        lines += [statement(w, *step.split()) for step in formula.split(";") for w in range(ways)]
        lines += [f"vf.store_align(dst, y{way}, on, {at})" for way, at in enumerate(offsets)]
        return "\n    ".join([f"for trip in pl.range({trips}):", *lines]) + "\n"

    body = loop("src") + ("vf.mem_bar(mode=pl.MemBarMode.VST_VLD)\n" + loop("dst")) * (loops - 1)
    text, file = FUNCTION + textwrap.indent(body, "    "), f"formula_{next(_file_numbers)}.py"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), names := {"pl": pl, "vf": vf, "C": C})
    return names["formula"]


def gelu_by_tile_ops(x, y):
    pl.mul(y, x, x)
    pl.mul(y, y, x)
    pl.mul(y, y, C)
    pl.add(y, x, y)
    pl.mul(y, y, C)
    pl.exp(y, y)
    pl.add(y, y, C)
    pl.div(y, x, y)


def add_to_itself(x, y):
    pl.add(y, x, x)


@pl.vector_function
def rows_to_strips(src, dst, rows, stride):
    """Turns rows of 128 halves from ND to NZ, with strips that start `stride` blocks apart."""
    on = vf.create_mask(dtype=F16)
    for row in pl.range(rows):
        x = vf.load_align(src, row * 128)
        vf.store_align(
            dst + row * 16,
            x,
            on,
            block_stride=stride,
            data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY,
        )


def call(work, elements, dtype=F32, *scalars):
    """Launches one call of `work`, from one tile of that many elements to another."""

    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, dtype]):
        src, dst = (
            ring([1, elements], dtype, 0, [0])[0],
            ring([1, elements], dtype, 0x10000, [1])[0],
        )
        with pl.section_vector():
            pl.load(src, x, [0, 0])
            if scalars:
                work(src, dst, scalars[0], scalars[1])
            else:
                work(src, dst)

    kernel[1](*matrices(1, np.float32 if dtype is F32 else np.float16, (1, elements)))


def apply(formula, trips, ways=1, loops=1):
    call(vector_function(formula, trips, ways, loops), 64 * trips * ways)


# Whole launches


def add(piece, buffers, cores):
    size = 2 * piece * buffers
    ids = [list(range(first, first + buffers)) for first in (0, 2, 4)]

    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F16], y: pl.Tensor[MATRIX, F16], z: pl.Tensor[MATRIX, F16]):
        xs, ys = ring([1, piece], F16, 0, ids[0]), ring([1, piece], F16, size, ids[1])
        zs, share = ring([1, piece], F16, 2 * size, ids[2]), EDGE * EDGE // cores
        end = (pl.get_block_idx() + 1) * share
        with pl.section_vector():
            for start in pl.range(end - share, end, piece):
                a, b, total, length = xs.next(), ys.next(), zs.next(), pl.min(piece, end - start)
                pl.set_validshape(a, [1, length])
                pl.set_validshape(b, [1, length])
                pl.set_validshape(total, [1, length])
                pl.load(a, x, [0, start])
                pl.load(b, y, [0, start])
                pl.add(total, a, b)
                pl.store(z, total, [0, start])

    with warnings.catch_warnings():
        # Six pieces of 21760 take 255 KiB, as in the published kernel.
        warnings.filterwarnings("ignore", ".*ends beyond 248 KiB")
        kernel[cores](*matrices(3, shape=(1, EDGE * EDGE)))


def load(rows, columns, space=Space.Vec, width=LOADED_EDGE, passes=1, parts=1):
    """Loads each of `parts` ranges of columns `passes` times, before going on to the next."""
    cores = 64 if space is Space.Vec else 32
    band, part_width = LOADED_EDGE // cores, LOADED_EDGE // parts

    def load_band(x):
        kind = pl.TileType(shape=[rows, columns], dtype=F16, target_memory=space)
        tile, top = pl.make_tile(kind, addr=0), pl.get_block_idx() * band
        for turn in pl.range(parts * passes):
            left = turn // passes * part_width
            for row in pl.range(top, top + band, rows):
                for column in pl.range(left, left + part_width, columns):
                    pl.set_validshape(tile, [rows, pl.min(columns, width - column)])
                    pl.load(tile, x, [row, column])

    @pl.jit
    def into_vec(x: pl.Tensor[MATRIX, F16]):
        with pl.section_vector():
            load_band(x)

    @pl.jit
    def into_mat(x: pl.Tensor[MATRIX, F16]):
        with pl.section_cube():
            load_band(x)

    kernel = into_vec if space is Space.Vec else into_mat
    kernel[cores](*matrices(1, shape=(LOADED_EDGE, width)))


def gelu(by_tile_ops):
    work = gelu_by_tile_ops if by_tile_ops else vector_function(GELU, 128)

    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F32], y: pl.Tensor[MATRIX, F32]):
        inputs, outputs = ring([2, 4096], F32, 0, [0, 1]), ring([2, 4096], F32, 0x10000, [2, 3])
        top, column = pl.get_block_idx() // 2 * 256, pl.get_block_idx() % 2 * 4096
        with pl.section_vector():
            for row in pl.range(top, top + 256, 2):
                src, dst = inputs.next(), outputs.next()
                pl.load(src, x, [row, column])
                work(src, dst)
                pl.store(y, dst, [row, column])

    kernel[64](*matrices(2, np.float32))


def nd_to_nz(stride):
    """A row of `y`, or of an output tile, is one NZ strip of 16 columns."""

    @pl.jit
    def kernel(x: pl.Tensor[MATRIX, F16], y: pl.Tensor[MATRIX, F16]):
        inputs = ring([144, 128], F16, 0, [0, 1])
        outputs = ring([8, stride * 16], F16, 0x18000, [2, 3])
        top, left = pl.get_block_idx() // 8 * 1024, pl.get_block_idx() % 8 * 1024
        with pl.section_vector():
            for row in pl.range(top, top + 1024, 144):
                rows = pl.min(144, top + 1024 - row)
                pl.set_validshape(inputs, [rows, 128])
                pl.set_validshape(outputs, [8, rows * 16])
                for column in pl.range(left, left + 1024, 128):
                    src, dst = inputs.next(), outputs.next()
                    pl.load(src, x, [row, column])
                    rows_to_strips(src, dst, rows, stride)
                    pl.store(y, dst, [column // 16, row * 16])

    kernel[64](*matrices(1), *matrices(1, shape=(EDGE // 16, EDGE * 16)))


def operands(shape, dtype, address, ids, space, layout):
    if dtype is F16:
        return ring(shape, F16, address, ids, space, layout)
    # A 4-bit tile reserves a byte for each element, and two of those would not fit.
    packed = ring([shape[0], shape[1] // 2], pl.DT_INT8, address, ids, space, layout)
    return pl.reinterpret(packed, dtype=dtype, shape=shape)


def product(edge, step, cores, held=None, dtype=F16):
    """Steps of `edge` x `edge` x `step`, from one Mat buffer or from two that hold `held` of k.

    The scales of an MX product are not loaded, as the prototype left them out.
    """
    mat_ids, held = ([0, 1], held) if held else ([0], step)
    height, width = (EDGE, EDGE) if cores == 1 else (2048, 1024)

    def multiply(total, left, right, a_scales, b_scales, is_first):
        if dtype is F16:
            if is_first:
                pl.matmul(total, left, right)
            else:
                pl.matmul_acc(total, total, left, right)
        elif is_first:
            pl.matmul_mx(total, left, right, a_scales.next(), b_scales.next())
        else:
            pl.matmul_mx_acc(total, total, left, right, a_scales.next(), b_scales.next())

    @pl.jit
    def kernel(a: pl.Tensor[MATRIX, dtype], b: pl.Tensor[MATRIX, dtype], c: pl.Tensor[MATRIX, F16]):
        a_staged = operands([edge, held], dtype, 0, mat_ids, Space.Mat, pl.NZ)
        b_staged = operands([held, edge], dtype, 0x40000, mat_ids, Space.Mat, pl.ZN)
        lefts = operands([edge, step], dtype, 0, [2, 3], Space.Left, pl.NZ)
        rights = operands([step, edge], dtype, 0, [2, 3], Space.Right, pl.ZN)
        a_scales = ring([256, 8], pl.DT_FP8E8M0, 0, [2, 3], Space.ScaleLeft)
        b_scales = ring([8, 256], pl.DT_FP8E8M0, 0, [2, 3], Space.ScaleRight)
        total = ring([edge, edge], F32, 0, [4], Space.Acc)[0]
        top = pl.get_block_idx() // (EDGE // width) * height
        first = pl.get_block_idx() % (EDGE // width) * width
        with pl.section_cube():
            for column in pl.range(first, first + width, edge):
                for row in pl.range(top, top + height, edge):
                    for depth in pl.range(0, EDGE, held):
                        a_tile, b_tile = a_staged.next(), b_staged.next()
                        pl.load(a_tile, a, [row, depth])
                        pl.load(b_tile, b, [column, depth], order=[1, 0])
                        for k in pl.range(0, held, step):
                            left, right = lefts.next(), rights.next()
                            pl.move(left, a_tile, [0, k])
                            pl.move(right, b_tile, [k, 0])
                            multiply(total, left, right, a_scales, b_scales, depth + k == 0)
                    pl.store(c, total, [row, column])

    inputs = matrices(2) if dtype is F16 else matrices(2, np.uint8, (EDGE, EDGE // 2))
    kernel[cores](*inputs, *matrices(1))


class Case(NamedTuple):
    name: str
    launch: Callable[[], None]
    published: float
    model: float
    """What a prototype of the timing model gave, whose constants were chosen on these cases."""
    is_slow: bool = False


def _case(name, published, model, launch, *arguments, is_slow=False, **options):
    return Case(name, partial(launch, *arguments, **options), published, model, is_slow)


_slow = partial(_case, is_slow=True)
_ADDS, _EXP = "adds {} C", "exp {}"

ON_V = [
    # From VfSimulator, which ran them on the vendor's cycle simulator.
    _case("SiLU, 16 trips", 160, 153, apply, SILU, 16),
    _case("SiLU, 96 trips", 538, 510, apply, SILU, 96),
    _case("two exponentials", 187, 186, apply, TWO_EXPONENTIALS, 16),
    _case("rational GELU, 16 trips", 446, 391, apply, RATIONAL_GELU, 16),
    _case("rational GELU, 96 trips", 2245, 1876, apply, RATIONAL_GELU, 96),
    _case("rational GELU, interleaved", 1712, 1536, apply, RATIONAL_GELU, 24, ways=4),
    _case("512 adds", 21823, 22601, apply, chain(_ADDS, 512), 16),
    _case("512 exp", 95492, 97471, apply, chain(_EXP, 512), 16),
    _case("8 loops of 64 adds", 37281, 44692, apply, chain(_ADDS, 64), 64, loops=8),
    _case("128 loops of 4 adds", 36641, 36765, apply, chain(_ADDS, 4), 128, loops=128),
    # From asc-devkit, which measured them on a device.
    _case("GELU, vector function", 854, 757, apply, GELU, 128),
    _case("GELU, tile ops", 1906, 1904, call, gelu_by_tile_ops, 8192),
    _case("tile add of 4096", 95, 94, call, add_to_itself, 4096, F16),
    _case("tile add of 21760", 380, 370, call, add_to_itself, 21760, F16),
    _case("block stride 144", 1312, 1201, call, rows_to_strips, 145 * 128, F16, 144, 144),
    _case("block stride 145", 265, 337, call, rows_to_strips, 145 * 128, F16, 144, 145),
]
"""In cycles on pipe V."""

LAUNCHES = [
    _case("add, one buffer, 1 core", 8924, 8708, add, 4096, 1, 1),
    _case("add, two buffers", 247.7, 246.6, add, 21760, 2, 64),
    _case("load [1, 64]", 884.1, 897, load, 1, 64),
    _case("load [64, 64]", 208.6, 226, load, 64, 64),
    _case("load [64, 1024]", 188.5, 189, load, 64, 1024),
    _case("load [64, 1024], misaligned", 192.1, 192, load, 64, 1024, width=12287),
    _case("load four times", 741.6, 749, load, 64, 1024, passes=4),
    _case("load each quarter four times", 355.0, 360, load, 64, 1024, passes=4, parts=4),
    _case("load Mat [64, 64]", 245.1, 226, load, 64, 64, Space.Mat),
    _case("load Mat [64, 256]", 190.5, 189, load, 64, 256, Space.Mat),
    _case("load Mat [64, 256], misaligned", 206.6, 203, load, 64, 256, Space.Mat, width=12287),
    _case("GELU launch, tile ops", 351.5, 338, gelu, by_tile_ops=True),
    _case("GELU launch, vector function", 348.9, 337, gelu, by_tile_ops=False),
    _case("ND to NZ, stride 144", 141.7, 153, nd_to_nz, 144),
    _case("ND to NZ, stride 145", 140.4, 151, nd_to_nz, 145),
    _slow("product, 64×64×64, 1 core", 1096626, 1109000, product, 64, 64, 1),
    _slow("product, 256×256×64, 1 core", 130560, 130500, product, 256, 64, 1),
    _slow("product, 256×256×64", 4333, 4160, product, 256, 64, 32),
    _slow("product, two Mat buffers", 2591, 2595, product, 256, 64, 32, held=256),
    _slow("product, MX FP4", 681, 685, product, 256, 256, 32, held=512, dtype=FP4),
]
"""In microseconds, all from asc-devkit's measurements on a device."""


def estimate(case):
    """The profiler's figure for a case, in the unit of its table. Run it without checks."""
    with pypto_mlir.profile() as profile:
        case.launch()
    [launch] = profile.launches
    return launch.estimate.busy["vector V"].cycles if case in ON_V else launch.estimated_us
