// What the files of this folder share.
#pragma once
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <acl/acl.h>
#include <c_api/asc_simd.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, format_index + 1)))

namespace pypto_asc {

// Inaccessible memory on both sides of the core and of each allocation.
constexpr int64_t guard_bytes = 1 << 20;

constexpr int64_t round_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; }

// `size` zeroed bytes that end where a guard starts, or null.
unsigned char* map_guarded(int64_t size);
void unmap_guarded(unsigned char* start, int64_t size);

// Held during a launch and a host call, since host threads share the device.
struct DeviceLock {
    DeviceLock();
    ~DeviceLock();
};

// The launch that this thread is running, if any.
extern thread_local Launch* running;

[[noreturn]] void fault(Site site, const char* format, ...) PRINTF_LIKE(2);
// Only the first warning of each site is shown.
void warn(Site site, const char* format, ...) PRINTF_LIKE(2);

void start_unified_buffer(int64_t dynamic_bytes);
unsigned char* unified_buffer();
void clear_flags();

// Faults unless these bytes lie in one allocation.
void require_global(const char* call, const void* start, int64_t size, Site site);
// Faults if a kernel has written just past an allocation, where no guard can be.
void check_allocation_ends(Site site);
// For an address in or near an allocation, says where it lies.
bool describe_global(const void* address, char* text, size_t capacity);

}  // namespace pypto_asc
