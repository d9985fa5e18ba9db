"""The statements that random vector functions are made of; see `vf_programs`."""

from dataclasses import dataclass

import pypto_mlir.language as pl
from reference.vf.convert import PAIRS
from support.data import ANY_DTYPE, FLOAT8, FLOATS, INTEGERS, NUMBERS, U8
from support.lanewise_tables import F16_F32, X16_UP

I8, _, I16, U16, I32, U32, I64, U64 = INTEGERS
F16, BF16, F32 = FLOATS
UP_TO_32 = [dtype for dtype in NUMBERS if dtype.size < 8]
SIGNED = [*INTEGERS[::2], *F16_F32]
REDUCIBLE = [*INTEGERS[2:6], *F16_F32]


def sized(*sizes):
    return [dtype for dtype in NUMBERS if dtype.size in sizes]


@dataclass(frozen=True)
class Row:
    """A statement, and the dtypes that it takes.

    `(a|b)` in braces is a choice. Other fields are `{name}` or `{name:dtype}`; see `Program.field`.
    A choice or a field that is written twice has one value. With `arithmetic`, the payload of a NaN
    matters neither in the sources nor in the result.
    """

    text: str
    dtypes: list[pl.DataType]
    arithmetic: bool = False


SAT = "[[, saturate=saturate]]"
MERGING = "<<, mode=pl.MergeMode.MERGING>>[[, old={o}]]"
PRECISION = "precision={(True|False)}"
APPEND = (
    "[[kept = {size} * int({m}[::{size}].sum()); ]]{r} = vf.squeeze({x}, {m})\n"
    "<<{u} = vf.unalign_reg_for_store()\n>>"
    "[[ar = ]]vf.squeeze_store_unalign({t}[[.at(0)]], {r}, <<{u}>>[[kept, ar]])"
    "<<\nvf.squeeze_store_unalign_post({t}, {u})>>"
)
PART = "part=pl.PackPart.{(LOWER|UPPER)}"
RELATION = "{(eq|ne|lt|le|gt|ge)}"
WEAVE = "{(interleave|de_interleave)}"
BINS = "bin_type=pl.BinType.{(BIN0|BIN1)}, hist_type=pl.HistType.{(FREQUENCY|ACCUMULATE)}"
PATTERN = "pl.MaskPattern.{(ALL|ALL|ALL|ALLF|VL1|VL2|VL3|VL4|VL8|VL16|VL32|VL64|VL128|M3|M4|H|Q)}"
BLOCKS = "<<data_copy_mode=pl.DataCopyMode.DATA_BLOCK_COPY, block_stride=>>{(0|1|2|5|n % 4)}"
STEP = "{(0|32|64)}"


def _arithmetic(call, dtypes):
    target = "{o}" if "{o}" in call else "{r}"
    return Row(f"{target} = vf.{call[:-1]}{SAT})", dtypes, arithmetic=True)


def _load(dists, dtypes, targets="{r}"):
    dist = f"pl.LoadDist.{{({dists})}}"
    return Row(
        f"{targets} = <<vf.load_align({{t}}, {{at}}, dist={dist})>>"
        f"[[typed(vf.load_align({{t}}.at({{at}}), {dist}, {{size}}), {{d}})]]",
        dtypes,
    )


def _store(dists, dtypes):
    return Row(
        "vf.store_align({t}[[.at({at})]], {x}, {m}<<, {at}>>, "
        f"dist=pl.StoreDist.{{({dists})}})",
        dtypes,
    )


def _astype(source, target, modes):
    ratio = max(source.width, target.width) // min(source.width, target.width)
    layout = f"{{({'|'.join(['ZERO', 'ONE', 'TWO', 'THREE'][:ratio])})}}"
    mode = (
        f", round_mode=<<pl.VFRoundMode.CAST_>>[[names.]]{{({'|'.join(modes)})}}"
        if modes[0]
        else ""
    )
    # No op can recognise, and so replace, a NaN of 8 bits.
    x = "{number}" if target in FLOAT8 else "{x}"
    return Row(
        f"{{r:{target.name}}} = vf.astype({x}, {{m}}, dtype={target!r}, "
        f"layout=<<pl.CastLayout.>>[[layouts.]]{layout}{mode}, "
        "saturate=[['ON' == ]]pl.SaturateMode.{(ON|OFF)}[[, source={d}, ctrl=ctrl]])",
        [source],
        arithmetic=True,
    )


MAKING_MASKS = [
    Row(f"{{k}} = vf.create_mask({PATTERN}, {{lanes}})", NUMBERS),
    Row("{k} = vf.update_mask({count}, {lanes})", NUMBERS),
    Row(f"{{k}} = vf.{RELATION}({{x}}, {{y}}, {{m}})", NUMBERS, arithmetic=True),
    Row(f"{{k}} = vf.{RELATION}({{x}}, {{s}}, {{m}})", NUMBERS, arithmetic=True),
    Row("{k} = vf.mask_gen_with_reg_tensor({x}, offset={(0|3|15)})", sized(2, 4)),
    Row("{k} = vf.get_mask_spr([[~n, mask_low, ]]width=<<pl.MaskWidth.B>>{(16|32)})", [U8]),
    Row(
        "{k} = vf.create_mask([['ALL', 64]])\n{k} = <<vf.load_align({t}, {at}, dist=>>"
        "[[vf.load_mask({t}.at({at}), ]]pl.LoadDist.{(NORM|US|DS)})",
        [U8, U32],
    ),
]
FAMILIES = {
    "arithmetic": [
        _arithmetic("{(add|sub|max|min)}({x}, {y}, {m})", NUMBERS),
        _arithmetic(f"{{(add|max|min)}}({{x}}, {{y}}, {{m}}{MERGING})", NUMBERS),
        _arithmetic("mul({x}, {y}, {m})", [*X16_UP, *FLOATS]),
        _arithmetic("{(adds|subs|maxs|mins)}({x}, {s}, {m})", NUMBERS),
        _arithmetic("muls({x}, {s}, {m})", [*INTEGERS, *F16_F32]),
        _arithmetic("{(abs|neg)}({x}, {m})", SIGNED),
        _arithmetic("relu({x}, {m})", [I32, I64, *F16_F32]),
        _arithmetic("leaky_relu({x}, {s}, {m})", F16_F32),
        _arithmetic("prelu({x}, {y}, {m})", F16_F32),
    ],
    "math": [
        _arithmetic(f"div({{x}}, {{y}}, {{m}}, {PRECISION})", [*X16_UP, *F16_F32]),
        _arithmetic(f"sqrt({{x}}, {{m}}, {PRECISION})", F16_F32),
        Row(
            f"{{sink}}vf.{{(exp|ln|log|log2|log10)}}({{x}}, {{m}}, {PRECISION}{SAT}){{end}}",
            F16_F32,
            arithmetic=True,
        ),
        Row(
            "{sink:FP32}vf.exp_sub({x}, {y}, {m}, layout=pl.CastLayout.{(ZERO|ONE)}){end}",
            F16_F32,
            arithmetic=True,
        ),
    ],
    "composite": [
        _arithmetic("abs_sub({x}, {y}, {m})", [I64, *F16_F32]),
        _arithmetic("axpy({x}, {s}, {m}[[, {o}]])", [I64, U64, *F16_F32]),
        _arithmetic("axpy_acc({z}, {x}, {s}, {m})", [I64, U64, *F16_F32]),
        _arithmetic("mul_add_dst({x}, {y}, {m}[[, {o}]])", [*X16_UP, *FLOATS]),
        _arithmetic("mul_add_dst_acc({z}, {x}, {y}, {m})", [*X16_UP, *FLOATS]),
        _arithmetic("mul_dst_add({x}, {y}, {m}[[, {o}]])", FLOATS),
        _arithmetic("mul_dst_add_acc({z}, {x}, {y}, {m})", FLOATS),
        Row("{r}, {q} = vf.mull({x}, {y}, {m})", [I32, U32]),
        Row("{k}, {r} = vf.{(addc|subc)}({x}, {y}, {p}, {m})", [I32, U32]),
    ],
    "logic": [
        Row("{r} = vf.{(and_|or_|xor)}({x}, {y}, {m})", [*NUMBERS, *FLOAT8]),
        Row("{r} = vf.not_({x}, {m})", [*INTEGERS, *F16_F32]),
        Row("{r} = vf.{(shift_left|shift_right)}({x}, {(0|1|7|16|33|64|n|n - 9)}, {m})", INTEGERS),
        Row("{r} = vf.{(shift_left|shift_right)}({x}, {y:signed}, {m})", INTEGERS),
        Row("{r} = vf.select({x}, {y}, {m})", [*NUMBERS, pl.DT_BOOL]),
    ],
    "making masks": MAKING_MASKS,
    "combining masks": [
        Row("{k} = vf.{(and_|or_|xor|select)}({p}, {g}, {m})", [U8]),
        Row("{k} = vf.{(not_|move)}({p}, {m})", [U8]),
        Row(f"{{k}} = vf.{{(pack|unpack)}}({{p}}, {PART})", [U8]),
        Row(f"{{k}}, {{l}} = vf.{WEAVE}({{p}}, {{g}}, dtype={{numpy}})", [U8, U16, U32]),
    ],
    "convert": [_astype(*pair, modes) for pair, modes in PAIRS.items()],
    "move": [
        Row("{r} = vf.full({s}, {m}<<, dtype={d}>>)", NUMBERS),
        Row(f"{{o}} = vf.full({{s}}, {{m}}<<, dtype={{d}}>>{MERGING})", NUMBERS),
        Row("{r} = vf.full({x}, {m}, pos=pl.DuplicatePos.{(LOWEST|HIGHEST)})", ANY_DTYPE),
        Row("{o} = vf.move({x}, {m}[[, {o}]])", [*NUMBERS, pl.DT_BOOL]),
        Row("{r} = vf.move({x})", NUMBERS),
        Row("{r} = vf.{(move_merg|move_acc)}({x}, {y}, {m})", NUMBERS),
        Row("{r} = vf.truncate({x}, {m})", FLOATS, arithmetic=True),
        Row(
            "{r:FP16} = vf.muls_cast({x}, {s}, {m}, pl.DT_FP16, "
            "layout=<<pl.CastLayout.>>[[layouts.]]{(ZERO|ONE)}[[, ctrl=ctrl]])",
            [F32],
            arithmetic=True,
        ),
    ],
    "reduce": [
        Row("{r} = vf.{(reduce_max|reduce_min)}({x}, {m})", [*REDUCIBLE, I64, U64], True),
        Row("{r} = vf.{(reduce_max|reduce_min)}({x}, {m}, datablock=True)", REDUCIBLE, True),
        Row("{r:sum} = vf.reduce_sum({x}, {m})", [*REDUCIBLE, I64, U64], True),
        Row("{r:sum} = vf.reduce_sum({x}, {m}, datablock=True)", REDUCIBLE, True),
        Row("{r} = vf.pair_reduce_sum({x}, {m})", F16_F32, True),
    ],
    "rearrange": [
        Row(f"{{r}}, {{q}} = vf.{WEAVE}({{x}}, {{y}})", NUMBERS),
        Row(f"{{r:half}} = vf.pack({{x}}, {PART}<<, dtype={{d:half}}>>)", X16_UP),
        Row(f"{{r:twice}} = vf.unpack({{x}}, {PART}<<, dtype={{d:twice}}>>)", INTEGERS[:6]),
        Row("{r} = vf.unsqueeze({m}, dtype={numpy})", INTEGERS[:6]),
        Row(
            "{r} = vf.arange({count}, {numpy}, "
            "index_order=pl.IndexOrder.{(INCREASE|DECREASE)}_ORDER)",
            [*INTEGERS, *F16_F32],
        ),
        Row("{r} = vf.gather({x}, {y:unsigned})", UP_TO_32),
    ],
    "histogram": [
        Row(f"{{o:UINT16}} = vf.histograms({{x}}, {{b8}}, {BINS}[[, old={{o:UINT16}}]])", [U8]),
        Row(f"{{r:UINT16}} = vf.histogram_acc({{z:UINT16}}, {{x}}, {{b8}}, {BINS})", [U8]),
        # Two halves of the same data, which the compiler counts in one pass.
        Row(
            "\n".join(
                f"{o} = vf.histograms({{x}}, {{b8}}, pl.BinType.BIN{half}, "
                f"pl.HistType.{{(FREQUENCY|ACCUMULATE)}}[[, {o}]])"
                for half, o in enumerate(["{bins}", "{bins2}"])
            ),
            [U8],
        ),
    ],
    "load": [
        _load("NORM|BLK|UNPK4|BRC_B8|BRC_B16|BRC_B32|US_B8|US_B16|DS_B8|DS_B16", ANY_DTYPE),
        _load("UNPK_B8|UNPK_B16|UNPK_B32|E2B_B16|E2B_B32|BRC", NUMBERS),
        _load("DINTLV_B8|DINTLV_B16|DINTLV_B32", NUMBERS, "{r}, {q}"),
        Row(
            f"{{r}} = <<vf.load_align({{t}} + {{at}}>>[[typed(vf.load_blocks({{t}}.at({{at}})]], "
            f"{{m}}, {BLOCKS})[[, {{d}})]]",
            NUMBERS,
        ),
        Row(
            f"{{r}} = <<vf.load_align(aligned, {STEP}, post_update=True, dtype={{d}})>>"
            f"[[typed(vf.load(aligned.step({STEP})), {{d}})]]",
            NUMBERS,
        ),
        Row("{r} = [[typed(]]vf.load({t}<< + >>[[.at]]({few}))[[, {d})]]", NUMBERS),
        Row("{r} = [[typed(]]vf.load({t}<<, >>[[.step]]({few}))[[, {d})]]", NUMBERS),
        Row(
            "<<{u} = vf.load_unalign_init()\nvf.load_unalign_pre({u}, {t})\n>>"
            "{r} = [[typed(]]vf.load_unalign(<<{u}, >>{t}<<, >>[[.step]]({few}))[[, {d})]]",
            NUMBERS,
        ),
        Row("{r} = vf.gather({t}[[.elements]], {index:unsigned}, {m})", sized(2, 4, 8)),
        Row("{r:twice} = vf.gather({t}[[.elements]], {index:UINT16}, {m})", [I8, U8]),
    ],
    "store": [
        _store("NORM|NORM|NORM_B8|NORM_B16|NORM_B32|PACK_B16|PACK_B32|PACK_B64", ANY_DTYPE),
        _store("PACK4|FIRST_ELEMENT|FIRST_ELEMENT_B16", UP_TO_32),
        Row(
            "vf.store_align({t}[[.at({at})]], {x}<<, {y}>>, {m}<<, {at}>>, "
            "dist=pl.StoreDist.{(INTLV|INTLV_B8|INTLV_B16|INTLV_B32)}[[, second={y}]])",
            UP_TO_32,
        ),
        Row(
            "<<vf.store_align({t} + {at}>>[[vf.store_blocks({t}.at({at})]], "
            f"{{x}}, {{m}}, {BLOCKS})",
            NUMBERS,
        ),
        Row(
            f"vf.store_align(aligned[[.step({STEP})]], {{x}}, {{m}}, "
            f"<<{STEP}, post_update=True>>[['NORM']])",
            NUMBERS,
        ),
        Row(
            "<<vf.store_align({t}, {m}, {at}>>[[vf.store_mask({t}.at({at}), {m}]], "
            "dist=pl.StoreDist.{(NORM|PACK)})",
            [U8, U32],
        ),
        Row(
            "for {u} in pl.range(3):\n    <<place = vf.create_addr_reg(96, dtype={d})>>\n"
            "    vf.store_align({t}[[.at(96 * {u})]], {x}, {m}, <<place>>[['NORM']])",
            NUMBERS,
        ),
        Row("vf.store({t}[[.step({few})]], {x}, {few})", NUMBERS),
        Row(
            "<<{u} = vf.unalign_reg_for_store()\n>>"
            "vf.store_unalign({t}[[.step({few})]], {x}, <<{u}, >>{few}<<, post_update=True>>)"
            "<<\nvf.store_unalign_post({t}, {u}, 0)\nvf.mem_bar()>>",
            NUMBERS,
        ),
        Row(
            "[[{t}.elements[:] = ]]vf.scatter({t}[[.elements]], {x}, {index:unsigned}, {m})",
            sized(2, 4, 8),
        ),
    ],
    "squeeze": [
        Row("{r} = vf.squeeze({x}, {m}<<, pl.SqueezeMode.NO_STORE_REG>>)", [*INTEGERS[:6], F32]),
        Row(APPEND, [I32, U32, F32]),
        # Narrow lanes would leave AR misaligned for a later chain of wider ones.
        Row(APPEND + "<<\nvf.clear_spr()>>[[; ar = 0]]", [*INTEGERS[:4], F16]),
        Row("<<vf.clear_spr()>>[[ar = 0]]", [U8]),
    ],
}
WEIGHTS = {"arithmetic": 3, "convert": 2, "making masks": 2, "combining masks": 2, "logic": 2}
