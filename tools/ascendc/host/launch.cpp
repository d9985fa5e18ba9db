// Launches, and which calls are legal where. Blocks run one after another on the calling thread.
#include <exception>

#include "host.h"

namespace pypto_asc {
namespace {

constexpr int64_t max_blocks = 65535;

int64_t current_block, block_count;
thread_local Launch* configured;

pthread_mutex_t device = PTHREAD_MUTEX_INITIALIZER;
thread_local int lock_depth;

}  // namespace

thread_local Launch* running;
thread_local const VectorFunction* vector_function;

DeviceLock::DeviceLock() {
    if (!lock_depth++) pthread_mutex_lock(&device);
}

DeviceLock::~DeviceLock() {
    if (!--lock_depth) pthread_mutex_unlock(&device);
}

Launch::Launch(Site site, int64_t blocks, int64_t dynamic_bytes, void*)
    : site(site), blocks(blocks), dynamic_bytes(dynamic_bytes), outer(configured),
      exceptions(std::uncaught_exceptions()) {
    if (running) fault(site, "only the host can launch a kernel");
    if (blocks < 1 || blocks > max_blocks) {
        fault(site, "a launch takes 1 to %" PRId64 " blocks, not %" PRId64, max_blocks, blocks);
    }
    if (dynamic_bytes < 0 || dynamic_bytes > usable_ub_bytes) {
        fault(site, "a launch takes 0 to %" PRId64 " bytes of dynamic UB, not %" PRId64,
              usable_ub_bytes, dynamic_bytes);
    }
    configured = this;
}

Launch::~Launch() {
    if (!kernel && exceptions == std::uncaught_exceptions()) {
        fault(site, "only a __global__ function can be launched");
    }
    configured = outer;
}

void run_blocks(const char* kernel, void (*run)(const void*), const void* body, Site site) {
    Launch* launch = configured;
    if (!launch || launch->kernel) {
        fault(site, "the kernel %s was called as a function; launch it from the host with "
              "%s<<<blocks>>>(...)", kernel, kernel);
    }
    DeviceLock lock;
    launch->kernel = kernel;
    running = launch;
    block_count = launch->blocks;
    start_unified_buffer(launch->dynamic_bytes);
    if constexpr (is_checked) {
        if (_setjmp(begin_checked_launch())) fault(launch->site, "there is no memory for checks");
    }
    for (current_block = 0; current_block < block_count; ++current_block) {
        if constexpr (is_checked) begin_checked_block();
        [&]() noexcept { run(body); }();
        if constexpr (is_checked) end_checked_block();
        clear_flags();
    }
    if constexpr (is_checked) end_checked_launch();
    running = nullptr;
    check_allocation_ends(launch->site);
}

VectorFunction::VectorFunction(const char* name, const void* caller, Site site)
    : name(name), start(__builtin_return_address(0)), caller(caller), outer(vector_function) {
    if (!running) fault(site, "the vector function %s can only be called in a kernel", name);
    vector_function = this;
}

VectorFunction::~VectorFunction() {
    if constexpr (is_checked) {
        if (!outer) end_trace();
    }
    vector_function = outer;
}

void require_kernel(const char* call, Site site) {
    if (!running) fault(site, "%s can only be used in a kernel", call);
    if (vector_function) {
        fault(site, "%s cannot be used in the vector function %s; move it to the kernel", call,
              vector_function->name);
    }
}

void require_vector_function(const char* call, Site site) {
    if (!vector_function) fault(site, "%s can only be used in a __simd_vf__ function", call);
}

}  // namespace pypto_asc

const int64_t& block_idx = pypto_asc::current_block;
const int64_t& block_num = pypto_asc::block_count;
