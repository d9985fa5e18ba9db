"""`check-pipelines`: giving pipelined loops the order that they have on the device."""
