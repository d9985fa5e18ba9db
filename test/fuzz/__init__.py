"""Generators of random programs. The tests here run them on fixed seeds."""
