"""NumPy models of the ops, which share no arithmetic with the compiler."""
