"""Aligned loads and stores of registers and masks."""

from typing import Any

from xdsl.ir import SSAValue

from pypto_mlir.dialects import pl, vf
from pypto_mlir.dialects.dtypes import DataType
from pypto_mlir.dialects.vf import DataCopyMode, LoadDist, MemBarMode, StoreDist
from pypto_mlir.errors import InvalidArgument, InvalidType
from pypto_mlir.frontend import scalars
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import call_form, current_target, vf_operation
from pypto_mlir.frontend.values import Mask, Number, Register, describe
from pypto_mlir.frontend.vf.addressing import Address, BaseAndOffset, Offset, advance, locate
from pypto_mlir.frontend.vf.operands import cast_mask

__all__ = ["load_align", "mem_bar", "store_align"]


def _stride(value: Number, role: str) -> Number:
    """A count of blocks, which has 16 unsigned bits."""
    if not scalars.dtype_of(value).is_int():
        raise InvalidType(f"{role} must be an integer scalar, but got {describe(value)}")
    scalars.check_fits(value, DataType.UINT16)
    return scalars.convert(value, DataType.UINT16)


def _locate_blocks(
    tile: Address, block_stride: Number, repeat_stride: Number, post_update: bool
) -> tuple[BaseAndOffset, SSAValue]:
    stride = scalars.materialize(_stride(block_stride, "block_stride"), DataType.UINT16)
    if not post_update:
        return locate(tile), stride
    return advance(tile, _stride(repeat_stride, "repeat_stride"), pl.BLOCK_BYTES), stride


def _loads_a_mask(dist: LoadDist, is_reg: bool | None) -> bool:
    if dist is LoadDist.NORM and is_reg is not None:
        return not is_reg
    resamples = dist in (LoadDist.US, LoadDist.DS)
    if resamples and is_reg is False:
        return True
    held = current_target.get().held_values()
    if any(isinstance(value, Register) for value in held):
        return False
    return resamples or any(isinstance(value, Mask) for value in held)


def _nominal_of_target() -> DataType:
    held = current_target.get().held_values()
    nominals = {value.nominal for value in held if isinstance(value, Mask)}
    return nominals.pop() if len(nominals) == 1 else DataType.UINT32


def _check_targets(count: int, mode: str) -> None:
    names = current_target.get().names
    if (len(names) or 1) != count:
        wanted = "two registers: assign them to two different names" if count > 1 else "one result"
        raise InvalidArgument(f"vf.load_align with {mode} gives {wanted}")


@vf_operation(mask="offset", preg="offset")
def load_align(
    tile: Address,
    offset: Offset | Mask = 0,
    *,
    dist: LoadDist = LoadDist.NORM,
    dtype: DataType | None = None,
    post_update: bool = False,
    block_stride: Number = 0,
    repeat_stride: Number = 0,
    data_copy_mode: DataCopyMode = DataCopyMode.NORM,
    is_reg: bool | None = None,
) -> Register | Mask | tuple[Register, Register]:
    """A register filled from memory as `dist` says; two for `DINTLV_*`. `dtype` relabels the bits.

    `offset` counts the tile's elements, or is `[row, column]` or an address register. With
    `post_update` the load works at the pointer's cursor, and `offset` is the cursor's step.

    In block mode the second argument is a mask. Blocks lie `block_stride` blocks apart, and the
    cursor's step is `repeat_stride` blocks.

    The result is a mask if the target name holds one, or if it is new and `dist` is `US` or `DS`.
    With `NORM`, `is_reg` can say instead: False loads a mask, and True data.
    """
    builder, register = emitter(), vf.RegType(dtype or tile.dtype)
    in_blocks = data_copy_mode is not DataCopyMode.NORM
    if is_reg is False and (in_blocks or dist.family == "DINTLV"):
        raise InvalidArgument(
            f"vf.load_align cannot load a mask with {(data_copy_mode if in_blocks else dist).name}"
            "; leave out is_reg=False"
        )
    if in_blocks:
        _check_targets(1, data_copy_mode.name)
        if _loads_a_mask(LoadDist.NORM, is_reg):
            raise InvalidArgument(
                "vf.load_align cannot load a mask in block mode, and its target holds a mask; "
                "assign the data to another name"
            )
        if not isinstance(offset, Mask):
            raise InvalidArgument(
                "vf.load_align in block mode takes a mask as its second argument, not an offset; "
                "move the start with `tile + n`"
            )
        address, stride = _locate_blocks(tile, block_stride, repeat_stride, post_update)
        return Register(builder.value(vf.LoadBlocksOp, *address, stride, offset.ssa, to=register))
    if isinstance(offset, Mask):
        raise InvalidArgument("vf.load_align takes a mask only in block mode")
    address = locate(tile, offset, post_update)
    if _loads_a_mask(dist, is_reg):
        mask = builder.value(vf.LoadMaskOp, *address, dist=dist, to=vf.mask_type(0))
        return Mask(mask, dtype or _nominal_of_target())
    if dist.family == "DINTLV":
        _check_targets(2, dist.name)
        even, odd = builder.op(vf.LoadPairOp, *address, dist=dist, to=[register, register]).results
        return Register(even), Register(odd)
    _check_targets(1, dist.name)
    return Register(builder.value(vf.LoadAlignOp, *address, dist=dist, to=register))


@call_form("vf.store_align", mask="preg")
def _store_register(
    tile: Address,
    src: Register,
    preg: Mask,
    offset: Offset = 0,
    *,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
) -> None:
    mask = None if dist.family == "FIRST_ELEMENT" else cast_mask(preg, dist.unit(src.dtype))
    emitter().op(vf.StoreAlignOp, *locate(tile, offset, post_update), src.ssa, mask, dist=dist)


@call_form("vf.store_align of two registers", mask="preg")
def _store_pair(
    tile: Address,
    src0: Register,
    src1: Register,
    preg: Mask,
    offset: Offset = 0,
    *,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
) -> None:
    emitter().op(vf.StorePairOp, *locate(tile, offset, post_update), src0.ssa, src1.ssa, dist=dist)


@call_form("vf.store_align of a mask")
def _store_mask(
    tile: Address,
    src: Mask,
    offset: Offset = 0,
    *,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
) -> None:
    emitter().op(vf.StoreMaskOp, *locate(tile, offset, post_update), src.ssa, dist=dist)


@call_form("vf.store_align in block mode", mask="preg")
def _store_blocks(
    tile: Address,
    src: Register,
    preg: Mask,
    block_stride: Number = 0,
    repeat_stride: Number = 0,
    *,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
) -> None:
    address, stride = _locate_blocks(tile, block_stride, repeat_stride, post_update)
    emitter().op(vf.StoreBlocksOp, *address, src.ssa, stride, cast_mask(preg, src.dtype.size))


@vf_operation()
def store_align(
    tile: Address,
    src: Register | Mask | None = None,
    *operands: Register | Mask | Offset,
    dist: StoreDist = StoreDist.NORM,
    post_update: bool = False,
    data_copy_mode: DataCopyMode | None = DataCopyMode.NORM,
    block_stride: Number | None = None,
    repeat_stride: Number | None = None,
    **named_operands: Any,
) -> None:
    """Writes active lanes as `dist` says, and leaves the other bytes alone. The forms are:

    - `(tile, src, preg, offset=0)`;
    - `(tile, src0, src1, preg, offset=0)`, with an `INTLV` distribution, which ignores `preg`;
    - `(tile, mask, offset=0)`, which writes the mask's bits;
    - `(tile, src, preg, block_stride=0, repeat_stride=0)`, in `DATA_BLOCK_COPY` mode.

    Offsets, strides and `post_update` are as for `load_align`.
    """
    keywords = {"dist": dist, "post_update": post_update, **named_operands}
    if src is None:
        src = keywords.pop("src0" if "src0" in keywords else "mask", None)
    is_pair = "src1" in keywords or (bool(operands) and isinstance(operands[0], Register))
    if data_copy_mode in (None, DataCopyMode.NORM):
        form = _store_mask if isinstance(src, Mask) else _store_pair if is_pair else _store_register
        return form(tile, src, *operands, **keywords)
    if data_copy_mode is not DataCopyMode.DATA_BLOCK_COPY:
        raise InvalidArgument(
            "vf.store_align takes NORM or DATA_BLOCK_COPY as its data_copy_mode, "
            f"but got {describe(data_copy_mode)}"
        )
    if is_pair or isinstance(src, Mask):
        found = "two" if is_pair else "a mask"
        raise InvalidArgument(f"vf.store_align in block mode writes one data register, not {found}")
    strides = {"block_stride": block_stride, "repeat_stride": repeat_stride}
    keywords |= {name: stride for name, stride in strides.items() if stride is not None}
    return _store_blocks(tile, src, *operands, **keywords)


@vf_operation()
def mem_bar(*, mode: MemBarMode = MemBarMode.VST_VLD) -> None:
    """Orders earlier accesses of one kind before later ones of another, as a CPU does anyway."""
    emitter().op(vf.MemBarOp, mode=mode)
