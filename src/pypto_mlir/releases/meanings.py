"""The rows for texts that have one value in one release, and another in the next."""

from enum import Enum

from pypto_mlir.releases.rows import Difference


class Compact(Enum):
    FULL = "is laid out as with compact=0"
    PACKED = "is laid out as with compact=1"
    AS_WRITTEN = "is read at the pitch at which it was written"


OMITTED_COMPACT = Difference(
    "a tile without `compact`",
    (Compact.FULL, Compact.PACKED),
    Compact.AS_WRITTEN,
    "a transfer outside `gemm` meets a valid shape of several strips whose two pitches differ",
    "say compact=1 if the valid shape is set before the tile is written, and compact=0 if not",
)


class MergeOperands(Enum):
    DESTINATION_FIRST = "merges b and d through c into a"
    SOURCES_FIRST = "merges a and b through d into c"


MRGSORT2 = Difference(
    "`pl.mrgsort2(a, b, c, d)`",
    (MergeOperands.DESTINATION_FIRST, MergeOperands.SOURCES_FIRST),
    MergeOperands.SOURCES_FIRST,
    "always",
    "no spelling suits both, so set PYPTO_RELEASE to the release that you build with",
)


class PlainCall(Enum):
    ONE_BLOCK = "starts one block"
    WHOLE_BUDGET = "starts every core"
    BY_STREAM = "starts one block, or the whole budget of a stream that has been given one"


PLAIN_CALL = Difference(
    "a plain call `k(args)`",
    (PlainCall.ONE_BLOCK, PlainCall.WHOLE_BUDGET),
    PlainCall.BY_STREAM,
    "the one block never asks for its index, and updates a tensor atomically or in place",
    "give the block count, as in `k[1](args)`",
)


class ExcessBlocks(Enum):
    REDUCED = "is reduced"
    REFUSED = "fails the launch"
    BY_STREAM = "is reduced, or fails on a stream that has been given a budget"


EXCESS_BLOCKS = Difference(
    "a block count above the number of cores",
    (ExcessBlocks.REDUCED, ExcessBlocks.REFUSED),
    ExcessBlocks.BY_STREAM,
    "it is reduced",
    "choose the count from torch.npu.get_stream_limit(stream), or from get_platform_info()",
)


class IntegerElement(Enum):
    OWN_DTYPE = "keeps its dtype and is computed on in 32 bits or more"
    INT64 = "is an INT64"


INTEGER_ELEMENT = Difference(
    "an integer element that is read",
    (IntegerElement.OWN_DTYPE, IntegerElement.INT64),
    IntegerElement.INT64,
    "an operation gives another value in 32 bits than in 64",
    "add 0 to the element first, which makes it an INT64 in every release",
)


class IntegerMerge(Enum):
    AS_OPERANDS = "takes the dtype that their sum would have"
    LOSSLESS = "takes the smallest dtype that holds both"


INTEGER_MERGE = Difference(
    "a variable that paths give two integer dtypes",
    (IntegerMerge.AS_OPERANDS, IntegerMerge.LOSSLESS),
    IntegerMerge.LOSSLESS,
    "the value that arrives does not fit the dtype of the sum",
    "give it the same dtype on every path",
)


class IntegerDivision(Enum):
    TRUNCATED = "rounds toward zero"
    FLOORED = "rounds down"


INTEGER_DIVISION = Difference(
    "a run-time integer `//` or `%`",
    (IntegerDivision.TRUNCATED, IntegerDivision.FLOORED),
    IntegerDivision.FLOORED,
    "the operands have opposite signs and the remainder is not 0",
    "keep both operands non-negative, for example by adding a multiple of the divisor",
)


class FloatConstant(Enum):
    SIX_DECIMALS = "is rounded to six decimals"
    EXACT = "is exact"


FLOAT_CONSTANT = Difference(
    "a float constant, other than a `scale=`,",
    (FloatConstant.SIX_DECIMALS, FloatConstant.EXACT),
    FloatConstant.EXACT,
    "six decimals change it by more than 1 part in 10,000, as they do 1/1024 and 1e-8",
    "pass it to the kernel as a scalar argument",
)


class Truncation(Enum):
    TOWARD_ZERO = "rounds toward zero"
    NEAREST_EVEN = "rounds to nearest even"


TRUNCATE = Difference(
    "`vf.truncate` without `round_mode`",
    (Truncation.TOWARD_ZERO, Truncation.NEAREST_EVEN),
    Truncation.TOWARD_ZERO,
    "the two differ in an active lane",
    "give round_mode= (2026.12 only), or convert to integers and back with vf.astype",
)


class NarrowSum(Enum):
    WRAPS = "wraps to 16 bits"
    WIDENS = "widens to 32 bits"


NARROW_SUM = Difference(
    "`vf.reduce_sum` of 16-bit integers",
    (NarrowSum.WRAPS, NarrowSum.WIDENS),
    NarrowSum.WIDENS,
    "a sum does not fit 16 bits",
    "widen the lanes with vf.unpack or vf.astype before summing them",
)


class PackedAxis(Enum):
    BYTES = "counts bytes"
    ELEMENTS = "counts elements"
    BY_USE = "counts bytes if the tensor reaches `pl.set_stride`, and elements if not"


PACKED_AXIS = Difference(
    "the last axis of a 4-bit tensor",
    (PackedAxis.BYTES, PackedAxis.ELEMENTS),
    PackedAxis.BY_USE,
    "never",
    "set PYPTO_RELEASE to the release that you build with",
)

DIFFERENCES = tuple(row for row in list(globals().values()) if isinstance(row, Difference))
