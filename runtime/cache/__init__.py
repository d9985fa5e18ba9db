"""Native code for a module, from the disk cache or else from the compiler."""
