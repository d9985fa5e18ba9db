"""The rules of the `simt` dialect, and the scheduler of a block's warps."""
