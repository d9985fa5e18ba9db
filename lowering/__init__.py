"""From `vf` and `pl` to the vector, arith, scf and llvm dialects, and on to MLIR."""
