import numpy as np


def histogram(row, upper_bytes=None):
    """Of the top bytes, or of the low bytes of the elements that start with `upper_bytes`."""
    elements = [value.to_bytes(row.itemsize, "big") for value in row.tolist()]
    if upper_bytes is None:
        keys = [element[0] for element in elements]
    else:
        keys = [element[-1] for element in elements if element[:-1] == bytes(upper_bytes)]
    return np.searchsorted(sorted(keys), np.arange(256), side="right")
