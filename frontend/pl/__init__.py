"""The `pl.*` operations, by topic. `pypto_mlir.language` gathers them."""
