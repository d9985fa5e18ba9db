"""The lowering rules of the `pl` dialect."""
