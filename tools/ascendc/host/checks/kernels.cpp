// The launches, blocks, syncs and copies of kernels, as the checker sees them.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "checks.h"

namespace pypto_asc {

unsigned char* checker;

namespace {

// The checker's table of findings lies in a file, so that it outlives the program.
void map_checker() {
    if (!(checker = map_guarded(checker_bytes))) fault({"", 0}, "there is no memory for checks");
    int file = open_report("findings", O_RDWR);
    if (file < 0) return;
    if (mmap(checker + findings_offset, checker_bytes - findings_offset, PROT_READ | PROT_WRITE,
             MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
        fault({"", 0}, "the file for findings cannot be mapped");
    }
    close(file);
}

// The global bytes that blocks have touched since the checker's core numbers were last reused.
struct Range {
    int64_t start, end;
};

// Whole pages of the shadow memory are retired, so it saves time to join near neighbours.
constexpr int64_t joined_gap = 1 << 14;

Range* touched;
size_t touched_count, touched_capacity;

void note_touched(int64_t start, int64_t end) {
    if (touched_count == touched_capacity) {
        touched_capacity = 2 * touched_capacity + 256;
        touched = static_cast<Range*>(realloc(touched, touched_capacity * sizeof(Range)));
        if (!touched) fault(running->site, "there is no memory for checks");
    }
    touched[touched_count++] = {start, end};
}

void retire_blocks() {
    qsort(touched, touched_count, sizeof(Range), [](const void* one, const void* other) {
        const Range &a = *static_cast<const Range*>(one), &b = *static_cast<const Range*>(other);
        return (a.start > b.start) - (a.start < b.start);
    });
    for (size_t i = 0; i < touched_count;) {
        Range run = touched[i];
        for (; i < touched_count && touched[i].start < run.end + joined_gap; ++i) {
            if (touched[i].end > run.end) run.end = touched[i].end;
        }
        pypto_check_retire(checker, run.start, run.end);
    }
    touched_count = 0;
}

struct Parameter {
    const char* name;
    const unsigned char* pointer;
};

constexpr int max_parameters = 64;

Parameter parameters[max_parameters];
int parameter_count;

// The kernel's parameter that an address is most likely to come from.
Parameter parameter_for(const unsigned char* address) {
    Parameter best{"its allocation", allocation_start(address)};
    for (int i = parameter_count; i--;) {
        const Parameter& one = parameters[i];
        if (one.pointer >= best.pointer && one.pointer <= address) best = one;
    }
    return best;
}

}  // namespace

void name_global(const char* name, const volatile void* pointer) {
    if (parameter_count == max_parameters) return;
    parameters[parameter_count++] = {name, (const unsigned char*)pointer};
}

jmp_buf& begin_checked_launch() {
    if (!checker) map_checker();
    touched_count = 0;
    pypto_check_begin_launch(checker);
    return *reinterpret_cast<jmp_buf*>(checker + exit_jump_offset);
}

void end_checked_launch() { pypto_check_end_launch(checker); }

void begin_checked_block() {
    parameter_count = 0;
    if (block_idx && block_idx % block_cores == 0) retire_blocks();
    pypto_check_begin_block(checker, block_idx, block_idx % block_cores + 1);
}

void end_checked_block() { pypto_check_end_block(checker); }

void check_notify(pipe_t pipe, pipe_t tpipe, event_t id, Site site) {
    pypto_check_notify(checker, number_of({"asc_sync_notify", site, pipe}), pipe, tpipe, id);
}

void check_wait(pipe_t pipe, pipe_t tpipe, event_t id) {
    pypto_check_wait(checker, pipe, tpipe, id);
}

void check_sync() { pypto_check_sync(checker); }

void begin_checked_copy(const char* call, pipe_t pipe, int64_t address, const void* global,
                        int64_t size, Site site) {
    bool loads = pipe == PIPE_MTE2;
    Array array = array_at(address);
    int64_t end = address + (loads ? round_up(size, block_bytes) : size);
    pypto_check_ub(checker, number_of({call, site, pipe, array.name, array.start}), pipe, loads,
                   address, end, loads ? unified_buffer() : nullptr);

    auto start = static_cast<const unsigned char*>(global);
    Parameter tensor = parameter_for(start);
    int64_t offset = start - tensor.pointer;
    pypto_check_global(checker, number_of({call, site, pipe, tensor.name}), pipe, !loads, offset,
                       offset + size, tensor.pointer);
    if (block_num > block_cores) note_touched(intptr_t(start), intptr_t(start) + size);
}

void end_checked_copy() { pypto_check_settle(checker); }

}  // namespace pypto_asc
