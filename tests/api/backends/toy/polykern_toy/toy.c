// Runs one group at a time. Where there may be barriers, each work-item is a fiber.

#define _XOPEN_SOURCE 600
#include <ucontext.h>

#include "toy.h"

enum { MAX_GROUP = 1024, STACK_BYTES = 256 * 1024 };

struct toy toy = {.subgroup_size = TOY_LANES};

static ucontext_t scheduler, fibers[MAX_GROUP];
static int current, items, waiting, lanes_waiting;

void toy_barrier(void)
{
    waiting = true;
    swapcontext(&fibers[current], &scheduler);
}

void toy_subgroup_barrier(void)
{
    lanes_waiting = true;
    swapcontext(&fibers[current], &scheduler);
}

// Gives what each lane of this subgroup has passed, and how many lanes there are.
static const unsigned long long* gather(unsigned long long bits, int* lanes)
{
    static unsigned long long passed[TOY_LANES];
    toy_subgroup_barrier();  // until all have read what was passed before
    passed[toy.lane_id] = bits;
    toy_subgroup_barrier();
    const int left = items - toy.subgroup_id * TOY_LANES;
    *lanes = left < TOY_LANES ? left : TOY_LANES;
    return passed;
}

unsigned long long toy_shuffle(unsigned long long bits, long long source)
{
    int lanes;
    const unsigned long long* passed = gather(bits, &lanes);
    return source >= 0 && source < lanes ? passed[source] : bits;
}

unsigned long long toy_ballot(bool condition)
{
    int lanes;
    const unsigned long long* passed = gather(condition, &lanes);
    unsigned long long votes = 0;
    while (lanes--) {
        votes |= passed[lanes] << lanes;
    }
    return votes;
}

static void locate(long long group, long long item, const long long* size)
{
    toy.subgroup_id = item / TOY_LANES;
    toy.lane_id = item % TOY_LANES;
    for (int d = 0; d < 3; ++d) {
        toy.group_id[d] = group % toy.num_groups[d];
        toy.local_id[d] = item % size[d];
        toy.global_id[d] = toy.group_id[d] * size[d] + toy.local_id[d];
        group /= toy.num_groups[d];
        item /= size[d];
    }
}

static void start(ucontext_t* fiber, char* stack)
{
    getcontext(fiber);
    fiber->uc_stack = (stack_t){.ss_sp = stack, .ss_size = STACK_BYTES};
    fiber->uc_link = &scheduler;
    makecontext(fiber, toy_item, 0);
}

// `stacks` is null for a plain kernel.
void toy_launch(void** arguments, const long long* groups, const long long* size, char* stacks)
{
    items = size[0] * size[1] * size[2];
    toy.arguments = arguments;
    for (int d = 0; d < 3; ++d) {
        toy.num_groups[d] = groups[d];
        toy.global_size[d] = groups[d] * size[d];
    }
    for (long long group = 0; group < groups[0] * groups[1] * groups[2]; ++group) {
        for (int item = 0; stacks && item < items; ++item) {
            start(&fibers[item], stacks + item * STACK_BYTES);
        }
        do {  // all of a group reach each barrier, so all finish in the same round
            waiting = false;
            for (int first = 0; first < items; first += TOY_LANES) {
                do {  // likewise a subgroup, as far as the group's next barrier
                    lanes_waiting = false;
                    for (current = first; current < items && current < first + TOY_LANES; ++current) {
                        locate(group, current, size);
                        stacks ? (void)swapcontext(&scheduler, &fibers[current]) : toy_item();
                    }
                } while (lanes_waiting);
            }
        } while (waiting);
    }
}

long long toy_div_int(long long a, long long b) { return b == 0 ? 0 : b == -1 ? -a : a / b; }
long long toy_rem_int(long long a, long long b) { return b == 0 || b == -1 ? 0 : a % b; }
unsigned long long toy_div_uint(unsigned long long a, unsigned long long b) { return b ? a / b : 0; }
unsigned long long toy_rem_uint(unsigned long long a, unsigned long long b) { return b ? a % b : 0; }
