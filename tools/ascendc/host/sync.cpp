// Flags and barriers. Program order satisfies every wait, so only the checker has a use for them.
#include "host.h"

namespace pypto_asc {
namespace {

constexpr const char* pipe_names[] = {"PIPE_S",    "PIPE_V",    "PIPE_M",   "PIPE_MTE1",
                                      "PIPE_MTE2", "PIPE_MTE3", "PIPE_FIX", "PIPE_ALL"};

bool flags[PIPE_ALL][PIPE_ALL][EVENT_ID7 + 1];

void require_vector_pipe(const char* call, pipe_t pipe, Site site) {
    if (pipe != PIPE_S && pipe != PIPE_V && pipe != PIPE_MTE2 && pipe != PIPE_MTE3) {
        fault(site, "%s takes the pipes of a vector core, PIPE_S, PIPE_V, PIPE_MTE2 and "
              "PIPE_MTE3, not %s", call, unsigned(pipe) <= PIPE_ALL ? pipe_names[pipe] : "this");
    }
}

bool& flag(const char* call, pipe_t pipe, pipe_t tpipe, event_t id, Site site) {
    require_kernel(call, site);
    require_vector_pipe(call, pipe, site);
    require_vector_pipe(call, tpipe, site);
    if (pipe == tpipe) fault(site, "%s has %s on both sides", call, pipe_names[pipe]);
    if (id < EVENT_ID0 || id > EVENT_ID7) {
        fault(site, "%s takes EVENT_ID0 to EVENT_ID7, not %d", call, int(id));
    }
    return flags[pipe][tpipe][id];
}

}  // namespace

void clear_flags() { memset(flags, 0, sizeof flags); }

}  // namespace pypto_asc

void asc_sync_notify(pipe_t pipe, pipe_t tpipe, event_t id, pypto_asc::Site site) {
    using namespace pypto_asc;
    bool& is_set = flag("asc_sync_notify", pipe, tpipe, id, site);
    if constexpr (is_checked) {
        check_notify(pipe, tpipe, id, site);
    } else if (is_set) {
        warn(site, "asc_sync_notify sets EVENT_ID%d from %s to %s again before any wait, which "
             "is undefined on the device", int(id), pipe_names[pipe], pipe_names[tpipe]);
    }
    is_set = true;
}

void asc_sync_wait(pipe_t pipe, pipe_t tpipe, event_t id, pypto_asc::Site site) {
    using namespace pypto_asc;
    bool& is_set = flag("asc_sync_wait", pipe, tpipe, id, site);
    if (!is_set) {
        fault(site, "asc_sync_wait waits for EVENT_ID%d from %s to %s, but no asc_sync_notify has "
              "set it; the device would hang here", int(id), pipe_names[pipe], pipe_names[tpipe]);
    }
    if constexpr (is_checked) check_wait(pipe, tpipe, id);
    is_set = false;
}

void asc_sync(pypto_asc::Site site) {
    pypto_asc::require_kernel("asc_sync", site);
    if constexpr (pypto_asc::is_checked) pypto_asc::check_sync();
}

void asc_mem_bar(MEM_TYPE mem_type, pypto_asc::Site site) {
    pypto_asc::require_vector_function("asc_mem_bar", site);
    if constexpr (pypto_asc::is_checked) pypto_asc::trace_barrier(mem_type);
}
