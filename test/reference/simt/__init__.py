"""Models of SIMT code."""
