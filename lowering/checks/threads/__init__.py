"""The checks of SIMT threads."""
