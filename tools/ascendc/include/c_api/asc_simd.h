// The device calls of Ascend C. The register calls are generated from tools/ascendc/calls.py.
#pragma once
#include <pypto_asc/core.h>
#include <pypto_asc/floats.h>

PYPTO_ASC_REGISTER(vector_bool, pypto_asc::register_bytes / 8);

#include <pypto_asc_registers.h>

extern const int64_t& block_idx;
extern const int64_t& block_num;

enum event_t : int32_t {
    EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7
};

void asc_sync_notify(pipe_t pipe, pipe_t tpipe, event_t id, PYPTO_ASC_SITE);
void asc_sync_wait(pipe_t pipe, pipe_t tpipe, event_t id, PYPTO_ASC_SITE);
void asc_sync(PYPTO_ASC_SITE);
void asc_mem_bar(MEM_TYPE mem_type, PYPTO_ASC_SITE);

// No call changes the control state, so this has no work.
inline void asc_init(PYPTO_ASC_SITE) { pypto_asc::require_kernel("asc_init", site); }

template <class T>
void asc_copy_gm2ub_align(T* dst, const T* src, uint32_t size, PYPTO_ASC_SITE) {
    pypto_asc::copy_in(dst, src, size, sizeof(T), site);
}

template <class T>
void asc_copy_ub2gm_align(T* dst, const T* src, uint32_t size, PYPTO_ASC_SITE) {
    pypto_asc::copy_out(dst, src, size, sizeof(T), site);
}

// It is inlined so that the line tables give its caller.
template <auto function, class... Arguments>
__attribute__((always_inline)) inline auto asc_vf_call(Arguments... arguments)
    -> decltype(function(arguments...)) {
    function(arguments...);
}
