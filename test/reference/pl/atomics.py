"""The new value of an element after each atomic, from NumPy scalars of the tensor's dtype."""

import numpy as np

UPDATES = {
    "add": np.add,
    "sub": np.subtract,
    "max": np.maximum,
    "min": np.minimum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "exch": lambda old, value: value,
    "inc": lambda old, limit: 0 if old >= limit else old + 1,
    "dec": lambda old, limit: limit if old == 0 or old > limit else old - 1,
}


def cas(old, compare, value):
    return value if old.tobytes() == compare.tobytes() else old
