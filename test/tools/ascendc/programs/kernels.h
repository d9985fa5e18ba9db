// 内核放在本地头文件里。 A comment may hold k<<<1>>>() and __ubuf__ int a[4];
#pragma once
#include "c_api/reg_compute/compute/reg_histogram.h"

namespace ops {
template <class A, class B> struct Pair { static constexpr int size = sizeof(A) + sizeof(B); };
template <class T> constexpr int size_of = sizeof(T);

template <class T, int step = 1>
__global__ __vector__ void count_up(__gm__ T* out, T first, __gm__ int* unused = nullptr)
{
    out += block_idx;  // Each block gets parameters of its own.
    first += step * block_idx;
    if (block_idx == block_num - 1 && block_num > 3) return;
    *out += first;
}

template <int n> __aicore__ inline __ubuf__ uint8_t* scratch()
{
    static __ubuf__ uint8_t bytes[8];
    return bytes;
}
}  // namespace ops

#define LAUNCH(kernel, ...) kernel<<<2, 0, nullptr>>>(__VA_ARGS__)
