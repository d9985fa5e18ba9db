import numpy as np

from reference.formats import bits
from reference.vf.mask import zeroing


def _bitwise(function):
    def model(*operands):
        *sources, mask = operands
        if sources[0].dtype == bool:
            return function(*sources) & mask
        return zeroing(function(*map(bits, sources)).view(sources[0].dtype), mask)

    return model


and_ = _bitwise(np.bitwise_and)
or_ = _bitwise(np.bitwise_or)
xor = _bitwise(np.bitwise_xor)
not_ = _bitwise(np.invert)


def _shift(function):
    """In Python's integers, where shifting by the full width is nothing special."""

    def model(src, counts, mask):
        width = 8 * src.itemsize
        counts = counts.tolist() if np.ndim(counts) else [counts] * src.size
        lanes = [
            function(lane, count if 0 <= count < width else width) % 2**width
            for lane, count in zip(src.tolist(), counts, strict=True)
        ]
        return zeroing(np.array(lanes, bits(src).dtype).view(src.dtype), mask)

    return model


shift_left = _shift(lambda lane, count: lane << count)
shift_right = _shift(lambda lane, count: lane >> count)
