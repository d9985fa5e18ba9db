"""Models of the operations on tiles."""
