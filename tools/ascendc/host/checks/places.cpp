// The numbering of places. They are written to a file at once, so that they outlive a crash.
#include "checks.h"

namespace pypto_asc {
namespace {

struct PlaceKey {
    const void *call, *file, *operand, *code, *function, *caller;
    int64_t line, pipe, origin;
};

struct NumberedPlace {
    PlaceKey key;
    int64_t number;
    NumberedPlace* next;
};

constexpr int bucket_bits = 12;

NumberedPlace* buckets[1 << bucket_bits];
int64_t next_place = first_place;

uint64_t hash(const PlaceKey& key) {
    uint64_t sum = uintptr_t(key.code) + uintptr_t(key.caller) + uintptr_t(key.function) * 3 +
                   (key.line << 24) + (key.origin << 32);
    return sum * 0x9E3779B97F4A7C15 >> (64 - bucket_bits);
}

}  // namespace

int64_t number_of(const Place& place) {
    const VectorFunction* function = place.function;
    PlaceKey key{place.call, place.site.file, place.operand, place.code,
                 function ? function->start : nullptr, function ? function->caller : nullptr,
                 place.site.line, place.pipe, place.origin};
    NumberedPlace*& bucket = buckets[hash(key)];
    for (const NumberedPlace* known = bucket; known; known = known->next) {
        if (!memcmp(&known->key, &key, sizeof key)) return known->number;
    }
    if (next_place == place_limit) {
        fault(place.site, "the program has too many accesses to tell apart; run it with "
              "PYPTO_CHECK=0");
    }
    bucket = new NumberedPlace{key, next_place++, bucket};
    // The fields of `_Entry` in tools/ascendc/findings.py.
    leave_fields("places", {place.call, function ? function->name : "", place.operand,
                            place.site.file},
                 {bucket->number, place.site.line, place.pipe, place.origin, call_offset(key.code),
                  call_offset(key.function), call_offset(key.caller)});
    return bucket->number;
}

}  // namespace pypto_asc
