"""The rules of the `debug` dialect."""
