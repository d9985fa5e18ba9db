"""The rules of the `check` dialect: a checker that runs natively, inside the kernel."""
