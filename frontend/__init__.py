"""Python source to `pl` and `vf` IR. A kernel's body is read, never run.

`statements`, `expressions` and `calls` know Python and no ops. The ops are the functions in the
`pl` and `vf` packages, which the walker calls like any other.
"""
