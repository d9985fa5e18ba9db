"""Passes that turn the code of one thread into vector code for a warp."""
