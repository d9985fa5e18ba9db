"""The `pl-` passes."""
