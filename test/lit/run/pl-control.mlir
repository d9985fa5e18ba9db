// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: pypto-run %s out.npy 2 5 --print | filecheck %s

// for i in range(1, 8): if i == skip: continue; if i == stop: break; total += i; out[i] = total
// CHECK: out.npy = [8, 1, 0, 4, 8, 0, 0, 0]
pl.kernel @exits(%out: !pl.tensor<8xi64>, %skip: i64, %stop: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %c8 = arith.constant 8 : i64
  %total = pl.cell : !pl.cell<i64>
  pl.scope "break" {
    pl.for %i = %c1 to %c8 step %c1 {
      pl.scope "continue" {
        %skips = arith.cmpi eq, %i, %skip : i64
        scf.if %skips {
          pl.exit "continue"
        }
        %stops = arith.cmpi eq, %i, %stop : i64
        scf.if %stops {
          pl.exit "break"
        }
        %old = pl.get %total : i64
        %new = arith.addi %old, %i : i64
        pl.set %total, %new
        pl.setval %out[%i], %new
      }
    }
  }
  %last = pl.get %total : i64
  pl.setval %out[%c0], %last
}
