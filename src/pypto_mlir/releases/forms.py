"""The rows for forms that some release refuses, or is not known to build.

A row that no release refuses and that draws no warning is there for the manual alone.
"""

from collections.abc import Callable
from dataclasses import replace

from pypto_mlir.releases.rows import Form, Support

YES, NO, UNKNOWN = Support

TOPICS: dict[str, list[Form]] = {}
"""Every row, under its heading in the manual."""


def _topic(heading: str) -> Callable[..., Form]:
    def add(*cells: Support | str, is_doubtful: bool = False) -> Form:
        support = tuple(cell for cell in cells if isinstance(cell, Support))
        subject, portable = (cell for cell in cells if isinstance(cell, str))
        TOPICS.setdefault(heading, []).append(Form(support, subject, portable, is_doubtful))
        return TOPICS[heading][-1]

    return add


# fmt: off
_row = _topic("Parameters and the Python subset")
NAMED_ANNOTATION = _row(NO, NO,
    "a name that stands for a parameter's whole annotation",
    "spell out `pl.Tensor[...]`, `pl.Ptr[...]` or `pl.DT_*` in the signature")
HALF_FLOAT_PARAMETER = _row(NO, UNKNOWN,
    "an FP16 or BF16 scalar parameter", "make it `pl.DT_FP32`", is_doubtful=True)
PARAMETER_NAMED_HALF = _row(UNKNOWN, UNKNOWN,
    "a parameter named `half` beside FP16 data",
    "rename it, since that is the type's name in the generated C++", is_doubtful=True)
CAPTURED_TILE_TYPE = _row(NO, NO,
    "a `pl.TileType` that was built outside the kernel",
    "build it in the kernel or in a helper, with keywords")
CONDITIONAL_TILE_TYPE = _row(NO, NO,
    "a `pl.TileType` as an arm of `a if c else b`", "choose it with an `if` statement")
POSITIONAL_TILE_TYPE = _row(NO, NO,
    "positional arguments to `pl.TileType`",
    "use the keywords `shape=`, `dtype=` and `target_memory=`")
_row(UNKNOWN, UNKNOWN,
    "a captured string or `None` as a value of its own, and `compact=None`", "leave it out")
HELPER_KEYWORDS = _row(NO, NO,
    "keyword arguments to a helper or a vector function", "pass them by position")
HELPER_PARAMETER_KINDS = _row(NO, NO,
    "keyword-only and positional-only parameters of a helper or a vector function",
    "take the `*` or `/` out of its definition, and pass the arguments by position")
COMPUTED_CONST = _row(NO, NO,
    "`pl.const` of anything but a literal", "write the number itself, as in `pl.const(-1, dtype)`")
NONE_TEST = _row(NO, NO,
    "`is None` and `is not None` on anything but a plain name",
    "assign it to a name first, as in `p = env.p`")
CHAINED_COMPARISON = _row(NO, NO,
    "a chained comparison", "join two comparisons with `and`")
RUN_TIME_POWER = _row(NO, NO,
    "`**` with a run-time operand", "multiply with `*`, or for a power of two shift with `<<`")
MIXED_TUPLE = _row(NO, NO,
    "a run-time index into a tuple of scalars of different dtypes", "give them one dtype")
UNEQUAL_MUTEX_IDS = _row(NO, NO,
    "a run-time choice between tiles that have different numbers of mutex ids",
    "give them equally many ids")
_row(YES, UNKNOWN,
    "a read of a name that only some paths assign", "assign it before the branch or loop")
NON_FINITE_CONSTANT = _row(NO, YES,
    "an infinite or NaN float constant", "use a large finite one, such as 3.0e38")

_row = _topic("Inside a vector function")
NESTED_REGISTER_OP = _row(NO, NO,
    "a register op as an argument of another call", "assign its result to a name first")
RETYPED_REGISTER = _row(NO, NO,
    "one name for registers of two dtypes, or for a mask and for data", "use a new name")
CONDITIONAL_ALIAS = _row(UNKNOWN, NO,
    "`y = other` of registers in a run-time `if`, when `y` is read after it",
    "copy with `y = vf.move(other)`")
UNDECLARED_CARRY = _row(NO, NO,
    "a carry or borrow that goes to a name which holds no mask yet",
    "assign `vf.create_mask(...)` to the name first")
POSITIONAL_DTYPE = _row(NO, NO,
    "a `dtype` by position for `astype`, `muls_cast`, `bit_cast`, `pack` or `unpack`",
    "write `dtype=`")
CONSTANT_FLOAT_DIVISION = _row(YES, NO,
    "scalar `/`, and `//` or `%` with a float, between constants in a vector function",
    "compute it outside the function")
FLOAT_DIVISION = _row(UNKNOWN, NO,
    "scalar `/`, and `//` or `%` with a float, in a vector function",
    "compute it in the caller, and pass it in")
VECTOR_WHILE = _row(UNKNOWN, NO,
    "`while` in a vector function", "use `for` with `pl.range`")
RUN_TIME_STEP = _row(UNKNOWN, NO,
    "a run-time step of `pl.range` in a vector function",
    "count trips with a constant step, and multiply")
VECTOR_CONDITIONAL = _row(UNKNOWN, NO,
    "`a if c else b` with a run-time `c` in a vector function", "use an `if` statement")
_row(YES, UNKNOWN,
    "`a if c else b` with a constant `c` in a vector function", "use an `if` statement")
VECTOR_ASTYPE = _row(NO, NO,
    "`pl.astype` in a vector function", "convert in the caller")
VECTOR_SLICE = _row(NO, NO,
    "a tile slice in a vector function", "slice in the caller, or write `tile + offset`")
MERGING_MODE = _row(YES, NO,
    "`MERGING` on `vf.full`, `vf.add`, `vf.max` and `vf.min`", "merge with `vf.select`")
SIGNED_SCATTER = _row(NO, UNKNOWN,
    "`vf.scatter` of INT32 data", "`vf.bit_cast` it to UINT32", is_doubtful=True)
_row(YES, UNKNOWN,
    "register operands by keyword, and other options by position",
    "give operands by position and options by keyword")

_row = _topic("Tiles and transfers")
FIXED_VALID_SHAPE = _row(NO, NO,
    "`pl.set_validshape` on a tile whose type fixes an axis of `valid_shape`",
    "declare `valid_shape=[-1, -1]`, or leave it out")
COLUMN_OPERAND = _row(NO, NO,
    "a DN operand, such as a `[R, 1]` tile, of an elementwise op between tiles or a unary math op",
    "compute on a `[1, R]` tile at the same address")
_row(UNKNOWN, UNKNOWN,
    "a DN operand of arithmetic with a scalar, `neg`, `recip`, `expands` or `cast`",
    "compute on a `[1, R]` tile at the same address")
EXTRACT_INTO_DN = _row(NO, NO,
    "a move from Acc with an offset into a DN tile", "leave out the offset, or move to an ND tile")
SCALED_EXTRACT = _row(YES, NO,
    "a move from Acc to Vec with both an offset and `scale`, one of which the device drops",
    "move without the offset, or scale on the vector cores")
MISPLACED_SCALE_SLOT = _row(YES, NO,
    "a group of MX scale tiles with a slot that is not at the address of its data's slot `>> 4`",
    "put each slot at a sixteenth of the address of the same slot of the data")
RETYPING_MAT_LOAD = _row(NO, YES,
    "a load into Mat from a tensor of another dtype",
    "give the tensor the tile's dtype, in its annotation or with `pl.make_tensor`")
SCALE_TILE_WITH_RELU = _row(NO, YES,
    "a store with both a scale tile and `relu_pre_mode`", "use a scalar scale")
SCALE_TILE_WITH_PHASE = _row(NO, YES,
    "a store with both a scale tile and `phase`", "use a scalar scale")
SCALE_TO_UINT8 = _row(NO, YES,
    "`scale` with a UINT8 result", "convert to INT8")
SCALE_TO_BF16 = _row(NO, YES,
    "`scale` with a BF16 result", "convert to FP16")
ACC_TO_MAT = _row(NO, YES,
    "a move from Acc to Mat", "store the Acc tile to a tensor, and load that")
_row(UNKNOWN, YES,
    "`pl.expands` on a Mat tile", "load the values")
DUMP_WITHOUT_WORKSPACE = _row(NO, YES,
    "`pl.dump_data` of an Acc tile without `workspace`", "pass a tensor to copy it to")
_row(UNKNOWN, YES,
    "`pl.dump_data` of a Mat, Bias or Scaling tile", "print the tensor that it is loaded from")
REINTERPRETED_SLOT = _row(NO, NO,
    "`pl.reinterpret` of a slot that is chosen at run time",
    "reinterpret the group, and take the slot from that")
GEMM_ON_SLOT = _row(NO, NO,
    "`pl.gemm` with `trans_a`, `trans_b` or `splitn` on a slot that is chosen at run time",
    "index the group with a constant; or, for a `trans_` flag, reinterpret the group as ZN")
INIT_OUTPUT_PLACEMENT = _row(NO, NO,
    "`pl.init_output` where a cube core would run it, or in a kernel with no vector section",
    "put it under `with pl.section_vector():`")
FP8_ROUNDING = _row(YES, NO,
    "`pl.cast` from FP32 to FP8 with a mode other than `CAST_RINT` or `CAST_NONE`",
    "say `CAST_RINT`, which is what the hardware does")
AUTOMATIC_MUTEX_IDS = _row(NO, YES,
    '`mutex_ids="auto"`', "list the ids")
_row(YES, UNKNOWN,
    "`tmp` of `argmax` and `argmin`", "pass it")
ARGMAX_WITHOUT_TMP = _row(NO, YES,
    "`argmax` or `argmin` without `tmp`", "pass a scratch tile as the third argument")
_row(UNKNOWN, YES,
    "the later dtypes, shapes and kinds of operand of older calls", "keep to the older ones")
_row(YES, UNKNOWN,
    "the `row_*` and `col_*` names, and other older spellings", "use the documented form")

_row = _topic("SIMT code")
SIMT_MODE = _row(NO, YES,
    '`pl.vector_function(mode="simt")`',
    "define it with `pl.simt.function`, and launch an entry with `pl.simt.launch`")
SIMT_KEYWORDS = _row(NO, YES,
    "keyword arguments to a SIMT function, or to a helper that one calls", "pass them by position")

_row = _topic("Pipelined kernels")
STAGE_OUTSIDE_LOOP = _row(NO, NO,
    "a pipelined kernel with no stage call in a `pl.range` loop",
    "put the stages under `for _ in pl.range(1):`")
STAGE_OUTSIDE_SECTION = _row(NO, NO,
    "a stage call outside a section", "call it in a cube or vector section")
STAGES_ON_ONE_CORE = _row(NO, NO,
    "two consecutive stages on one kind of core", "join them into one stage")
SHARED_GROUP_USERS = _row(NO, NO,
    "a shared group that is not used by exactly one cube stage and one vector stage",
    "use one group for each handover")
SHARED_GROUP_TOO_SHORT = _row(UNKNOWN, NO,
    "a shared group with fewer slots than its stages' delays need", "give it more slots")
DISTANT_STAGES = _row(UNKNOWN, NO,
    "a shared group whose two stages are not neighbours", "relay the data through those between")
REPEATED_STAGE = _row(UNKNOWN, NO,
    "one stage called twice in a loop", "make the second call to a second function")
STATEMENT_BETWEEN_STAGES = _row(UNKNOWN, NO,
    "a statement between two stages", "move it before the first stage, or into one")
RETURN_IN_PIPELINE = _row(UNKNOWN, NO,
    "`return` in a pipelined loop or in one around it", "use `break`")
INLINE_SLOT = _row(NO, NO,
    "a slot of a shared group that a stage does not assign straight to a name",
    "write `slot = group.next()` on a line of its own")
UNSPELT_TARGET_MEMORY = _row(NO, NO,
    "a shared group whose `pl.TileType` does not spell `target_memory=pl.MemorySpace.X`",
    "spell it out")
_row(YES, UNKNOWN,
    "`PipelineConfig(sync_only=True)`", "there is no other spelling; 2026.12 has `preload=0`")
# fmt: on

NAMES: dict[str, Form] = {}
"""The row of each function, enum, `pl.Enum.MEMBER` and `function(keyword=)` that is not in all."""

_row = _topic("Names and keywords")


def _names(*cells: Support | str, is_doubtful: bool = False) -> None:
    """Adds a row for names, which are given as one text with spaces between them."""
    *support, text, portable = cells
    names = str(text).split()
    subject = ", ".join(f"`{name}`" for name in names)
    row = _row(*support, subject, portable, is_doubtful=is_doubtful)
    NAMES.update({name: replace(row, subject=f"`{name}`") for name in names})


_NO_OTHER_SPELLING = "it has no older spelling, and needs 2026.12"

# fmt: off
_names(NO, YES, "pl.astype", "convert with an annotation, as in `y: pl.DT_INT32 = x`")
_names(NO, YES, "pl.scalar_abs abs", "write `pl.max(x, -x)`")
_names(NO, YES, "pl.ceildiv", "write `(a + b - 1) // b`")
_names(NO, YES, "pl.array", "use an array field of a `pl.struct`")
_names(NO, YES, "pl.reinterpret", "make a second tile or group at the same address")
_names(NO, YES, "pl.init_output", "fill a tile with `pl.expands`, and store that")
_names(NO, YES, "pl.tensor_view", "use `pl.make_tensor` on `pl.addptr`, with strides")
_names(NO, YES, "pl.gemm pl.gemm_mx", "write out the moves and the products")
_names(NO, YES, "pl.expand_add", "use `pl.expand_sub` with the negated values")
_names(NO, YES, "pl.expand_expdif", "use `pl.expand_sub` and `pl.exp`")
_names(NO, YES, "pl.jit(mode=) pl.jit(max_threads=)",
    "leave it out of an ordinary kernel; the other kinds need 2026.12")
_names(NO, YES, "pl.Layout", "write `pl.TensorLayout`")
_names(NO, YES, "vf.squeeze_store_unalign vf.squeeze_store_unalign_post",
    "use `vf.store_unalign` with `post_update=True`, and `vf.store_unalign_post`, with no stride")
_names(NO, YES, "vf.axpy_acc vf.mul_add_dst_acc vf.mul_dst_add_acc",
    "use the form without `_acc`, which reads the name that it is assigned to")
_names(NO, YES, "vf.histogram_acc",
    "use `vf.histograms`, which reads the name that it is assigned to")
_names(NO, YES, "vf.truncate(round_mode=)",
    "convert to integers and back with `vf.astype`, which takes a `round_mode`")
_names(NO, YES, "pl.move(phase=) pl.insert(phase=)",
    "leave it out, and out of the products that write the tile")
_names(NO, YES, "vf.move_merg vf.move_acc", "use `vf.select`")
_names(NO, YES, "vf.load_align(is_reg=)", "assign `vf.create_mask(...)` to the name to load a mask")
_names(NO, YES,
    "pl.StoreDist.NORM_B8 pl.StoreDist.NORM_B32 pl.StoreDist.FIRST_ELEMENT_B8 "
    "pl.StoreDist.FIRST_ELEMENT_B16 pl.StoreDist.FIRST_ELEMENT_B32 pl.StoreDist.PACK_B16 "
    "pl.StoreDist.PACK_B32 pl.StoreDist.PACK_B64 pl.StoreDist.PACK4_B32 pl.StoreDist.INTLV_B8 "
    "pl.StoreDist.INTLV_B16",
    "use the member without a suffix, on a register of that width")
_names(NO, YES,
    "pl.Input pl.Output pl.jit(sanitizer=) pl.jit(sk_cap=) pl.SkCap pl.jit(schedmode=) "
    "pl.vector_function(mode=) pl.load(l2_cache_mode=) pl.load_tile(l2_cache_mode=) "
    "pl.store(l2_cache_mode=) pl.store_tile(l2_cache_mode=) pl.TLoadL2Hint pl.TStoreL2Hint "
    "pl.dump_data(logical_order=) pl.mark_stamp pl.system.nop pl.system.icache_preload "
    "pl.system.dsb pl.MemDsb pl.system.wait_pre_task_end pl.system.set_next_task_start",
    "leave it out, which changes no result")
_names(NO, YES,
    "pl.numel pl.floor pl.ceil pl.get_cycle pl.atomic_add "
    "pl.atomic_sub pl.atomic_exch pl.atomic_max pl.atomic_min pl.atomic_and pl.atomic_or "
    "pl.atomic_xor pl.atomic_inc pl.atomic_dec pl.atomic_cas pl.atomic_load pl.atomic_store "
    "pl.dynamic_input_ptr pl.dynamic_input_dim pl.make_list_tensor_desc pl.prod pl.get_ctrl_spr "
    "pl.set_ctrl_spr pl.reset_ctrl_spr pl.get_saturation_flag pl.set_saturation_flag "
    "pl.SaturationFlagMode pl.insert(relu_pre_mode=) pl.insert(scale=) pl.matmul_mx(bias_tile=) "
    "pl.system.enable_hf32 pl.system.disable_hf32 pl.system.set_hf32_round_mode pl.HF32RoundMode "
    "pl.img2col pl.Img2ColConfig pl.NC1HWC0 pl.NDC1HWC0 pl.FRACTAL_Z pl.FRACTAL_Z_3D pl.NCHW "
    "pl.NCDHW pl.simt.nop pl.simt.this_thread_block pl.simt.this_grid pl.simt.tiled_partition "
    "pl.simt.coalesced_threads pl.simt.binary_partition",
    _NO_OTHER_SPELLING)
_names(UNKNOWN, YES, "pl.rem pl.or_ pl.not_ pl.ReduceMode pl.CompareMode", _NO_OTHER_SPELLING)
_names(YES, NO,
    "pl.make_tile(size=) pl.system.sync_all(workspaces=) pl.system.sync_all(mode=) pl.SyncAllMode "
    "pl.system.mutex_lock(mode=) pl.system.mutex_lock(max_mutex_id=) "
    "pl.system.mutex_lock(mutex_ids=) pl.system.mutex_unlock(mode=) "
    "pl.system.mutex_unlock(max_mutex_id=) pl.system.mutex_unlock(mutex_ids=) pl.Tile",
    "leave it out")
_names(YES, NO, "pl.set_stride", "use `pl.make_tensor` with strides")
_names(YES, NO, "pl.addc", "use `pl.add` twice")
_names(YES, UNKNOWN, "pl.constexpr", "write the bare condition", is_doubtful=True)
_names(NO, NO,
    "pl.load(tile_dims=) pl.load_tile(tile_dims=) pl.store(tile_dims=) pl.store_tile(tile_dims=)",
    "write `order=`")
_names(NO, NO,
    "pl.store(pre_quant_scalar=) pl.store_tile(pre_quant_scalar=) pl.move(pre_quant_scalar=)",
    "give the number that has those FP32 bits as `scale=`")
_names(NO, NO, "pl.make_tensor(depth=) pl.make_tensor(fwd_ids=) pl.make_tensor(bwd_ids=)",
    "pass the data between stages in a tile group")
# fmt: on
