"""Histograms of byte values."""

from pypto_mlir.dialects import vf
from pypto_mlir.dialects.vf import BinType, HistType
from pypto_mlir.frontend.emission import emitter
from pypto_mlir.frontend.operation import vf_operation
from pypto_mlir.frontend.values import Mask, Register
from pypto_mlir.frontend.vf.operands import cast_mask, old_register

__all__ = ["histogram_acc", "histograms"]


def _histogram(
    acc: Register, src: Register, preg: Mask, bin_type: BinType, hist_type: HistType
) -> Register:
    # A mask known to be for other lanes is left as it is, for the verifier to refuse.
    mask = preg.ssa if preg.spacing else cast_mask(preg, 1)
    options = {"bin_type": bin_type, "hist_type": hist_type}
    return Register(emitter().value(vf.HistogramsOp, acc.ssa, src.ssa, mask, to=vf.BINS, **options))


@vf_operation()
def histograms(
    src: Register,
    preg: Mask,
    /,
    *,
    bin_type: BinType = BinType.BIN0,
    hist_type: HistType = HistType.ACCUMULATE,
) -> Register:
    """Adds 128 bins of a histogram of the active UINT8 lanes to the assigned UINT16 register.

    BIN0 has the values 0..127 and BIN1 128..255. FREQUENCY counts each value; ACCUMULATE counts
    everything up to it, so BIN1 includes the values below 128.
    """
    return _histogram(
        old_register("vf.histograms adds to its target"), src, preg, bin_type, hist_type
    )


@vf_operation()
def histogram_acc(
    acc: Register,
    src: Register,
    preg: Mask,
    /,
    *,
    bin_type: BinType = BinType.BIN0,
    hist_type: HistType = HistType.ACCUMULATE,
) -> Register:
    """`acc` plus 128 bins of a histogram, counted as in `histograms`. `acc` keeps its value."""
    return _histogram(acc, src, preg, bin_type, hist_type)
