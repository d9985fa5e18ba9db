"""Code that the device builds and runs, but not as it reads."""
