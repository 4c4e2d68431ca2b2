// What a kernel sees of toy.c.

#define bool _Bool
#define true 1
#define false 0
#define assert(condition) ((condition) ? (void)0 : __builtin_trap())

extern struct toy {
    void** arguments;
    long long global_id[3], global_size[3], local_id[3], group_id[3], num_groups[3];
    int subgroup_size, subgroup_id, lane_id;
} toy;

void toy_item(void);  // the kernel's to define
void toy_barrier(void);
void toy_launch(void** arguments, const long long* groups, const long long* size, char* stacks);

// Subgroups, which a dialect uses only if it gives `subgroup_widths`.
#define TOY_LANES 16
void toy_subgroup_barrier(void);
unsigned long long toy_ballot(bool condition);
unsigned long long toy_shuffle(unsigned long long bits, long long source);
#define TOY_SHUFFLE(type, v, source) ({ \
    union { type toy_value; unsigned long long toy_bits; } toy_moved = {v}; \
    toy_moved.toy_bits = toy_shuffle(toy_moved.toy_bits, source); \
    toy_moved.toy_value; \
})

// Work-items take turns only at barriers, so any update is atomic.
#define TOY_UPDATE(address, operand, result) ({ \
    __typeof__(address) toy_at = (address); \
    const __typeof__(*toy_at) toy_old = *toy_at, toy_new = (operand); \
    *toy_at = (result); \
    toy_old; \
})
#define TOY_ATOMIC_ADD(at, v) TOY_UPDATE(at, v, toy_old + toy_new)
#define TOY_ATOMIC_SUB(at, v) TOY_UPDATE(at, v, toy_old - toy_new)
#define TOY_ATOMIC_AND(at, v) TOY_UPDATE(at, v, toy_old & toy_new)
#define TOY_ATOMIC_OR(at, v) TOY_UPDATE(at, v, toy_old | toy_new)
#define TOY_ATOMIC_XOR(at, v) TOY_UPDATE(at, v, toy_old ^ toy_new)
#define TOY_ATOMIC_EXCHANGE(at, v) TOY_UPDATE(at, v, toy_new)
#define TOY_ATOMIC_MIN(at, v) \
    TOY_UPDATE(at, v, toy_old <= toy_new || toy_old != toy_old ? toy_old : toy_new)
#define TOY_ATOMIC_MAX(at, v) \
    TOY_UPDATE(at, v, toy_old >= toy_new || toy_old != toy_old ? toy_old : toy_new)
#define TOY_ATOMIC_CAS(at, expected, v) TOY_UPDATE(at, v, \
    __builtin_memcmp(toy_at, &(__typeof__(toy_old)){expected}, sizeof toy_old) ? toy_old : toy_new)

long long toy_div_int(long long a, long long b);
long long toy_rem_int(long long a, long long b);
unsigned long long toy_div_uint(unsigned long long a, unsigned long long b);
unsigned long long toy_rem_uint(unsigned long long a, unsigned long long b);
