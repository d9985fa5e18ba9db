"""The host's side of a launch: `@pl.jit`, the cache, arguments, threads, reports and shims."""
