// Gives each thread its own *totals*: the arrays that a kernel only updates atomically.
//
// If nothing outside the launch touches them, the calling thread has the arrays themselves. The
// others work on copies, which the caller merges once all have left the kernel, however they left.
// A copy starts as the array was, so an element that one thread updates comes out the same with
// copies or without. Where copies do not pay, the updates stay atomic.

#include "job.h"

enum {
    LINE = 128,
    CHEAP_BYTES = 32 << 20,  // `malloc` maps a larger block anew each time, with a fault a page
    MOST_BYTES = 256 << 20,
};
static const double COPY_NANOSECONDS = 0.05, FAULT_NANOSECONDS = 0.3;  // for each byte and thread

// A job's block has the seed and then the copies. Each starts with a head: in a copy, the thread's
// slots; in the seed, whether each thread has made its copy.

static long long lines(long long bytes)
{
    return (bytes + LINE - 1) / LINE * LINE;
}

static Span span_of(const Job* job, int total)
{
    return job->spans[job->program->total[total].slot];
}

static long long head_bytes(const Job* job)
{
    const long long slots = 8 * job->program->slots;
    return lines(slots > job->threads ? slots : job->threads);
}

// Where a total lies in the seed or a copy. With `totals`, where they end.
static long long offset_of(const Job* job, int total)
{
    long long offset = head_bytes(job);
    for (int k = 0; k < total; ++k) {
        if (job->copied >> k & 1) offset += lines(span_of(job, k).high - span_of(job, k).low);
    }
    return offset;
}

static char* seed_of(const Job* job)
{
    return job->copies + -(uintptr_t)job->copies % LINE;
}

static char* copy_of(const Job* job, int thread)
{
    return seed_of(job) + (thread + !job->exclusive) * job->copy_bytes;
}

// Chooses the totals whose copies would take less than the time that they may save, and gives the
// time that they take.
static double choose_totals(Job* job, double nanoseconds)
{
    const Program* program = job->program;
    const int parts = job->threads + !job->exclusive;
    double spent = 0;
    job->owned = job->copied = 0;
    for (long long k = 0, taken = 0; k < program->totals; ++k) {
        const double bytes = (double)(span_of(job, k).high - span_of(job, k).low) * parts;
        const double each = COPY_NANOSECONDS + (taken + bytes > CHEAP_BYTES) * FAULT_NANOSECONDS;
        if (parts > 1) {
            if (!program->total[k].merges || taken + bytes > MOST_BYTES) continue;
            if (bytes > parts * LINE && bytes * each > nanoseconds) continue;
            taken += bytes;
            spent += bytes * each;
            job->copied |= (Bits)1 << k;
        }
        job->owned |= (Bits)1 << k;
    }
    return spent;
}

// Before any thread starts. With too little memory, there are no copies.
static void sow(Job* job)
{
    if (!job->copied) return;
    job->copy_bytes = offset_of(job, job->program->totals);
    job->copies = malloc((job->threads + !job->exclusive) * job->copy_bytes + LINE);
    if (!job->copies) {
        job->owned = job->copied = 0;
        return;
    }
    __builtin_memset(seed_of(job), 0, job->threads);
    for (int k = 0; k < job->program->totals; ++k) {
        const Span span = span_of(job, k);
        if (!(job->copied >> k & 1) || !span.low) continue;
        __builtin_memcpy(seed_of(job) + offset_of(job, k), span.low, span.high - span.low);
    }
}

// Points a thread's own `job` at its copies.
static void take_copies(Job* job, int thread)
{
    if (!job->copied || (job->exclusive && !thread)) return;
    char *seed = seed_of(job), *copy = copy_of(job, thread), **slots = (char**)copy;
    const long long head = head_bytes(job);
    __builtin_memcpy(copy + head, seed + head, job->copy_bytes - head);
    __builtin_memcpy(slots, job->slots, 8 * job->program->slots);
    for (int k = 0; k < job->program->totals; ++k) {
        const Span span = span_of(job, k);
        if (!(job->copied >> k & 1) || !span.low) continue;
        char** slot = &slots[job->program->total[k].slot];
        *slot = copy + offset_of(job, k) + (*slot - span.low);
    }
    job->slots = slots;
    seed[thread] = 1;
}

// After every thread has finished.
static void merge_copies(const Job* job)
{
    if (!job->copied) return;
    const char* seed = seed_of(job);
    for (int thread = 0; thread < job->threads; ++thread) {
        for (int k = 0; seed[thread] && k < job->program->totals; ++k) {
            if (!(job->copied >> k & 1)) continue;
            const Span span = span_of(job, k);
            const long long offset = offset_of(job, k);
            job->program->merge(k, span.low, copy_of(job, thread) + offset, seed + offset,
                                span.high - span.low, job->exclusive);
        }
    }
    free(job->copies);
}

// The launches under way that have atomics, of any of the program's threads.

typedef struct Updater {
    const Job* job;
    pthread_t thread;
    struct Updater* next;
} Updater;

static struct {
    pthread_mutex_t mutex;
    Updater* first;
} updaters;

// Whether one job writes to a total of another.
static int touches(const Job* job, const Job* owner)
{
    for (int k = 0; k < owner->program->totals; ++k) {
        const Span total = span_of(owner, k);
        for (const Span* span = job->spans; span < job->spans + job->program->slots; ++span) {
            if (span->low < total.high && total.low < span->high) return 1;
        }
    }
    return 0;
}

// False if the job must first wait for one that is exclusive. A signal's handler cannot wait for
// the launch that it has interrupted.
static int enlist(Updater* updater, Job* job)
{
    pthread_mutex_lock(&updaters.mutex);
    *updater = (Updater){job, pthread_self(), updaters.first};
    int may_start = 1, is_alone = 1;
    for (const Updater* other = updaters.first; other; other = other->next) {
        const int is_taken = other->job->exclusive && other->thread != updater->thread;
        may_start &= !(is_taken && touches(job, other->job));
        is_alone &= !touches(other->job, job);
    }
    if (may_start) {
        job->exclusive &= is_alone;
        updaters.first = updater;
    }
    pthread_mutex_unlock(&updaters.mutex);
    return may_start;
}

static void delist(const Updater* updater)
{
    pthread_mutex_lock(&updaters.mutex);
    Updater** link = &updaters.first;
    while (*link && *link != updater) link = &(*link)->next;
    if (*link) *link = updater->next;  // a fork empties the list
    pthread_mutex_unlock(&updaters.mutex);
}

static void reset_updaters(void)
{
    pthread_mutex_init(&updaters.mutex, 0);
    updaters.first = 0;
}
