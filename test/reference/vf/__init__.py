"""Models of the operations on registers.

A register is an array of 256 bytes in its dtype, and a mask is 256 booleans. Each model has the
name and the argument order of its `vf` operation, with the hidden input as `old`.
"""
