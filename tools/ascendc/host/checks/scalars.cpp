// Plain accesses to UB. The program is compiled with -fsanitize=thread, which calls a function
// before each load and store. These stand in for that sanitizer's library, which is not linked.
#include "checks.h"

namespace pypto_asc {
namespace {

__attribute__((noinline)) void check_scalar(int64_t address, int64_t size, bool writes,
                                            const void* code) {
    if (!running || size <= 0) return;
    Array array = array_at(address);
    pipe_t pipe = vector_function ? PIPE_V : PIPE_S;
    int64_t place = number_of({"scalar code", running->site, pipe, array.name, array.start, code});
    int64_t end = size < usable_ub_bytes - address ? address + size : usable_ub_bytes;
    pypto_check_ub(checker, place, pipe, writes, address, end, nullptr);
}

inline void watch(const void* pointer, int64_t size, bool writes, const void* code) {
    uintptr_t address = uintptr_t(pointer) - uintptr_t(core) - ub_offset;
    if (__builtin_expect(address < usable_ub_bytes, 0)) check_scalar(address, size, writes, code);
}

// The sanitizer replaces the host code's atomics by calls, so its hooks have to do their work.

template <class T>
T atomic_load(T* p) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); }

template <class T>
bool compare_exchange(T* p, T* old, T value) {
    return __atomic_compare_exchange_n(p, old, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

// The builtins for 16 bytes would make every program need libatomic.
pthread_mutex_t wide_atomics = PTHREAD_MUTEX_INITIALIZER;

__uint128_t atomic_load(__uint128_t* p) {
    pthread_mutex_lock(&wide_atomics);
    __uint128_t value = *p;
    pthread_mutex_unlock(&wide_atomics);
    return value;
}

bool compare_exchange(__uint128_t* p, __uint128_t* old, __uint128_t value) {
    pthread_mutex_lock(&wide_atomics);
    bool matches = *p == *old;
    matches ? *p = value : *old = *p;
    pthread_mutex_unlock(&wide_atomics);
    return matches;
}

}  // namespace
}  // namespace pypto_asc

#define WATCH(pointer, size, writes) \
    pypto_asc::watch(pointer, size, writes, __builtin_return_address(0))

#define ACCESSES(size)                                                 \
    void __tsan_read##size(void* p) { WATCH(p, size, false); }           \
    void __tsan_write##size(void* p) { WATCH(p, size, true); }           \
    void __tsan_unaligned_read##size(void* p) { WATCH(p, size, false); } \
    void __tsan_unaligned_write##size(void* p) { WATCH(p, size, true); }

#define UPDATE(bits, T, name, result)                                                    \
    T __tsan_atomic##bits##_##name(T* p, T value, int) {                                 \
        T old = pypto_asc::atomic_load(p);                                               \
        while (!pypto_asc::compare_exchange(p, &old, T(result))) continue;               \
        return old;                                                                      \
    }
#define ATOMICS(bits, T)                                                                 \
    UPDATE(bits, T, exchange, value)                                                     \
    UPDATE(bits, T, fetch_add, old + value)                                              \
    UPDATE(bits, T, fetch_sub, old - value)                                              \
    UPDATE(bits, T, fetch_and, old & value)                                              \
    UPDATE(bits, T, fetch_or, old | value)                                               \
    UPDATE(bits, T, fetch_xor, old ^ value)                                              \
    UPDATE(bits, T, fetch_nand, ~(old & value))                                          \
    T __tsan_atomic##bits##_load(T* p, int) { return pypto_asc::atomic_load(p); }        \
    void __tsan_atomic##bits##_store(T* p, T value, int order) {                         \
        __tsan_atomic##bits##_exchange(p, value, order);                                 \
    }                                                                                    \
    int __tsan_atomic##bits##_compare_exchange_strong(T* p, T* old, T value, int, int) { \
        return pypto_asc::compare_exchange(p, old, value);                               \
    }                                                                                    \
    int __tsan_atomic##bits##_compare_exchange_weak(T* p, T* old, T value, int, int) {   \
        return pypto_asc::compare_exchange(p, old, value);                               \
    }                                                                                    \
    T __tsan_atomic##bits##_compare_exchange_val(T* p, T old, T value, int, int) {       \
        return pypto_asc::compare_exchange(p, &old, value), old;                         \
    }

extern "C" {

ACCESSES(1)
ACCESSES(2)
ACCESSES(4)
ACCESSES(8)
ACCESSES(16)

void __tsan_read_range(void* p, intptr_t size) { WATCH(p, size, false); }
void __tsan_write_range(void* p, intptr_t size) { WATCH(p, size, true); }

void* __tsan_memset(void* dst, int value, size_t size) {
    WATCH(dst, size, true);
    return memset(dst, value, size);
}

void* __tsan_memmove(void* dst, const void* src, size_t size) {
    WATCH(src, size, false), WATCH(dst, size, true);
    return memmove(dst, src, size);
}

void* __tsan_memcpy(void* dst, const void* src, size_t size) {
    WATCH(src, size, false), WATCH(dst, size, true);
    return memmove(dst, src, size);
}

ATOMICS(8, uint8_t)
ATOMICS(16, uint16_t)
ATOMICS(32, uint32_t)
ATOMICS(64, uint64_t)
ATOMICS(128, __uint128_t)

void __tsan_atomic_thread_fence(int) { __atomic_thread_fence(__ATOMIC_SEQ_CST); }
void __tsan_atomic_signal_fence(int) {}

void __tsan_init() {}
void __tsan_func_entry(void*) {}
void __tsan_func_exit(void*) {}
void __tsan_vptr_read(void*) {}
void __tsan_vptr_update(void*, void*) {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}

}  // extern "C"
