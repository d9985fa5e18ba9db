"""The passes of checked mode, which instrument a kernel with ops of the `check` dialect."""
