"""The `vf.*` operations, by topic. `namespace` gathers them."""
