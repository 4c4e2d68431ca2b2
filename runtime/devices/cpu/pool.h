// The threads that run a launch. The caller is one of them; the others spin briefly between
// launches and then sleep. Thread k always starts on the kth part of the range, so it finds the
// memory that it touched first, and helps with the other parts only when its own is done.

#include <stdatomic.h>

#include "affinity.h"

typedef int (*Entry)(const void* slots, const long long* extent, long long begin, long long end);

enum {
    MAX_THREADS = 1024,
    STACK_BYTES = 8 << 20,
    SPIN_NANOSECONDS = 100000,
    OPERATIONS_PER_THREAD = 1 << 16,  // fewer do not repay handing them over
    CHUNKS_PER_THREAD = 32,
    FAN_OUT = 4,
};

typedef struct Job {
    Entry entry;
    const void* slots;
    const long long* extent;
    int (*run)(const struct Job*, int thread, long long begin, long long end);  // calls `entry`
    void (*while_waiting)(void);  // if any, for the caller to do when only others have work left
    long long chunk;
    int threads;
} Job;

// Thread 0 is whichever one is launching.
typedef struct {
    _Alignas(128) atomic_llong next;  // its share of the range, which others help with at the end
    long long end;
    _Alignas(128) atomic_int asleep;
    pthread_mutex_t mutex;
    pthread_cond_t alarm;
} Thread;

static struct {
    int limit;  // threads, the caller included
    int pins;  // whether thread k keeps to the kth core
    atomic_int taken;  // a launch owns `workers`, `jobs`, `job` and the shares
    int workers;
    long long jobs;
    _Alignas(128) atomic_llong open;  // the number of the job that may be joined, or 0
    Job job;
    _Alignas(128) atomic_int inside;  // workers that may be reading the job
    atomic_int failed;
    Thread threads[MAX_THREADS];
} pool;

static long long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// One round of a busy wait. False once it is time to sleep instead.
static int spin(long long* deadline)
{
#if defined(__x86_64__)
    __asm__ volatile("pause");
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    if (!*deadline) *deadline = now() + SPIN_NANOSECONDS;
    return now() < *deadline;
}

static void prepare(Thread* thread)
{
    pthread_mutex_init(&thread->mutex, 0);
    pthread_cond_init(&thread->alarm, 0);
}

// Sleeps until woken, unless there is no need to wait any more.
static void doze(Thread* thread, int (*is_ready)(long long), long long context)
{
    pthread_mutex_lock(&thread->mutex);
    thread->asleep = 1;
    if (!is_ready(context)) pthread_cond_wait(&thread->alarm, &thread->mutex);
    thread->asleep = 0;
    pthread_mutex_unlock(&thread->mutex);
}

static void wake(Thread* thread)
{
    if (!thread->asleep || !atomic_exchange(&thread->asleep, 0)) return;
    pthread_mutex_lock(&thread->mutex);
    pthread_mutex_unlock(&thread->mutex);  // if it was about to sleep, it now does
    pthread_cond_signal(&thread->alarm);
}

static int run_plainly(const Job* job, int thread, long long begin, long long end)
{
    return job->entry(job->slots, job->extent, begin, end);
}

static void work(int thread)
{
    const Job job = pool.job;
    // Waking is slow, so it spreads as a tree, and only to the threads that the job can use.
    for (int k = FAN_OUT * thread + 1; k <= FAN_OUT * (thread + 1) && k < job.threads; ++k) {
        wake(&pool.threads[k]);
    }
    for (int k = 0; k < job.threads; ++k) {
        Thread* share = &pool.threads[(thread + k) % job.threads];
        long long begin;
        while (share->next < share->end &&
               (begin = atomic_fetch_add(&share->next, job.chunk)) < share->end) {
            const long long end = share->end - begin > job.chunk ? begin + job.chunk : share->end;
            if (job.run(&job, thread, begin, end)) pool.failed = 1;
        }
    }
}

static int has_new_job(long long seen)
{
    const long long open = pool.open;
    return open && open != seen;
}

static int has_only(long long workers)
{
    return pool.inside == workers;
}

static void* serve(void* number)
{
    const int thread = (int)(intptr_t)number;
    Cores inherited;
    if (pool.pins) pin(thread, &inherited);
    for (long long seen = 0, deadline = 0;;) {
        while (!has_new_job(seen) && spin(&deadline)) {}
        if (!has_new_job(seen)) {
            doze(&pool.threads[thread], has_new_job, seen);
            deadline = 0;  // even if that job is over, the next is likely to follow soon
        }
        ++pool.inside;
        const long long open = pool.open;
        if (open && open != seen) {
            seen = open;
            if (thread < pool.job.threads) {
                work(thread);
                deadline = 0;
            }
        }
        if (--pool.inside == 0) wake(&pool.threads[0]);
    }
    return 0;
}

// False if the system refuses.
static int start_thread(void* (*start)(void*), void* argument)
{
    sigset_t blocked, before;
    sigfillset(&blocked);  // signals are for Python's threads, except for our own faults and stops
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGURG);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_t id;
    const int started = !pthread_create(&id, &attributes, start, argument);
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, 0);
    return started;
}

// If the system refuses a thread, the others take its share.
static void start_workers(int count)
{
    for (; pool.workers < count; ++pool.workers) {
        const intptr_t thread = pool.workers + 1;
        prepare(&pool.threads[thread]);
        if (!start_thread(serve, (void*)thread)) break;
    }
}

static int run_together(Job job, long long begin, long long end)
{
    if (pool.workers < job.threads - 1) start_workers(job.threads - 1);
    Cores callers;
    const int pinned = pool.pins && pin(0, &callers);  // not before: new workers inherit its cores
    const long long chunks = (end - begin + job.chunk - 1) / job.chunk;
    for (int k = 0; k < job.threads; ++k) {
        const long long stop = begin + chunks * (k + 1) / job.threads * job.chunk;
        const long long start = begin + chunks * k / job.threads * job.chunk;
        atomic_store_explicit(&pool.threads[k].next, start, memory_order_relaxed);
        pool.threads[k].end = stop < end ? stop : end;
    }
    pool.job = job;
    pool.open = ++pool.jobs;
    work(0);
    pool.open = 0;  // a worker that is late is not waited for

    for (long long deadline = 0; pool.inside;) {
        if (!spin(&deadline)) doze(&pool.threads[0], has_only, 0);
        if (job.while_waiting) job.while_waiting();
    }
    if (pinned) set_cores(&callers);
    return atomic_exchange(&pool.failed, 0);
}

// `cost` is the operations for each of the `count` work-items or groups, or 0 if unknown.
static int is_small(long long count, long long cost)
{
    return cost && (double)count * cost < 2 * OPERATIONS_PER_THREAD;
}

// Runs the whole range, and returns 0, or 1 if `job->run` did for any part of it.
static int run_job(Job* job, long long count, long long cost)
{
    job->threads = count < pool.limit ? (int)count : pool.limit;
    const double useful = cost ? (double)count * cost / OPERATIONS_PER_THREAD : job->threads;
    if (useful < job->threads) job->threads = (int)useful;
    if (job->threads < 2) return job->run(job, 0, 0, count);

    job->chunk = 1 + count / (job->threads * CHUNKS_PER_THREAD);
    if (cost && job->chunk < OPERATIONS_PER_THREAD / 4 / cost) {
        job->chunk = OPERATIONS_PER_THREAD / 4 / cost;
    }
    // Neighbours that run together share vectors, and read memory in longer runs.
    const long long batch = count / (job->threads * 2) < 32 ? count / (job->threads * 2) : 32;
    if (job->chunk < batch) job->chunk = batch;
    if (job->chunk > 32) job->chunk = (job->chunk + 63) / 64 * 64;  // whole vectors and cache lines

    // While another thread's launch has the pool, this one gets on alone.
    for (long long begin = 0; begin < count; begin += job->chunk) {
        if (!atomic_exchange(&pool.taken, 1)) {
            const int failed = run_together(*job, begin, count);
            pool.taken = 0;
            return failed;
        }
        const long long end = count - begin > job->chunk ? begin + job->chunk : count;
        if (job->run(job, 0, begin, end)) return 1;
    }
    return 0;
}

// Makes a pool with no workers yet.
static void reset_pool(int threads, int pins)
{
    for (int k = 0; k <= pool.workers; ++k) pool.threads[k].asleep = 0;
    prepare(&pool.threads[0]);
    pool.limit = threads;
    pool.pins = pins;
    pool.workers = 0;
    pool.taken = pool.inside = pool.failed = 0;
    pool.open = 0;
}
