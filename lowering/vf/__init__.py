"""The lowering rules of the `vf` dialect."""
