// The trace of a vector function, which goes to the checker's access log when the call returns.
//
// A load has no mask, so which of its bytes matter is known only later. The trace is therefore a
// data-flow graph, and a backward pass from the stores finds the demanded bytes of each load.
#include "checks.h"

namespace pypto_asc {
namespace {

// A bit for each byte of a register, or for each site of the log.
struct Bits {
    static constexpr int words = register_bytes / 64;
    uint64_t word[words];

    template <class Function>
    Bits map(Function function) const {
        Bits result;
        for (int i = 0; i < words; ++i) result.word[i] = function(word[i], i);
        return result;
    }
    void operator|=(const Bits& other) {
        for (int i = 0; i < words; ++i) word[i] |= other.word[i];
    }
    Bits operator&(const Bits& other) const {
        return map([&](uint64_t bits, int i) { return bits & other.word[i]; });
    }
    bool has(int bit) const { return word[bit / 64] >> bit % 64 & 1; }
    void set(int bit) { word[bit / 64] |= uint64_t(1) << bit % 64; }
    bool any() const { return word[0] | word[1] | word[2] | word[3]; }

    // All bytes of the elements whose first bit is set, as a mask selects them.
    Bits active(int element) const {
        uint64_t lane = (1 << element) - 1, firsts = ~uint64_t(0) / lane;
        return map([=](uint64_t bits, int) { return (bits & firsts) * lane; });
    }
    // All bytes of the elements that have any bit set.
    Bits widened(int element) const {
        return map([=](uint64_t bits, int) {
            for (int shift = 1; shift < element; shift *= 2) bits |= bits >> shift;
            return bits;
        }).active(element);
    }
};

constexpr Bits all_bits{{~uint64_t(0), ~uint64_t(0), ~uint64_t(0), ~uint64_t(0)}};

enum class Step : uint8_t { load, store, barrier, lanewise, histogram };

struct Node {
    Step step;
    uint8_t element;
    bool is_used;
    // The site of a load or a store, or the mode of a barrier.
    int32_t number;
    int32_t address;
    // The nodes of the sources, which matter only in active lanes, and of the mask and the counts.
    Node *masked[2], *unmasked[2];
    // The identity of the register that is loaded or stored, or else 0.
    uint64_t variable;
    Bits active, demanded;
    // The sites of the loads that the value is computed from.
    Bits loads;
};

// A load or a store in the source, with the array that it reaches.
struct LogSite {
    int64_t place;
    bool writes;
    // The bytes of a load outside these are taken to be unused.
    int64_t low, high;
    // The hull of its accesses.
    int64_t start, end;
    uint64_t variable;
    // The loads that it waits for, and the sites that it has shared a register with.
    Bits followed, partners;
    Bits aliases;
};

// A longer call is logged in parts, and barriers are not checked from one part to the next.
constexpr int max_nodes = 1 << 16, max_sites = 64 * Bits::words;

Node nodes[max_nodes];
LogSite log_sites[max_sites];
int node_count, site_count;
uint8_t site_of_place[place_limit];

// Which node each register variable holds. It is direct-mapped, as they lie close on the stack.
struct Holder {
    const void* variable;
    // Tells apart the variables that the compiler puts at one address.
    uint64_t identity;
    Node* node;
    uint64_t part;
};

constexpr int holder_count = 1 << 14;

Holder holders[holder_count];
uint64_t current_part = 1, last_identity;

Holder& holder_of(const void* variable) {
    Holder& holder = holders[uintptr_t(variable) / sizeof(vector_bool) % holder_count];
    if (holder.variable != variable || holder.part != current_part) {
        holder = {variable, ++last_identity, nullptr, current_part};
    }
    return holder;
}

void assign(const void* variable, Node* node) {
    if (variable) holder_of(variable).node = node;
}

void find_demanded_bytes(bool has_returned) {
    for (int i = node_count; i--;) {
        Node& node = nodes[i];
        bool is_sink = node.step == Step::store || node.step == Step::histogram;
        bool is_pending = !has_returned && !node.is_used;
        Bits whole = is_sink || is_pending ? all_bits : node.demanded.widened(node.element);
        node.demanded = whole & node.active;
        for (Node* source : node.masked) {
            if (source) source->demanded |= node.demanded;
        }
        for (Node* source : node.unmasked) {
            if (source) source->demanded |= whole;
        }
    }
}

// Two accesses need no barrier if they use one register, or if one stores what the other loaded.
void find_aliases() {
    for (const Node* node = nodes; node < nodes + node_count; ++node) {
        if (!node->variable || log_sites[node->number].variable == node->variable) continue;
        LogSite& site = log_sites[node->number];
        site.variable = node->variable;
        for (int i = 0; i < site_count; ++i) {
            if (log_sites[i].variable != site.variable) continue;
            site.partners.set(i);
            log_sites[i].partners.set(node->number);
        }
    }
    for (LogSite* site = log_sites; site < log_sites + site_count; ++site) {
        for (int i = 0; i < site_count; ++i) {
            const LogSite& other = log_sites[i];
            bool overlaps = site->start < other.end && other.start < site->end;
            bool is_exempt = site->followed.has(i) || site->partners.has(i);
            if (overlaps && (site->writes || other.writes) && !is_exempt) site->aliases.set(i);
        }
    }
}

void log_part(bool has_returned) {
    find_demanded_bytes(has_returned);
    find_aliases();
    pypto_check_open_log(checker, site_count);
    for (int i = 0; i < site_count; ++i) {
        const LogSite& site = log_sites[i];
        pypto_check_describe(checker, i, site.place, site.writes,
                             site.aliases.any() ? &site.aliases : nullptr);
    }
    for (const Node* node = nodes; node < nodes + node_count; ++node) {
        if (node->step == Step::barrier) pypto_check_barrier(checker, node->number);
        if (!node->variable || !node->demanded.any()) continue;
        const LogSite& site = log_sites[node->number];
        pypto_check_log(checker, node->number, node->address, &node->demanded, site.low, site.high,
                        &site.followed);
    }
    pypto_check_close_log(checker, site_count);
    node_count = site_count = 0;
    ++current_part;
}

void make_room() {
    if (node_count == max_nodes || site_count == max_sites) log_part(false);
}

Node& add_node(Step step, int element, const Operands& operands) {
    Node& node = nodes[node_count++];
    node.step = step;
    node.element = element;
    node.is_used = false;
    node.variable = 0;
    node.demanded = node.loads = {};
    node.active = all_bits;
    if (operands.mask) {
        memcpy(&node.active, operands.mask, sizeof node.active);
        node.active = node.active.active(element);
    }
    auto use = [&](const void* variable) {
        Node* source = variable ? holder_of(variable).node : nullptr;
        if (source) source->is_used = true, node.loads |= source->loads;
        return source;
    };
    node.masked[0] = use(operands.sources[0]), node.masked[1] = use(operands.sources[1]);
    node.unmasked[0] = use(operands.mask), node.unmasked[1] = use(operands.counts);
    return node;
}

LogSite& add_access(Node& node, const void* variable, int64_t address, int64_t place) {
    int number = site_of_place[place];
    if (number >= site_count || log_sites[number].place != place) {
        site_of_place[place] = number = site_count++;
        log_sites[number] = {place, node.step == Step::store, 0, usable_ub_bytes, address, address};
    }
    LogSite& site = log_sites[node.number = number];
    if (address < site.start) site.start = address;
    if (address + register_bytes > site.end) site.end = address + register_bytes;
    node.variable = holder_of(variable).identity;
    node.address = address;
    return site;
}

}  // namespace

void trace_load(const void* dst, int64_t address, Site site) {
    make_room();
    Array array = array_at(address);
    Node& node = add_node(Step::load, 1, {});
    int64_t place = number_of({"asc_loadalign", site, PIPE_V, array.name, array.start});
    add_access(node, dst, address, place).high = array.end;
    node.loads.set(node.number);
    assign(dst, &node);
}

void trace_store(const void* src, const void* mask, int64_t element, int64_t address,
                 int64_t first_byte, Site site) {
    make_room();
    Array array = array_at(address + first_byte);
    Node& node = add_node(Step::store, element, {{src}, mask});
    int64_t place = number_of({"asc_storealign", site, PIPE_V, array.name, array.start});
    add_access(node, src, address, place).followed |= node.loads;
}

void trace_barrier(MEM_TYPE mode) {
    make_room();
    add_node(Step::barrier, 1, {}).number = mode;
}

void trace_op(const void* dst, const void* carry, int element, const Operands& operands) {
    make_room();
    Node* node = &add_node(operands.counts ? Step::histogram : Step::lanewise, element, operands);
    if (!node->loads.any()) node = nullptr, --node_count;
    assign(dst, node);
    assign(carry, node);
}

void trace_new(const void* variable) {
    if (vector_function) holder_of(variable).identity = ++last_identity;
}

void trace_copy(const void* dst, const void* src, bool is_temporary) {
    if (!vector_function) return;
    Holder source = holder_of(src);
    Node* node = source.node;
    // In `x = asc_loadalign(p)` the register that is loaded is `x`.
    if (is_temporary && node && node->step == Step::load && node->variable == source.identity) {
        node->variable = holder_of(dst).identity;
    }
    assign(dst, node);
}

void end_trace() {
    if (node_count) log_part(true);
}

}  // namespace pypto_asc
