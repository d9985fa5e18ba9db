"""The check of memory hazards inside a vector function."""
