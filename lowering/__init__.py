"""From legal `vf` and `pl` to native code. Each layer imports only those below it.

pass_manager, pipeline, driver    the passes of a launch, and the conversion itself
aot                               the host's side of a launch as IR, for objects that C calls
checks                            the sanitizer
pl, vf                            a rule for each op, under the file names of the dialects
elision                           the run-time half of copy elision
library                           micro-kernels, which know no op
native                            the run-time library: entry point, scheduler, thread pool
numerics                          lane functions
emit                              the IR builder
backend                           MLIR and LLVM
abi, target                       what kernels and the host agree on; the CPU
"""
