"""From legal `vf` and `pl` to native code. `docs/architecture.md` lists the layers."""
