"""Pipelined loops in checked mode: their schedule, and how it compares with the serial order."""
