// What the public headers and the rewritten program need from the files in host/.
#pragma once
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <pypto_asc_constants.h>

// The last parameter of each call: the place in the user's source that it was called from.
#define PYPTO_ASC_SITE pypto_asc::Site site = pypto_asc::Site::here()

namespace pypto_asc {

struct Site {
    const char* file;
    int line;

    static Site here(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

// The memory of the one vector core, laid out as lowering/abi.py says.
extern unsigned char* core;

void require_kernel(const char* call, Site site);
void require_vector_function(const char* call, Site site);

// Lives for the expression that `<<<...>>>` became, and is used up by the kernel that it calls.
struct Launch {
    Launch(Site site, int64_t blocks, int64_t dynamic_bytes = 0, void* stream = nullptr);
    ~Launch();

    Site site;
    int64_t blocks, dynamic_bytes;
    Launch* outer;
    const char* kernel = nullptr;
    int exceptions;
};

void run_blocks(const char* kernel, void (*run)(const void*), const void* body, Site site);

template <class Body>
void run_blocks(const char* kernel, const Body& body, PYPTO_ASC_SITE) {
    run_blocks(kernel, [](const void* shared) { Body(*static_cast<const Body*>(shared))(); },
               &body, site);
}

// Lives while a `__simd_vf__` function runs.
struct VectorFunction {
    VectorFunction(const char* name, const void* caller, PYPTO_ASC_SITE);
    ~VectorFunction();

    const char* name;
    // Return addresses, into the function and out of it. If it is inlined, the first has both.
    const void *start, *caller;
    const VectorFunction* outer;
};

// The registers that an op reads, for the checker. `counts` is a histogram's old result.
struct Operands {
    const void *sources[2], *mask, *counts;
};

void trace_op(const void* dst, const void* carry, int element, const Operands& operands);
void trace_new(const void* variable);
void trace_copy(const void* dst, const void* src, bool is_temporary);

#if PYPTO_ASC_CHECKED
// Gives findings the name of a kernel's parameter.
void name_global(const char* name, const volatile void* pointer);

// The checker follows a value from register to register. Only copies differ from the plain struct.
#define PYPTO_ASC_REGISTER(Name, size)                                       \
    struct Name {                                                            \
        unsigned char bytes[size];                                           \
        Name() = default;                                                    \
        Name(const Name& other) {                                            \
            pypto_asc::trace_new(this);                                      \
            take(other, false);                                              \
        }                                                                    \
        Name& operator=(const Name& other) { return take(other, false); }    \
        Name& operator=(Name&& other) { return take(other, true); }          \
        Name& take(const Name& other, bool is_temporary) {                   \
            pypto_asc::trace_copy(this, &other, is_temporary);               \
            if (this != &other) __builtin_memcpy(bytes, other.bytes, size);  \
            return *this;                                                    \
        }                                                                    \
    }
#else
inline void name_global(const char*, const volatile void*) {}

#define PYPTO_ASC_REGISTER(Name, size) \
    struct Name {                      \
        unsigned char bytes[size];     \
    }
#endif

void* reserve(const void* declaration, const char* name, int64_t size, Site site);
void* dynamic_memory();

template <class Reference>
struct Referent;

template <class Array>
struct Referent<Array&> {
    using Type = Array;
};

// `Declaration` is a type of its own for each declaration, in each instance of a template.
template <class Reference, class Declaration>
Reference static_array(Declaration, const char* name, PYPTO_ASC_SITE) {
    using Array = typename Referent<Reference>::Type;
    static char declaration;
    return *static_cast<Array*>(reserve(&declaration, name, sizeof(Array), site));
}

template <class Reference, class Declaration>
Reference dynamic_array(Declaration, const char*) {
    return *static_cast<typename Referent<Reference>::Type*>(dynamic_memory());
}

// These check the access that starts `offset` elements on, and give the UB address of `base`.
int64_t load_address(const void* base, int64_t offset, int64_t element, const void* dst,
                     Site site);
int64_t store_address(const void* base, int64_t offset, int64_t element, const void* src,
                      const unsigned char* mask, Site site);

void copy_in(void* dst, const void* src, int64_t size, int64_t element, Site site);
void copy_out(void* dst, const void* src, int64_t size, int64_t element, Site site);

inline unsigned char* slot(int number) {
    return core + ub_offset + usable_ub_bytes + number * register_bytes;
}

template <class Register>
void put(int number, const Register& value) {
    __builtin_memcpy(slot(number), &value, sizeof value);
}

template <class Register>
void get(int number, Register& value) {
    __builtin_memcpy(value.bytes, slot(number), sizeof value);
}

// Gives the count as it was, and lowers it by one register's lanes.
inline uint32_t take_lanes(uint32_t& count, uint32_t lanes) {
    uint32_t before = count;
    count -= count < lanes ? count : lanes;
    return before;
}

}  // namespace pypto_asc
