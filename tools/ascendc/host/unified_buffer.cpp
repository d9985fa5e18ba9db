// The Unified Buffer: its arrays, the checks on each access, and the copies.
// Dynamic UB comes first. Each declared array follows when a launch first reaches it.
#include "host.h"

namespace pypto_asc {

unsigned char* core;

namespace {

constexpr int64_t max_copy_bytes = (1 << 21) - 1;

Array arrays[usable_ub_bytes / block_bytes + 1];
int array_count;

int64_t reserved_bytes() { return arrays[array_count - 1].end; }

// On the device a UB pointer is a small number, and programs do write one out.
bool is_number(const void* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) < uintptr_t(core_bytes);
}

struct Access {
    const char* call;
    const void* base;
    Site site;

    int64_t base_address() const {
        if (is_number(base)) return reinterpret_cast<intptr_t>(base);
        int64_t address = static_cast<const unsigned char*>(base) - unified_buffer();
        char place[256];
        if (address < -guard_bytes || address > core_bytes + guard_bytes) {
            fault(site, "%s needs a pointer into UB, but got %s", call,
                  describe_global(base, place, sizeof place)
                      ? place : "one far outside it; use a __ubuf__ array");
        }
        return address;
    }

    void require_aligned(int64_t address) const {
        if (address % block_bytes) {
            fault(site, "%s at UB address %" PRId64 " is misaligned: it must be a multiple of %"
                  PRId64, call, address, block_bytes);
        }
    }

    void require_inside(int64_t start, int64_t end) const {
        if (start < 0 || end > usable_ub_bytes) {
            fault(site, "%s is out of range: bytes %" PRId64 " to %" PRId64 " are not inside the %"
                  PRId64 " usable bytes of UB", call, start, end - 1, usable_ub_bytes);
        }
    }

    // The device allows this, but it is nearly always a mistake.
    void warn_outside_array(int64_t start, int64_t end) const {
        if (is_number(base)) return;
        // A pointer that is offset backwards may be the end of its array.
        int64_t inside = base_address() - (start < base_address());
        const Array* array = arrays;
        while (array < arrays + array_count - 1 && inside >= array->end) ++array;
        if (start < array->start || end > array->end) {
            warn(site, "%s is out of range: it reaches bytes %" PRId64 " to %" PRId64 " of %s, "
                 "which has %" PRId64, call, start - array->start, end - 1 - array->start,
                 array->name, array->end - array->start);
        }
    }

    unsigned char* copied_bytes(int64_t size, int64_t element) const {
        require_kernel(call, site);
        if (size < 1 || size > max_copy_bytes || size % element) {
            fault(site, "%s takes a size of 1 to %" PRId64 " bytes that is a multiple of the "
                  "element's %" PRId64 ", not %" PRId64, call, max_copy_bytes, element, size);
        }
        int64_t address = base_address();
        require_aligned(address);
        require_inside(address, address + size);
        warn_outside_array(address, address + size);
        return unified_buffer() + address;
    }
};

}  // namespace

unsigned char* unified_buffer() {
    if (!core && !(core = map_guarded(core_bytes))) fault({"", 0}, "there is no memory for UB");
    return core + ub_offset;
}

void* dynamic_memory() { return unified_buffer(); }

void start_unified_buffer(int64_t dynamic_bytes) {
    arrays[0] = {nullptr, "dynamic UB", 0, round_up(dynamic_bytes, block_bytes)};
    array_count = 1;
}

Array array_at(int64_t address) {
    for (int i = 0; i < array_count; ++i) {
        if (address < arrays[i].end) return arrays[i];
    }
    return {nullptr, "the Unified Buffer", 0, usable_ub_bytes};
}

void* reserve(const void* declaration, const char* name, int64_t size, Site site) {
    if (!running) fault(site, "the __ubuf__ array %s must be declared in a kernel", name);
    for (int i = 0; i < array_count; ++i) {
        if (arrays[i].declaration == declaration) return unified_buffer() + arrays[i].start;
    }
    int64_t start = reserved_bytes(), end = start + round_up(size ? size : 1, block_bytes);
    if (end > usable_ub_bytes) {
        fault(site, "%s does not fit in UB: it needs %" PRId64 " bytes, and %" PRId64 " of the %"
              PRId64 " usable ones are left", name, size, usable_ub_bytes - start, usable_ub_bytes);
    }
    arrays[array_count++] = {declaration, name, start, end};
    return unified_buffer() + start;
}

int64_t load_address(const void* base, int64_t offset, int64_t element, const void* dst,
                     Site site) {
    Access access{"asc_loadalign", base, site};
    int64_t address = access.base_address(), start = address + offset * element;
    access.require_aligned(start);
    access.require_inside(start, start + register_bytes);
    // A load has no mask, so that of a short tail has to read on past the array.
    access.warn_outside_array(start, start + 1);
    if constexpr (is_checked) trace_load(dst, start, site);
    return address;
}

int64_t store_address(const void* base, int64_t offset, int64_t element, const void* src,
                      const unsigned char* mask, Site site) {
    Access access{"asc_storealign", base, site};
    int64_t address = access.base_address(), start = address + offset * element;
    access.require_aligned(start);
    auto is_active = [&](int64_t bit) { return mask[bit / 8] >> bit % 8 & 1; };
    int64_t first = 0, end = register_bytes;
    while (first < end && !is_active(first)) first += element;
    while (first < end && !is_active(end - element)) end -= element;
    if (first < end) {
        access.require_inside(start + first, start + end);
        access.warn_outside_array(start + first, start + end);
        if constexpr (is_checked) trace_store(src, mask, element, start, first, site);
    }
    return address;
}

void copy_in(void* dst, const void* src, int64_t size, int64_t element, Site site) {
    Access access{"asc_copy_gm2ub_align", dst, site};
    unsigned char* bytes = access.copied_bytes(size, element);
    require_global(access.call, src, size, site);
    if constexpr (is_checked) {
        begin_checked_copy(access.call, PIPE_MTE2, bytes - unified_buffer(), src, size, site);
    }
    memcpy(bytes, src, size);
    for (int64_t i = size; i % block_bytes; ++i) bytes[i] = bytes[i % element];
    if constexpr (is_checked) end_checked_copy();
}

void copy_out(void* dst, const void* src, int64_t size, int64_t element, Site site) {
    Access access{"asc_copy_ub2gm_align", src, site};
    const unsigned char* bytes = access.copied_bytes(size, element);
    require_global(access.call, dst, size, site);
    if constexpr (is_checked) {
        begin_checked_copy(access.call, PIPE_MTE3, bytes - unified_buffer(), dst, size, site);
    }
    memcpy(dst, bytes, size);
    if constexpr (is_checked) end_checked_copy();
}

}  // namespace pypto_asc
