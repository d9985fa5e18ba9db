"""The checker: sanitizers that run natively inside the kernel, and report findings."""
