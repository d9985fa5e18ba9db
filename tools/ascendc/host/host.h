// What the files of this folder share.
#pragma once
#include <inttypes.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <initializer_list>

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

// The launch and the vector function that this thread is running, if any.
extern thread_local Launch* running;
extern thread_local const VectorFunction* vector_function;

[[noreturn]] void fault(Site site, const char* format, ...) PRINTF_LIKE(2);
// Only the first warning of each site is shown.
void warn(Site site, const char* format, ...) PRINTF_LIKE(2);

// Opens one of the files that pypto-run reads when the program has ended, or gives -1.
int open_report(const char* name, int flags);
// Adds fields to such a file, each with a null byte after it.
void leave_fields(const char* name, std::initializer_list<const char*> texts,
                  std::initializer_list<int64_t> numbers);
// Where in the executable the call lies that returns to an address; 0 for null.
int64_t call_offset(const void* return_address);

struct Array {
    const void* declaration;
    const char* name;
    int64_t start, end;
};

// The array that holds a UB address, or else all of UB.
Array array_at(int64_t address);
void start_unified_buffer(int64_t dynamic_bytes);
unsigned char* unified_buffer();
void clear_flags();

// Faults unless these bytes lie in one allocation.
void require_global(const char* call, const void* start, int64_t size, Site site);
// Faults if a kernel has written just past an allocation, where no guard can be.
void check_allocation_ends(Site site);
// For an address in or near an allocation, says where it lies.
bool describe_global(const void* address, char* text, size_t capacity);
const unsigned char* allocation_start(const void* address);

// The rest is defined in checks/, and only if `is_checked`.

// The result is where the checker jumps if it runs out of memory.
jmp_buf& begin_checked_launch();
void end_checked_launch();
void begin_checked_block();
void end_checked_block();

void check_notify(pipe_t pipe, pipe_t tpipe, event_t id, Site site);
void check_wait(pipe_t pipe, pipe_t tpipe, event_t id);
void check_sync();
// These surround a copy, as a write that changes no byte may be harmless.
void begin_checked_copy(const char* call, pipe_t pipe, int64_t address, const void* global,
                        int64_t size, Site site);
void end_checked_copy();

void trace_load(const void* dst, int64_t address, Site site);
void trace_store(const void* src, const void* mask, int64_t element, int64_t address,
                 int64_t first_byte, Site site);
void trace_barrier(MEM_TYPE mode);
void end_trace();

}  // namespace pypto_asc
