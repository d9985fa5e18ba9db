// Global memory and the host calls. Each allocation has guards, so that a stray access crashes.
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"

namespace pypto_asc {
namespace {

constexpr size_t max_allocation_bytes = size_t(1) << 46;
// Fills the few bytes between the end of an allocation and its guard.
constexpr unsigned char untouched = 0xA5;

struct Allocation {
    unsigned char* start;
    int64_t size;
    Site site;
    Allocation* next;

    int64_t offset_of(const void* address) const {
        return static_cast<const unsigned char*>(address) - start;
    }
    int64_t padded_size() const { return round_up(size, block_bytes); }
};

Allocation* allocations;

int64_t whole_pages(int64_t size) { return round_up(size, sysconf(_SC_PAGESIZE)); }

// The allocation that holds an address, or whose guards do.
const Allocation* nearest(const void* address) {
    for (const Allocation* held = allocations; held; held = held->next) {
        int64_t past_end = held->offset_of(address) - held->padded_size();
        if (past_end < guard_bytes && past_end >= -whole_pages(held->size) - guard_bytes) {
            return held;
        }
    }
    return nullptr;
}

// Says what is wrong with an access to global memory, if anything is.
bool find_misuse(const void* start, size_t size, char* text, size_t capacity) {
    const Allocation* held = nearest(start);
    if (!held) {
        snprintf(text, capacity, "needs a pointer into global memory, but this one is not from "
                 "aclrtMalloc, is far outside its allocation, or has been freed");
        return true;
    }
    int64_t offset = held->offset_of(start);
    if (offset >= 0 && offset <= held->size && size <= size_t(held->size - offset)) return false;
    char place[512];
    describe_global(start, place, sizeof place);
    snprintf(text, capacity, "is out of range: it copies %zu bytes, starting at %s", size, place);
    return true;
}

aclError refuse(const char* call, const char* reason, Site site) {
    warn(site, "%s failed: it %s", call, reason);
    return ACL_ERROR_INVALID_PARAM;
}

aclError check_device(const char* call, int32_t device, Site site) {
    return device < 0 ? refuse(call, "got a negative device number", site) : ACL_SUCCESS;
}

}  // namespace

unsigned char* map_guarded(int64_t size) {
    int64_t pages = whole_pages(size);
    void* memory =
        mmap(nullptr, pages + 2 * guard_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    unsigned char* first = static_cast<unsigned char*>(memory) + guard_bytes;
    if (mprotect(first, pages, PROT_READ | PROT_WRITE) == 0) return first + pages - size;
    unmap_guarded(first + pages - size, size);
    return nullptr;
}

void unmap_guarded(unsigned char* start, int64_t size) {
    int64_t pages = whole_pages(size);
    munmap(start + size - pages - guard_bytes, pages + 2 * guard_bytes);
}

bool describe_global(const void* address, char* text, size_t capacity) {
    const Allocation* held = nearest(address);
    if (held) {
        snprintf(text, capacity, "byte %" PRId64 " of the %" PRId64 " bytes of global memory "
                 "allocated at %s:%d", held->offset_of(address), held->size, held->site.file,
                 held->site.line);
    }
    return held;
}

const unsigned char* allocation_start(const void* address) { return nearest(address)->start; }

void require_global(const char* call, const void* start, int64_t size, Site site) {
    char reason[768];
    if (find_misuse(start, size, reason, sizeof reason)) fault(site, "%s %s", call, reason);
}

void check_allocation_ends(Site site) {
    for (const Allocation* held = allocations; held; held = held->next) {
        for (int64_t offset = held->size; offset < held->padded_size(); ++offset) {
            if (held->start[offset] == untouched) continue;
            char place[512];
            describe_global(held->start + offset, place, sizeof place);
            fault(site, "the kernel wrote out of range, to %s", place);
        }
    }
}

}  // namespace pypto_asc

using namespace pypto_asc;

aclError aclrtSetDevice(int32_t deviceId, Site site) {
    return check_device("aclrtSetDevice", deviceId, site);
}

aclError aclrtResetDevice(int32_t deviceId, Site site) {
    return check_device("aclrtResetDevice", deviceId, site);
}

aclError aclrtMalloc(void** devPtr, size_t size, aclrtMemMallocPolicy, Site site) {
    if (!devPtr) return refuse("aclrtMalloc", "got a null pointer", site);
    if (!size) return refuse("aclrtMalloc", "got a size of 0", site);
    DeviceLock lock;
    Allocation made{nullptr, int64_t(size), site, allocations};
    if (size > max_allocation_bytes || !(made.start = map_guarded(made.padded_size()))) {
        warn(site, "aclrtMalloc failed: there is no memory for %zu bytes", size);
        return ACL_ERROR_BAD_ALLOC;
    }
    memset(made.start + size, untouched, made.padded_size() - size);
    allocations = new Allocation(made);
    *devPtr = made.start;
    return ACL_SUCCESS;
}

aclError aclrtFree(void* devPtr, Site site) {
    DeviceLock lock;
    Allocation** link = &allocations;
    while (*link && (*link)->start != devPtr) link = &(*link)->next;
    Allocation* held = *link;
    if (!held) {
        return refuse("aclrtFree", "got a pointer that is not from aclrtMalloc, or has been freed",
                      site);
    }
    *link = held->next;
    unmap_guarded(held->start, held->padded_size());
    delete held;
    return ACL_SUCCESS;
}

aclError aclrtMemcpy(void* dst, size_t destMax, const void* src, size_t count,
                     aclrtMemcpyKind kind, Site site) {
    const char* call = "aclrtMemcpy";
    char reason[768];
    if (count > destMax) {
        snprintf(reason, sizeof reason, "copies %zu bytes, but destMax is %zu", count, destMax);
        return refuse(call, reason, site);
    }
    if (!count) return ACL_SUCCESS;
    if (!dst || !src) return refuse(call, "got a null pointer", site);
    DeviceLock lock;
    bool both = kind == ACL_MEMCPY_DEVICE_TO_DEVICE;
    auto is_wrong = [&](const void* side, bool is_global) {
        return (is_global || nearest(side)) && find_misuse(side, count, reason, sizeof reason);
    };
    if (is_wrong(dst, both || kind == ACL_MEMCPY_HOST_TO_DEVICE) ||
        is_wrong(src, both || kind == ACL_MEMCPY_DEVICE_TO_HOST)) {
        return refuse(call, reason, site);
    }
    memmove(dst, src, count);
    return ACL_SUCCESS;
}
