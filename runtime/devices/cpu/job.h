// A kernel and a launch of it, as the rest of the launcher knows them.

#include <stdatomic.h>

#include "posix.h"

// targets/emitted.py describes the entry point.
typedef unsigned long long Bits;  // one for each total
typedef int (*Entry)(const void* slots, const long long* extent, long long begin, long long end,
                     Bits owned);
typedef void (*Merge)(int total, void* array, const void* copy, const void* seed, long long bytes,
                      _Bool alone);

enum { UNKNOWN = -1 };

// A *step* of the range is a work-item, or a group. driver.py mirrors this structure.
typedef struct {
    Entry entry;
    Merge merge;
    long long slots, rank, abandonable;
    long long grain;  // the steps that are best run together
    long long cost, atomics;  // of a step, or UNKNOWN
    long long shows_order;  // its result or its output may depend on how the range is shared
    long long totals;
    _Atomic double pace;  // a step's nanoseconds, when it was last timed
    struct { long long slot, merges; } total[];
} Program;

// The bytes of a slot's array. Both ends are null unless the kernel writes it.
typedef struct {
    char *low, *high;
} Span;

typedef struct Job {
    Program* program;
    const void* slots;
    const long long* extent;
    const Span* spans;
    int (*run)(const struct Job*, int thread, long long begin, long long end);  // calls the entry
    void (*while_waiting)(void);  // if any, for the caller to do when only others have work left
    int exclusive;  // nothing outside the launch touches its totals

    // The pool sets the rest.
    long long row, grain, grains_in_row, chunk;
    int threads;
    Bits owned, copied;
    char* copies;
    long long copy_bytes;
} Job;

static int run_plainly(const Job* job, int thread, long long begin, long long end)
{
    return job->program->entry(job->slots, job->extent, begin, end, job->owned);
}
