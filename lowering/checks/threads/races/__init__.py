"""The race detector for SIMT threads. It shares its clocks with that for pipes and cores."""
