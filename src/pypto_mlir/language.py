"""The kernel language: `import pypto_mlir.language as pl`."""

from typing import Any as _Any

from pypto_mlir.runtime.host.importing import importing as _importing

with _importing():
    from pypto_mlir import vendor_errors as parser
    from pypto_mlir.dialects.dtypes import DataType
    from pypto_mlir.dialects.pl import CrossCoreSyncMode, PipeType, SaturationFlagMode, SyncCoreType
    from pypto_mlir.dialects.vf import (
        BinType,
        CastLayout,
        DataCopyMode,
        DuplicatePos,
        HistType,
        IndexOrder,
        LoadDist,
        MaskPattern,
        MaskWidth,
        MemBarMode,
        PackPart,
        SaturateMode,
        SqueezeMode,
        StoreDist,
        VFRoundMode,
    )
    from pypto_mlir.frontend import annotations as _annotations
    from pypto_mlir.frontend.annotations import MemRef, Ptr, Tensor, Tile
    from pypto_mlir.frontend.operation import missing_name as _missing_name
    from pypto_mlir.frontend.pl import distribute, mutex, pipeline, system
    from pypto_mlir.frontend.pl.accumulator import *
    from pypto_mlir.frontend.pl.aicpu import *
    from pypto_mlir.frontend.pl.arithmetic import *
    from pypto_mlir.frontend.pl.arrays import *
    from pypto_mlir.frontend.pl.atomics import *
    from pypto_mlir.frontend.pl.broadcast import *
    from pypto_mlir.frontend.pl.compare import *
    from pypto_mlir.frontend.pl.composite import *
    from pypto_mlir.frontend.pl.control import *
    from pypto_mlir.frontend.pl.convert import *
    from pypto_mlir.frontend.pl.convolution import *
    from pypto_mlir.frontend.pl.debug import *
    from pypto_mlir.frontend.pl.gather import *
    from pypto_mlir.frontend.pl.gemm import *
    from pypto_mlir.frontend.pl.histogram import *
    from pypto_mlir.frontend.pl.matmul import *
    from pypto_mlir.frontend.pl.memory import *
    from pypto_mlir.frontend.pl.move import *
    from pypto_mlir.frontend.pl.rearrange import *
    from pypto_mlir.frontend.pl.reduce import *
    from pypto_mlir.frontend.pl.scalar import *
    from pypto_mlir.frontend.pl.sort import *
    from pypto_mlir.frontend.pl.special import *
    from pypto_mlir.frontend.pl.structs import *
    from pypto_mlir.frontend.pl.system import CacheLine, DcciDst, HF32RoundMode, SyncAllMode
    from pypto_mlir.frontend.pl.tensor_lists import *
    from pypto_mlir.frontend.pl.tiles import *
    from pypto_mlir.frontend.pl.tiles import TensorLayout
    from pypto_mlir.frontend.pl.tuning import MemDsb, get_cycle, mark_stamp
    from pypto_mlir.frontend.pl.views import *
    from pypto_mlir.frontend.simt import namespace as simt
    from pypto_mlir.frontend.values import Scalar
    from pypto_mlir.frontend.vf import namespace as Vf
    from pypto_mlir.frontend.vf.operands import MergeMode
    from pypto_mlir.runtime.jit import inline, jit, vector_function
    from pypto_mlir.runtime.jit_options import SkCap
    from pypto_mlir.runtime.launch.tensor_lists import make_list_tensor_desc

vf = Vf

DYNAMIC, STATIC = _annotations.Extent
Input, Output = _annotations.Direction
Layout = TensorLayout
ND, DN, NZ, ZN, NN, ZZ, NC1HWC0, NDC1HWC0, FRACTAL_Z, FRACTAL_Z_3D, NCHW, NCDHW = Layout

DT_BOOL = DataType.BOOL
DT_INT4, DT_UINT4 = DataType.INT4, DataType.UINT4
DT_INT8, DT_UINT8 = DataType.INT8, DataType.UINT8
DT_INT16, DT_UINT16 = DataType.INT16, DataType.UINT16
DT_INT32, DT_UINT32 = DataType.INT32, DataType.UINT32
DT_INT64, DT_UINT64 = DataType.INT64, DataType.UINT64
DT_FP16, DT_BF16, DT_FP32 = DataType.FP16, DataType.BF16, DataType.FP32
DT_FP8E4M3FN, DT_FP8E5M2, DT_FP8E8M0 = DataType.FP8E4M3FN, DataType.FP8E5M2, DataType.FP8E8M0
DT_FP4, DT_FP4E2M1, DT_FP4E1M2 = DataType.FP4, DataType.FP4E2M1, DataType.FP4E1M2
DT_HF8, DT_HF4 = DataType.HF8, DataType.HF4


def __getattr__(name: str) -> _Any:
    raise _missing_name("pl", name, globals())
