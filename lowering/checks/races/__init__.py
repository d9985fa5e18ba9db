"""The race detector: happens-before by vector clocks, over a shadow memory of epochs."""
