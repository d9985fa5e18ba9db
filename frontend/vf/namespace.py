"""`vf`: the operations of a vector function."""

from typing import Any as _Any

from pypto_mlir.frontend.operation import missing_name as _missing_name

from .addressing import *
from .arithmetic import *
from .compare import *
from .composite import *
from .convert import *
from .gather import *
from .histogram import *
from .logic import *
from .mask import *
from .math import *
from .memory import *
from .move import *
from .rearrange import *
from .reduce import *
from .special import *
from .squeeze import *
from .unaligned import *

_UNSUPPORTED = """
    abs_sub addc adds arange astype axpy axpy_acc clear_spr create_addr_reg de_interleave div exp
    exp_sub gather get_mask_spr interleave leaky_relu ln load load_unalign load_unalign_init
    load_unalign_pre log log10 log2 mask_gen_with_reg_tensor max maxs mem_bar min mins move mul
    mul_add_dst mul_add_dst_acc mul_dst_add mul_dst_add_acc mull muls muls_cast neg pack
    pair_reduce_sum prelu reduce_max reduce_min reduce_sum relu scatter sqrt squeeze
    squeeze_store_unalign squeeze_store_unalign_post store store_unalign store_unalign_post sub
    subc subs truncate unalign_reg_for_store unpack unsqueeze
"""


def __getattr__(name: str) -> _Any:
    raise _missing_name("vf", name, globals(), _UNSUPPORTED)
