// What the files of this folder share. They tell the checker what a kernel does, and it judges.
#pragma once
#include "host.h"

// The checker; see tools/ascendc/checker.py. The first argument is its memory.
extern "C" {
void pypto_check_begin_launch(void*);
void pypto_check_end_launch(void*);
void pypto_check_begin_block(void*, int64_t index, int64_t core);
void pypto_check_end_block(void*);
void pypto_check_retire(void*, int64_t start, int64_t end);
void pypto_check_notify(void*, int64_t place, int64_t pipe, int64_t tpipe, int64_t id);
void pypto_check_wait(void*, int64_t pipe, int64_t tpipe, int64_t id);
void pypto_check_sync(void*);
void pypto_check_ub(void*, int64_t place, int64_t pipe, int64_t writes, int64_t start, int64_t end,
                    const void* compared);
void pypto_check_global(void*, int64_t place, int64_t pipe, int64_t writes, int64_t start,
                        int64_t end, const void* base);
void pypto_check_settle(void*);
void pypto_check_open_log(void*, int64_t sites);
void pypto_check_describe(void*, int64_t site, int64_t place, int64_t writes, const void* aliases);
void pypto_check_log(void*, int64_t site, int64_t address, const void* bytes, int64_t low,
                     int64_t high, const void* followed);
void pypto_check_barrier(void*, int64_t mode);
void pypto_check_close_log(void*, int64_t sites);
}

namespace pypto_asc {

extern unsigned char* checker;

// An operand of a call in the user's source.
struct Place {
    const char* call;
    Site site;
    int64_t pipe;
    const char* operand = "";
    // The UB address of the operand's byte 0.
    int64_t origin = 0;
    // For a plain access, whose line only the line tables know: a return address.
    const void* code = nullptr;
    const VectorFunction* function = vector_function;
};

// The number by which the checker knows a place. The first use writes it down for pypto-run.
int64_t number_of(const Place& place);

}  // namespace pypto_asc
