// The threads that run a launch. The caller is one of them; the others spin briefly between
// launches and then sleep. Thread k always starts on the kth part of the range, so it finds the
// memory that it touched first, and helps with the other parts only when its own is done.

#include "totals.h"
#include "affinity.h"

enum {
    MAX_THREADS = 1024,
    STACK_BYTES = 8 << 20,
    SPIN_NANOSECONDS = 100000,
    THREAD_NANOSECONDS = 1500,  // less work does not repay handing it over
    PINNED_NANOSECONDS = 10000,  // the same, if the caller must move to its core and back
    CHUNK_NANOSECONDS = 1000,
    TINY_OPERATIONS = 1 << 11,  // fewer are not worth timing
    SMALL_OPERATIONS = 1 << 17,
    CHUNKS_PER_THREAD = 32,
    FEW_STEPS = 16,
    FAN_OUT = 4,
};
static const double ATOMIC_NANOSECONDS = 4;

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

// The range is shared out in *grains*, which keep vectors whole. Each row starts a new one.
static void choose_grain(Job* job, long long count)
{
    job->row = job->extent[job->program->rank - 1];
    job->grain = job->program->grain;
    while (job->grain > 1 && count / job->grain < 2 * pool.limit) job->grain /= 2;
    job->grains_in_row = (job->row + job->grain - 1) / job->grain;
}

static long long first_step(const Job* job, long long grain)
{
    return grain / job->grains_in_row * job->row + grain % job->grains_in_row * job->grain;
}

static double smaller(double a, double b)
{
    return a < b ? a : b;
}

static double larger(double a, double b)
{
    return a > b ? a : b;
}

static int stays_locked(const Job* job)
{
    return job->program->totals && !job->owned;
}

// A pace leaves out the locked instructions on totals, since the next launch may do without. Their
// share is not known, so meanwhile it sinks towards the least that is likely.
static void note_pace(const Job* job, long long start, long long steps)
{
    Program* program = job->program;
    double pace = (double)(now() - start) / steps;
    if (stays_locked(job) && program->atomics != UNKNOWN) {
        const double least = larger(pace / 8, pace - 3 * ATOMIC_NANOSECONDS * program->atomics);
        if (0.8 * program->pace < pace) pace = larger(least, 0.8 * program->pace);
    }
    atomic_store_explicit(&program->pace, pace, memory_order_relaxed);
}

static void work(int thread)
{
    Job job = pool.job;
    // Waking is slow, so it spreads as a tree, and only to the threads that the job can use.
    for (int k = FAN_OUT * thread + 1; k <= FAN_OUT * (thread + 1) && k < job.threads; ++k) {
        wake(&pool.threads[k]);
    }
    const long long start = thread ? 0 : now();
    long long steps = 0;
    for (int k = 0; k < job.threads; ++k) {
        Thread* share = &pool.threads[(thread + k) % job.threads];
        long long first;
        while (share->next < share->end &&
               (first = atomic_fetch_add(&share->next, job.chunk)) < share->end) {
            const long long last = share->end - first > job.chunk ? first + job.chunk : share->end;
            const long long begin = first_step(&job, first), end = first_step(&job, last);
            if (!steps) take_copies(&job, thread);
            if (job.run(&job, thread, begin, end)) pool.failed = 1;
            steps += end - begin;
        }
    }
    if (!thread && steps) note_pace(&job, start, steps);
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

// Runs the grains from `first` to `last`, and returns 0, or 1 if `job.run` did for any part.
static int run_together(Job job, long long first, long long last)
{
    if (pool.workers < job.threads - 1) start_workers(job.threads - 1);
    Cores callers;
    const int pinned = pool.pins && pin(0, &callers);  // not before: new workers inherit its cores
    for (int k = 0; k < job.threads; ++k) {
        atomic_store_explicit(&pool.threads[k].next, first, memory_order_relaxed);
        first += (last - first) / (job.threads - k);
        pool.threads[k].end = first;
    }
    sow(&job);
    pool.job = job;
    pool.open = ++pool.jobs;
    work(0);
    pool.open = 0;  // a worker that is late is not waited for

    for (long long deadline = 0; pool.inside;) {
        if (!spin(&deadline)) doze(&pool.threads[0], has_only, 0);
        if (job.while_waiting) job.while_waiting();
    }
    merge_copies(&job);
    if (pinned) set_cores(&callers);
    return pool.failed && atomic_exchange(&pool.failed, 0);
}

// The time that copies of the totals may save each of the threads in some steps.
static double saving(const Job* job, long long steps)
{
    const double pace = job->program->pace, atomics = job->program->atomics;
    // An update under a condition may be rare, and one that is made takes some time.
    const double each = atomics == UNKNOWN ? 2 * pace : smaller(atomics, 2 * pace);
    return steps * each * ATOMIC_NANOSECONDS / job->threads;
}

static int run_alone(Job job, long long begin, long long end)
{
    job.threads = 1;
    choose_totals(&job, saving(&job, end - begin));
    sow(&job);
    take_copies(&job, 0);
    const long long start = now();
    const int failed = job.run(&job, 0, begin, end);
    note_pace(&job, start, end - begin);
    merge_copies(&job);
    return failed;
}

// Whether it is sure to be over soon.
static int is_small(const Program* program, long long count)
{
    return program->cost != UNKNOWN && (double)count * program->cost < SMALL_OPERATIONS;
}

// Chooses the threads for so many grains and steps, by the pace of the last launch. That may have
// had far less to do, so once the pool is wanted, it gets as many as the kernel's cost could use.
// True if it chose one, to spare the copies of totals or their locked instructions.
static int choose_threads(Job* job, long long grains, long long steps, int may_be_alone)
{
    const Program* program = job->program;
    const double time = steps * program->pace;
    const double by_time = time / (pool.pins ? PINNED_NANOSECONDS : THREAD_NANOSECONDS);
    const double by_cost =
        program->cost == UNKNOWN ? pool.limit : 2.0 * steps * program->cost / SMALL_OPERATIONS;
    const double useful = by_time < 2 && may_be_alone ? 1 : larger(by_time, by_cost);
    job->threads = (int)smaller(useful, smaller(grains, pool.limit));
    if (job->threads < 2) return 0;
    const double saved = saving(job, steps), copying = choose_totals(job, saved);
    const double lost = stays_locked(job) && program->atomics != UNKNOWN ? saved : copying;
    const int is_quicker = may_be_alone && job->exclusive && time < time / job->threads + lost;
    if (is_quicker) job->threads = 1;
    return is_quicker;
}

// Runs the whole range, and returns 0, or 1 if `job->run` did for any part of it.
static int run_job(Job* job, long long count)
{
    const Program* program = job->program;
    const int is_short = is_small(program, count);
    if (!count) return 0;
    if (count == 1 || pool.limit == 1 || (is_short && program->shows_order)) {
        return run_alone(*job, 0, count);
    }
    choose_grain(job, count);
    const long long grains = count / job->row * job->grains_in_row;
    const long long chunk = 1 + grains / (pool.limit * CHUNKS_PER_THREAD);
    // A launch that may be long stays alone only for growing parts, each of which shows its pace.
    // Not even that, if one step is much of it, or work-items may be waiting for one another.
    const int may_wait = program->atomics && !program->totals;
    const int may_be_alone = is_short || (count >= FEW_STEPS && !may_wait);
    for (long long first = 0, last; first < grains; first = last) {
        const long long begin = first_step(job, first), left = grains - first;
        const int spares = choose_threads(job, left, count - begin, may_be_alone);
        if (job->threads < 2) {
            // Totals that other cores have just had would make the first part seem slow.
            last = is_short || (spares && program->cost != UNKNOWN) ? grains : chunk + 8 * first;
        } else if (!atomic_exchange(&pool.taken, 1)) {
            const double worthwhile = CHUNK_NANOSECONDS * (grains / (program->pace * count + 1));
            job->chunk = larger(chunk, smaller(worthwhile, left / job->threads / 4));
            const int failed = run_together(*job, first, grains);
            atomic_store_explicit(&pool.taken, 0, memory_order_release);
            return failed;
        } else {  // while another thread's launch has the pool, this one gets on alone
            last = first + chunk;
        }
        last = last < grains ? last : grains;
        if (run_alone(*job, begin, first_step(job, last))) return 1;
    }
    return 0;
}

// Makes a pool with no workers yet.
static void reset_pool(int threads, int pins)
{
    for (int k = 0; k <= pool.workers; ++k) pool.threads[k].asleep = 0;
    prepare(&pool.threads[0]);
    reset_updaters();
    pool.limit = threads;
    pool.pins = pins;
    pool.workers = 0;
    pool.taken = pool.inside = pool.failed = 0;
    pool.open = 0;
}
