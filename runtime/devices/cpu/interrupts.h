// Lets Python's signal handlers, such as Ctrl-C's, stop a long launch of the main thread.
//
// Kernels have no tests for it. Instead a watchdog thread sees that a launch has outlasted a tick,
// and sends SIGURG to the main thread, which runs the handlers that are pending. If none raises,
// the kernel goes on. If one does, each of the launch's threads jumps out of the kernel.
//
// Both are safe only while a thread is *exposed*: in the kernel's own code, which holds no lock.
// guards.h marks its calls of the C library. Native code may do anything, so a kernel that has
// some is never exposed, and stops only between pieces of its range.

#include "pool.h"
#include "stable_abi.h"

enum { TICK_NANOSECONDS = 100000000, TURN_NANOSECONDS = 20000, NATIVE_PIECE = 4096 };

typedef struct {
    jmp_buf place;
    void* volatile allocated;  // by the kernel, which will not get to free it
} Escape;

// One for each of the pool's threads.
typedef struct {
    _Alignas(128) _Atomic(pthread_t) id;
    Escape* escape;  // while it is in a kernel that may be abandoned
    atomic_int exposed;
} Runner;

static struct {
    pthread_t main;
    PyThreadState* python;  // the main thread's, while a launch is watched
    int has_watchdog;
    atomic_llong launches;  // that have been watched
    atomic_int running;  // whether one is
    atomic_int may_signal;  // SIGURG is ours
    atomic_int poked;  // SIGURG may be on its way to the main thread
    _Alignas(128) atomic_int due;  // the main thread should run the handlers
    atomic_int stopping;  // one has raised
    Thread watchdog;
    Runner runners[MAX_THREADS];
} watch;

static Runner* this_runner(void)
{
    const pthread_t id = pthread_self();
    for (int k = 0; k < pool.limit; ++k) {
        if (watch.runners[k].id == id) return &watch.runners[k];
    }
    return 0;
}

// Whether one raised. Launches that a handler makes are not watched.
static int run_handlers(void)
{
    PyThreadState* python = watch.python;
    Escape* escape = watch.runners[0].escape;
    watch.runners[0].escape = 0;
    PyEval_RestoreThread(python);
    int raised = PyErr_CheckSignals() < 0;
    if (!raised && !watch.python) {  // the work of the other threads is lost
        PyErr_SetString(PyExc_RuntimeError, "a signal handler forked in the middle of this launch");
        raised = 1;
    }
    PyEval_SaveThread();
    watch.runners[0].escape = escape;
    return raised;
}

// For the main thread, at a place where it holds no lock.
static void attend(void)
{
    if (!watch.due) return;
    if (!watch.stopping && run_handlers()) watch.stopping = 1;
    watch.due = 0;
    for (int k = 1; watch.stopping && watch.may_signal && k < pool.limit; ++k) {
        if (watch.runners[k].exposed) pthread_kill(watch.runners[k].id, SIGURG);
    }
}

// Goes on with the kernel's own code, or else jumps out of it.
static void expose(Runner* runner)
{
    if (runner == watch.runners) attend();
    runner->exposed = 1;  // first, so that either this thread sees a stop or `attend` sees it
    if (!watch.stopping) return;
    runner->exposed = 0;
    _longjmp(runner->escape->place, 1);
}

void polykern_guard(int calling, void* allocated)
{
    Runner* runner = this_runner();
    if (!runner || !runner->escape) return;
    if (allocated) runner->escape->allocated = allocated;
    if (calling) runner->exposed = 0;
    else expose(runner);
}

// Another signal's C handler must be left to finish. While it runs, that signal is blocked.
static int may_be_in_another_handler(void)
{
    sigset_t blocked;
    struct sigaction action;
    pthread_sigmask(SIG_SETMASK, 0, &blocked);
    for (int number = 1; number <= LAST_SIGNAL; ++number) {
        if (sigismember(&blocked, number) != 1 || sigaction(number, 0, &action)) continue;
        if ((uintptr_t)action.sa_handler > SIG_IGN) return 1;
    }
    return 0;
}

static void on_signal(int number)
{
    Runner* runner = this_runner();
    if (!runner || !runner->exposed) return;
    if (runner == watch.runners && may_be_in_another_handler()) return;
    runner->exposed = 0;
    expose(runner);
}

// False if the program has its own use for SIGURG.
static int claim_signal(void)
{
    // Not blocked in its handler, so that a jump leaves the thread's mask as it was.
    const struct sigaction ours = {.sa_handler = on_signal, .sa_flags = SA_RESTART | SA_NODEFER};
    struct sigaction found;
    if (sigaction(SIGURG, 0, &found)) return 0;
    if ((uintptr_t)found.sa_handler > SIG_IGN) return found.sa_handler == on_signal;
    return !sigaction(SIGURG, &ours, 0);
}

static int is_running(long long unused)
{
    return watch.running != 0;
}

static void* keep_watch(void* unused)
{
    const struct timespec tick = {0, TICK_NANOSECONDS};
    for (;;) {
        const long long seen = watch.launches;
        nanosleep(&tick, 0);
        if (watch.launches != seen) continue;
        if (!watch.running) {
            doze(&watch.watchdog, is_running, 0);
            continue;
        }
        pthread_mutex_lock(&watch.watchdog.mutex);
        watch.may_signal = claim_signal();
        watch.poked = watch.due = 1;
        if (watch.may_signal && watch.runners[0].exposed) pthread_kill(watch.main, SIGURG);
        pthread_mutex_unlock(&watch.watchdog.mutex);
        wake(&pool.threads[0]);  // in case it is waiting for the others
    }
    return 0;
}

static int run_abandonable(const Job* job, int thread, long long begin, long long end)
{
    Runner* runner = &watch.runners[thread];
    Escape escape;
    escape.allocated = 0;
    atomic_store_explicit(&runner->id, pthread_self(), memory_order_relaxed);
    runner->escape = &escape;
#ifdef __x86_64__
    const unsigned float_modes = __builtin_ia32_stmxcsr();  // a signal's handler starts without
#endif
    if (_setjmp(escape.place)) {
#ifdef __x86_64__
        __builtin_ia32_ldmxcsr(float_modes);
#endif
        runner->escape = 0;
        free(escape.allocated);
        return 1;
    }
    expose(runner);
    const int failed = run_plainly(job, thread, begin, end);
    runner->exposed = 0;
    runner->escape = 0;
    return failed;
}

static int run_native(const Job* job, int thread, long long begin, long long end)
{
    for (long long stop; begin < end; begin = stop) {
        stop = end - begin > NATIVE_PIECE ? begin + NATIVE_PIECE : end;
        if (!thread) attend();
        if (watch.stopping || run_plainly(job, thread, begin, stop)) return 1;
    }
    return 0;
}

static void begin_watch(PyThreadState* python)
{
    if (!watch.has_watchdog) start_thread(keep_watch, 0);
    watch.has_watchdog = 1;
    watch.python = python;
    atomic_store_explicit(&watch.launches, watch.launches + 1, memory_order_relaxed);
    watch.running = 1;
    wake(&watch.watchdog);
}

static void end_watch(void)
{
    atomic_store_explicit(&watch.running, 0, memory_order_relaxed);
    watch.python = 0;
    if (!watch.poked && !watch.stopping) return;
    // A late signal would cut short a system call of the program's, so take it now.
    pthread_mutex_lock(&watch.watchdog.mutex);
    watch.poked = watch.due = watch.stopping = 0;
    pthread_mutex_unlock(&watch.watchdog.mutex);
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, 0, &blocked);
}

// Returns 0, or 1 if a signal's handler raised meanwhile.
static int wait_for_turn(Updater* updater, Job* job)
{
    while (!enlist(updater, job)) {
        PyThreadState* python = PyEval_SaveThread();
        nanosleep(&(struct timespec){0, TURN_NANOSECONDS}, 0);
        PyEval_RestoreThread(python);
        if (PyErr_CheckSignals() < 0) return 1;
    }
    return 0;
}

static int is_tiny(const Program* program, long long count)
{
    return !program->atomics && is_small(program, count) && count * program->cost < TINY_OPERATIONS;
}

// As `polykern_launch`, on this thread and with nothing watched or timed.
static int run_tiny(const Program* program, const void* slots, const long long* extent, long long count)
{
    if (!program->entry(slots, extent, 0, count, 0)) return 0;
    PyErr_NoMemory();
    return 1;
}

// Runs a launch, without the GIL unless it is small. Returns 0, or 1 with a Python exception set.
// `is_private` says that no other process can have the memory of its totals.
int polykern_launch(Program* program, const void* slots, const long long* extent, long long count,
                    const Span* spans, int is_private)
{
    Job job = {program, slots, extent, spans, run_plainly, .exclusive = is_private};
    Updater updater;
    if (program->atomics && wait_for_turn(&updater, &job)) return 1;
    PyThreadState* python = is_small(program, count) ? 0 : PyEval_SaveThread();
    const int watched = python && pthread_self() == watch.main && !watch.python;
    if (watched) {
        job.run = program->abandonable ? run_abandonable : run_native;
        job.while_waiting = attend;
        begin_watch(python);
    }
    const int failed = run_job(&job, count), stopped = watched && watch.stopping;
    if (watched) end_watch();
    if (program->atomics) delist(&updater);
    if (python) PyEval_RestoreThread(python);
    if (failed && !stopped) PyErr_NoMemory();
    return failed || stopped;
}

// The same for a thread that may not be Python's, and whose kernel writes only memory of its own.
// Nothing can stop it. Returns 0, or 1 if memory ran out.
int polykern_launch_unattended(Program* program, const void* slots, const long long* extent,
                               long long count, const Span* spans)
{
    if (is_tiny(program, count)) return program->entry(slots, extent, 0, count, 0);
    return run_job(&(Job){program, slots, extent, spans, run_plainly, .exclusive = 1}, count);
}

// At the start, and in a forked child, which has lost every other thread.
void polykern_reset(int threads, int pins, pthread_t main)
{
    reset_pool(threads, pins);
    prepare(&watch.watchdog);
    for (int k = 0; k < threads; ++k) watch.runners[k] = (Runner){0};
    watch.main = main;
    watch.python = 0;
    watch.has_watchdog = 0;
    watch.watchdog.asleep = 0;
    watch.running = watch.poked = watch.due = watch.stopping = 0;
}
