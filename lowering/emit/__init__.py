"""The IR builder: Python expressions that write vector, arith, scf and llvm ops."""
