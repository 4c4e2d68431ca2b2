// Runs a grid on the calling thread: one group at a time, with a fiber for each work-item.
// For x86-64 Linux. Not re-entrant.
#define _GNU_SOURCE
#include "engine.h"

#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { MAX_ITEMS = 1024, STACK_BYTES = 1 << 20, PAGE_BYTES = 4096, SAVED_REGISTERS = 6 };
enum { POLLS_IN_A_TURN = 64 };
enum outcome {
    FINISHED,
    ILLEGAL_ADDRESS,
    TRAPPED,
    DIVERGENT_BARRIER,
    DIVERGENT_LANES,
    WRONG_MASK,
    NOT_UNIFORM,
    MISALIGNED,
};
enum state { READY, AT_BARRIER, AT_MEETING, DONE };

struct region {
    unsigned char* start;
    size_t size;
};

struct fiber {
    enum state state;
    struct emulator_dimensions local_id;
    char* stack;    // null until it starts
    void* context;  // its stack pointer, while it is not running
    void* barrier;  // or the meeting of lanes that it waits at
    uint64_t mask, offered, received, ballot;
    int64_t source;
    uint64_t* offers;  // where a gathering leaves those of every lane
    unsigned polls;
};

struct emulator_dimensions emulator_local_id, emulator_group_id, emulator_group_size,
    emulator_groups;
unsigned emulator_lanes, emulator_lane, emulator_subgroup;

static void (*kernel)(void**);
static void** arguments;
static struct fiber fibers[MAX_ITEMS], *running;
static void* scheduler;
static char *stacks, *free_stacks[MAX_ITEMS];
static int stacks_used, free_count;
static const struct region *shared, *shared_end;
static uint16_t poison;
static sigjmp_buf abandon;

// swapcontext would make a system call each time.
void emulator_switch(void** save, void* resume);
__asm__(
    ".text\n"
    "emulator_switch:\n"
    "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
    "    mov %rsp, (%rdi)\n"
    "    mov %rsi, %rsp\n"
    "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
    "    ret\n");

static void suspend(enum state state)
{
    running->state = state;
    emulator_switch(&running->context, scheduler);
}

void emulator_barrier(void)
{
    running->barrier = __builtin_return_address(0);
    suspend(AT_BARRIER);
}

static struct fiber* meet(void* place, uint64_t mask, uint64_t offered, int64_t source)
{
    if (!(mask >> emulator_lane & 1)) {
        siglongjmp(abandon, WRONG_MASK);
    }
    running->barrier = place;
    running->mask = mask;
    running->offered = offered;
    running->source = source;
    suspend(AT_MEETING);
    return running;
}

void emulator_subgroup_barrier(uint64_t mask)
{
    meet(__builtin_return_address(0), mask, 0, 0);
}

uint64_t emulator_ballot(uint64_t mask, int predicate)
{
    return meet(__builtin_return_address(0), mask, predicate, 0)->ballot;
}

uint64_t emulator_shuffle(uint64_t mask, uint64_t bits, int64_t source)
{
    return meet(__builtin_return_address(0), mask, bits, source)->received;
}

void emulator_require_uniform(int64_t value)
{
    if (meet(__builtin_return_address(0), EMULATOR_ALL_LANES, value, 0)->received != value) {
        siglongjmp(abandon, NOT_UNIFORM);
    }
}

uint64_t emulator_gather(const char* operation, uint64_t mask, uint64_t bits, uint64_t* offers)
{
    running->offers = offers;
    return meet((void*)operation, mask, bits, 0)->ballot;
}

void emulator_poll(void)
{
    if (++running->polls % POLLS_IN_A_TURN == 0) {
        suspend(READY);
    }
}

void emulator_exit(void)
{
    suspend(DONE);
}

void* emulator_reach(uint64_t address, uint64_t size)
{
    if (address & (size - 1)) {
        siglongjmp(abandon, MISALIGNED);
    }
    return (void*)address;
}

void* emulator_reach_shared(uint64_t address, uint64_t size)
{
    // Only the first byte: a compiler may widen a load over the padding after an array.
    for (const struct region* r = shared; r < shared_end; ++r) {
        if (address - (uintptr_t)r->start < r->size) {
            return emulator_reach(address, size);
        }
    }
    siglongjmp(abandon, ILLEGAL_ADDRESS);
}

int emulator_is_private(uint64_t address)
{
    return address - (uintptr_t)running->stack < STACK_BYTES;
}

void emulator_poison(void* start, uint64_t size)
{
    for (size_t k = 0; k < size; ++k) {
        ((unsigned char*)start)[k] = poison >> k % 2 * 8;
    }
}

void emulator_contend(void)
{
    if ((running - fibers) % 16 == 1) {  // were it all of them, retries would be quadratic
        suspend(READY);
    }
}

static void work_item(void)
{
    kernel(arguments);
    emulator_exit();
}

static void resume(struct fiber* fiber)
{
    if (!fiber->stack) {
        fiber->stack = free_count ? free_stacks[--free_count]
                                  : stacks + (size_t)stacks_used++ * STACK_BYTES;
        void** top = (void**)(fiber->stack + STACK_BYTES);
        top[-2] = work_item;  // where the switch returns to, with the alignment of a call
        fiber->context = top - 2 - SAVED_REGISTERS;
    }
    running = fiber;
    emulator_local_id = fiber->local_id;
    emulator_lane = (fiber - fibers) % emulator_lanes;
    emulator_subgroup = (fiber - fibers) / emulator_lanes;
    emulator_switch(&scheduler, fiber->context);
    if (fiber->state == DONE) {
        free_stacks[free_count++] = fiber->stack;
    }
}

// Ends the meeting that a lane waits at, if all its mask has come. Says whether it did.
static int end_meeting(struct fiber* lanes, int count, const struct fiber* waiting)
{
    uint64_t members = waiting->mask & EMULATOR_ALL_LANES >> (64 - count), ballot = 0;
    for (int k = 0; k < count; ++k) {
        if (waiting->offers && lanes[k].state == DONE) {
            members &= ~(1UL << k);
        } else if (members >> k & 1) {
            if (lanes[k].state != AT_MEETING || lanes[k].barrier != waiting->barrier
                || lanes[k].mask != waiting->mask) {
                return 0;
            }
            ballot |= (uint64_t)(lanes[k].offered != 0) << k;
        }
    }
    const uint64_t absent = poison * 0x0001000100010001;
    uint64_t offers[64];
    for (unsigned k = 0; k < emulator_lanes; ++k) {
        offers[k] = members >> k & 1 ? lanes[k].offered : absent;
    }
    for (int k = 0; k < count; ++k) {
        if (members >> k & 1) {
            const uint64_t source = lanes[k].source;
            lanes[k].received = source < emulator_lanes ? offers[source] : absent;
            lanes[k].ballot = lanes[k].offers ? members : ballot;
            if (lanes[k].offers) {
                memcpy(lanes[k].offers, offers, emulator_lanes * sizeof *offers);
            }
            lanes[k].state = READY;
        }
    }
    return 1;
}

// Runs as far ahead of other subgroups as it can. Says whether a lane is still ready.
static int run_subgroup(struct fiber* lanes, int count, int backwards)
{
    int ready, met;
    do {
        ready = met = 0;
        for (int k = 0; k < count; ++k) {
            struct fiber* fiber = &lanes[backwards ? count - 1 - k : k];
            if (fiber->state == READY) {
                resume(fiber);
                ready |= fiber->state == READY;
            }
        }
        for (int k = 0; k < count; ++k) {
            met |= lanes[k].state == AT_MEETING && end_meeting(lanes, count, &lanes[k]);
        }
    } while (met);
    return ready;
}

// Once no fiber can run, releases those that wait together. Says whether there were any.
static int release(int count)
{
    for (int k = 0; k < count; ++k) {
        if (fibers[k].state == AT_MEETING) {
            siglongjmp(abandon, DIVERGENT_LANES);
        }
    }
    for (int k = 1; k < count; ++k) {
        if (fibers[k].state != fibers[0].state
            || (fibers[k].state == AT_BARRIER && fibers[k].barrier != fibers[0].barrier)) {
            siglongjmp(abandon, DIVERGENT_BARRIER);
        }
    }
    if (fibers[0].state == DONE) {
        return 0;
    }
    for (int k = 0; k < count; ++k) {
        fibers[k].state = READY;
    }
    return 1;
}

static void run_group(int backwards)
{
    int count = 0;
    for (unsigned z = 0; z < emulator_group_size.z; ++z) {
        for (unsigned y = 0; y < emulator_group_size.y; ++y) {
            for (unsigned x = 0; x < emulator_group_size.x; ++x) {
                fibers[count++] = (struct fiber){.state = READY, .local_id = {x, y, z}};
            }
        }
    }
    const int width = emulator_lanes, subgroups = (count + width - 1) / width;
    int ready;
    do {
        ready = 0;
        for (int k = 0; k < subgroups; ++k) {
            const int first = (backwards ? subgroups - 1 - k : k) * width, left = count - first;
            ready |= run_subgroup(&fibers[first], left < width ? left : width, backwards);
        }
    } while (ready || release(count));
}

// The last group runs first, and the order of work-items alternates: no order is promised.
static void run_grid(void)
{
    int backwards = 0;
    for (unsigned z = emulator_groups.z; z--;) {
        for (unsigned y = emulator_groups.y; y--;) {
            for (unsigned x = emulator_groups.x; x--;) {
                for (const struct region* r = shared; r < shared_end; ++r) {
                    emulator_poison(r->start, r->size);
                }
                emulator_group_id = (struct emulator_dimensions){x, y, z};
                run_group(backwards);
                backwards = !backwards;
            }
        }
    }
}

// The length of a div or idiv instruction.
static int division_length(const unsigned char* code)
{
    const unsigned char* next = code;
    while (*next != 0xF6 && *next != 0xF7) {  // prefixes
        ++next;
    }
    const int mode = next[1] >> 6, operand = next[1] & 7;
    const int has_index = mode != 3 && operand == 4;
    const int base = has_index ? next[2] & 7 : operand;
    const int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
    return next - code + 2 + has_index + displacement;
}

static const int SIGNALS[] = {SIGFPE, SIGSEGV, SIGBUS, SIGILL};
enum { SIGNAL_COUNT = sizeof SIGNALS / sizeof *SIGNALS };
static struct sigaction previous_actions[SIGNAL_COUNT];
static char signal_stack[1 << 16];

static void restore_signals(void)
{
    for (int k = 0; k < SIGNAL_COUNT; ++k) {
        sigaction(SIGNALS[k], &previous_actions[k], NULL);
    }
}

static void on_signal(int signal, siginfo_t* info, void* context)
{
    (void)info;
    greg_t* registers = ((ucontext_t*)context)->uc_mcontext.gregs;
    if ((uintptr_t)&registers - (uintptr_t)signal_stack >= sizeof signal_stack) {
        restore_signals();  // another thread's fault, which will now recur
    } else if (signal == SIGFPE) {  // a GPU carries on, with some value
        registers[REG_RIP] += division_length((const unsigned char*)registers[REG_RIP]);
        registers[REG_RAX] = registers[REG_RDX] = -1;
    } else if (signal == SIGILL) {  // a trap is ud2, and the check of alignment is ud1
        siglongjmp(abandon, *(const uint16_t*)registers[REG_RIP] == 0x0B0F ? TRAPPED : MISALIGNED);
    } else {
        siglongjmp(abandon, ILLEGAL_ADDRESS);
    }
}

__attribute__((constructor)) static void reserve_stacks(void)
{
    stacks = mmap(NULL, (size_t)MAX_ITEMS * STACK_BYTES, PROT_READ | PROT_WRITE,
        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    for (size_t k = 0; k < MAX_ITEMS; ++k) {
        mprotect(stacks + k * STACK_BYTES, PAGE_BYTES, PROT_NONE);
    }
}

enum outcome emulator_run(void (*entry)(void**), void** entry_arguments,
    const struct emulator_dimensions* groups, const struct emulator_dimensions* group_size,
    const struct region* regions, int region_count, uint16_t poison_word, unsigned lanes)
{
    shared = regions;
    shared_end = regions + region_count;
    poison = poison_word;
    emulator_lanes = lanes;
    kernel = entry;
    arguments = entry_arguments;
    emulator_groups = *groups;
    emulator_group_size = *group_size;
    stacks_used = free_count = 0;

    stack_t previous_stack;
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof signal_stack}, &previous_stack);
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (int k = 0; k < SIGNAL_COUNT; ++k) {
        sigaction(SIGNALS[k], &action, &previous_actions[k]);
    }
    const enum outcome outcome = sigsetjmp(abandon, 1);
    if (outcome == FINISHED) {
        run_grid();
    }
    restore_signals();
    sigaltstack(&previous_stack, NULL);
    return outcome;
}
