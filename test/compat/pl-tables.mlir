// Constant tables.

//> for index, (entry, later) in {0: (5, 7), 1: (-6, -2**63), 3: (-2**63,) * 2, -1: (-2**63,) * 2}.items():
//>     kernel(words := zeros(2, int64), number := zeros(1, float32), flag := zeros(1, bool), index)
//>     assert words.tolist() == [entry, later]
//>     assert number.view(uint32)[0] == (0x80000000 if index == 0 else 0xFFC00001)
//>     assert flag[0] == (index == 1)

pl.table @words array<i64: 5, -6, 7, -9223372036854775808>
pl.table @numbers array<i32: 0x80000000, 0xFFC00001>
pl.table @flags array<i1: false, true, false>

pl.kernel @pl_tables(%words: !pl.tensor<2xi64>, %number: !pl.tensor<1xf32>, %flag: !pl.tensor<1xi1>, %index: i64) {
  %c0 = arith.constant 0 : i64
  %c1 = arith.constant 1 : i64
  %word = pl.lookup %index table(@words) : i64
  pl.setval %words[%c0], %word
  %later = pl.lookup %index table(@words) start(2) : i64
  pl.setval %words[%c1], %later
  %float = pl.lookup %index table(@numbers) : f32
  pl.setval %number[%c0], %float
  %bit = pl.lookup %index table(@flags) : i1
  pl.setval %flag[%c0], %bit
}
