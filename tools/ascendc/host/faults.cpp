// Faults, warnings and crashes. pypto-run prints an error from the report that is left for it.
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <unistd.h>
#include <unwind.h>
#ifdef __linux__
#include <sys/prctl.h>
#endif

#include "host.h"

namespace pypto_asc {
namespace {

constexpr size_t text_bytes = 1024;
constexpr int max_warnings = 32;

char report_folder[4096];
uintptr_t load_base;

void write_report(const char* message, Site site, const char* frames) {
    char where[text_bytes + sizeof report_folder] = "";
    if (running) {
        snprintf(where, sizeof where, "block %" PRId64 " of %s, launched at %s:%d", block_idx,
                 running->kernel, running->site.file, running->site.line);
    }
    if (!*report_folder) fprintf(stderr, "error: %s\n", message);
    leave_fields("fault", {message, where, frames, site.file}, {site.line});
    fflush(nullptr);
}

_Unwind_Reason_Code add_frame(_Unwind_Context* context, void* text) {
    char* frames = static_cast<char*>(text);
    int is_exact = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &is_exact) - load_base;
    size_t used = strlen(frames);
    snprintf(frames + used, text_bytes - used, "0x%" PRIxPTR " ", address - !is_exact);
    return used + 64 < text_bytes ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void describe_crash(int number, const void* address, char* text) {
    int used = snprintf(text, text_bytes, "the program crashed (%s)", strsignal(number));
    if (number != SIGSEGV && number != SIGBUS) return;
    char place[text_bytes / 2];
    int64_t offset = static_cast<const unsigned char*>(address) - unified_buffer();
    if (offset > -guard_bytes && offset < core_bytes - ub_offset + guard_bytes) {
        snprintf(place, sizeof place, "UB address %" PRId64 ", outside the %" PRId64
                 " usable bytes", offset, usable_ub_bytes);
    } else if (!describe_global(address, place, sizeof place)) {
        snprintf(place, sizeof place, "address 0x%" PRIxPTR, reinterpret_cast<uintptr_t>(address));
    }
    snprintf(text + used, text_bytes - used, ": it accessed %s", place);
}

void on_crash(int number, siginfo_t* details, void*) {
    char message[text_bytes], frames[text_bytes] = "";
    describe_crash(number, details->si_addr, message);
    _Unwind_Backtrace(add_frame, frames);
    write_report(message, {"", 0}, frames);
    _exit(128 + number);
}

// Before the constructors of the user's globals.
__attribute__((constructor(101))) void watch_for_crashes() {
    if (const char* path = getenv("PYPTO_ASC_REPORT")) {
        snprintf(report_folder, sizeof report_folder, "%s", path);
        unsetenv("PYPTO_ASC_REPORT");
    }
#ifdef __linux__
    prctl(PR_SET_PDEATHSIG, SIGKILL);
#endif
    Dl_info program;
    if (dladdr(report_folder, &program)) load_base = reinterpret_cast<uintptr_t>(program.dli_fbase);
    unified_buffer();

    // The handler has a stack of its own, so that it also runs after a stack overflow.
    static char memory[1 << 18];
    stack_t stack = {};
    stack.ss_sp = memory;
    stack.ss_size = sizeof memory;
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND;
    const int crashes[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT};
    for (int number : crashes) sigaction(number, &action, nullptr);
}

}  // namespace

int open_report(const char* name, int flags) {
    char path[sizeof report_folder + 16];
    snprintf(path, sizeof path, "%s/%s", report_folder, name);
    return *report_folder ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

void leave_fields(const char* name, std::initializer_list<const char*> texts,
                  std::initializer_list<int64_t> numbers) {
    constexpr int longest = 4000;
    char fields[5 * longest];
    int size = 0;
    for (const char* text : texts) size += sprintf(fields + size, "%.*s", longest, text) + 1;
    for (int64_t number : numbers) size += sprintf(fields + size, "%" PRId64, number) + 1;
    int file = open_report(name, O_WRONLY | O_CREAT | O_APPEND);
    if (*report_folder && write(file, fields, size) != size) {
        fprintf(stderr, "error: the report for pypto-run cannot be written: %s\n", fields);
        _exit(1);
    }
    close(file);
}

int64_t call_offset(const void* return_address) {
    return return_address ? reinterpret_cast<uintptr_t>(return_address) - load_base - 1 : 0;
}

void fault(Site site, const char* format, ...) {
    char message[text_bytes];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    write_report(message, site, "");
    _exit(1);
}

void warn(Site site, const char* format, ...) {
    static Site shown[max_warnings];
    static int count;
    DeviceLock lock;
    for (int i = 0; i < count; ++i) {
        if (shown[i].line == site.line && !strcmp(shown[i].file, site.file)) return;
    }
    if (count == max_warnings) return;
    shown[count++] = site;
    char message[text_bytes];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    if (is_strict) return leave_fields("warnings", {message, site.file}, {site.line});
    fprintf(stderr, "%s:%d: warning: %s\n", site.file, site.line, message);
}

}  // namespace pypto_asc

// Code compiled with -fsanitize=bounds calls this. GCC and Clang agree on the layout.
struct IndexCheck {
    struct Type {
        uint16_t kind, details;
        char name[1];
    };
    const char* file;
    uint32_t line, column;
    const Type *array, *index;
};

extern "C" void __ubsan_handle_out_of_bounds(const IndexCheck* check, uintptr_t) {
    pypto_asc::warn({check->file, int(check->line)}, "an index is outside its array, of type %s",
                    check->array->name);
}
