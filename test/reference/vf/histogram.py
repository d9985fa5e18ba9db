import numpy as np


def histograms(src, mask, bin_type, hist_type, old):
    values = np.arange(128)[:, None] + {"BIN0": 0, "BIN1": 128}[bin_type]
    counted = src[mask] == values if hist_type == "FREQUENCY" else src[mask] <= values
    return old + counted.sum(axis=1).astype(np.uint16)


def histogram_acc(acc, src, mask, bin_type, hist_type):
    return histograms(src, mask, bin_type, hist_type, acc)
