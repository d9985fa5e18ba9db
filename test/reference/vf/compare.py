import numpy as np

from reference.vf.mask import active, from_lanes, zeroing


def _compare(relation):
    def model(a, b, mask):
        with np.errstate(invalid="ignore"):
            return from_lanes(relation(a, b) & active(mask, a))

    return model


eq = _compare(np.equal)
ne = _compare(np.not_equal)
lt = _compare(np.less)
le = _compare(np.less_equal)
gt = _compare(np.greater)
ge = _compare(np.greater_equal)


def select(a, b, mask):
    return np.where(mask, a, b) if a.dtype == bool else zeroing(a, mask, old=b)
