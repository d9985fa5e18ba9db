// The host calls of Ascend C. One that fails says why on standard error, and returns its code.
#pragma once
#include <pypto_asc/core.h>

using aclError = int;
using aclrtStream = void*;

constexpr aclError ACL_SUCCESS = 0;
constexpr aclError ACL_ERROR_NONE = 0;
constexpr aclError ACL_ERROR_INVALID_PARAM = 100000;
constexpr aclError ACL_ERROR_BAD_ALLOC = 200000;

enum aclrtMemMallocPolicy {
    ACL_MEM_MALLOC_HUGE_FIRST,
    ACL_MEM_MALLOC_HUGE_ONLY,
    ACL_MEM_MALLOC_NORMAL_ONLY,
};

enum aclrtMemcpyKind {
    ACL_MEMCPY_HOST_TO_HOST,
    ACL_MEMCPY_HOST_TO_DEVICE,
    ACL_MEMCPY_DEVICE_TO_HOST,
    ACL_MEMCPY_DEVICE_TO_DEVICE,
};

// A launch has finished when it returns, so these have nothing to do.
inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }

aclError aclrtSetDevice(int32_t deviceId, PYPTO_ASC_SITE);
aclError aclrtResetDevice(int32_t deviceId, PYPTO_ASC_SITE);
aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy policy, PYPTO_ASC_SITE);
aclError aclrtFree(void* devPtr, PYPTO_ASC_SITE);
aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind, PYPTO_ASC_SITE);
