"""The `vf` and `pl` dialects, and how to parse and verify IR that uses them."""
