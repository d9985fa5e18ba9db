"""The timing model's inner loops, as native code. `runtime.profiling` fills in their tables."""
