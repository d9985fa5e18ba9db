// Each tensor of a list gets its own length as its first element.

//> a, b = zeros(3, int64), zeros(5, int64)
//> kernel[2](array([40, 2**33 + 1, 3, 0, 5, a.ctypes.data, b.ctypes.data], int64))
//> assert a.tolist() == [3, 0, 0] and b.tolist() == [5, 0, 0, 0, 0]
//> with raises(KernelError): kernel(array([24, 2**32 + 1, 3, 4096], int64))

pl.kernel @pl_tensor_lists(%list: !pl.ptr<i64>) {
  pl.section vector {
    %c0 = arith.constant 0 : i64
    %i = pl.get_block_idx : i64
    %length = pl.dynamic_input_dim %list, %i, %c0 : i64
    %data = pl.dynamic_input_ptr %list, %i : !pl.ptr<i64>
    %view = pl.make_tensor %data[%length][] : !pl.tensor<?xi64>
    pl.setval %view[%c0], %length
  }
}
