# RUN: pypto-translate %s | pypto-opt | filecheck %s
# RUN: pypto-translate %s --print-debuginfo | pypto-opt --print-debuginfo \
# RUN:   | filecheck %s --check-prefix=WHERE

import pypto_pro.language as pl


# CHECK: pl.kernel @first(%x: !pl.tensor<?xi64>, %n: i64)
# CHECK: pl.setval %x[
# WHERE: pl.setval {{.*}} loc("{{.*}}translate.py":13:5)
@pl.jit
def first(x: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64], n: pl.DT_INT64):
    pl.setval(x, 0, n)
