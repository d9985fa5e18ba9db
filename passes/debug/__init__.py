"""Passes that instrument a kernel for the debugger."""
