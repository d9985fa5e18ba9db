"""The run-time half of copy elision, which lets ops work on tensors in place of their tiles."""
