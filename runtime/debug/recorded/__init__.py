"""`pypto_mlir.record()`: dynamic slicing over traces, which come from replaying its launches."""
