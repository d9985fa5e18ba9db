"""The back end: lowered IR in, native code out."""
