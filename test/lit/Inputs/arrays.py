"""Saves each `name=expression` argument as `name.npy`. NumPy's names are in scope."""

import sys

import numpy as np

for argument in sys.argv[1:]:
    name, _, expression = argument.partition("=")
    np.save(f"{name}.npy", eval(expression, dict(vars(np))))
