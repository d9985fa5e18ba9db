"""The `vf-` passes."""
