"""SIMT functions, their launches, and the `pl.simt` builtins by topic. `namespace` gathers them."""
