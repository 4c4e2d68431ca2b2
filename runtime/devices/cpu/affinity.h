// Keeping a thread on one core. macOS cannot, so there these do nothing.

static int get_cores(Cores* cores)
{
#ifdef __linux__
    return !sched_getaffinity(0, sizeof *cores, cores);
#else
    return 0;
#endif
}

static void set_cores(const Cores* cores)
{
#ifdef __linux__
    sched_setaffinity(0, sizeof *cores, cores);
#endif
}

// Keeps the calling thread on the `number`th of the cores that it may use, counting round, and
// gives those cores. False if it could not.
static int pin(int number, Cores* allowed)
{
    if (!get_cores(allowed)) return 0;
    const int count = 8 * sizeof *allowed;
    for (int core = 0;; core = (core + 1) % count) {
        const uint64_t bit = 1ULL << core % 64;
        if (allowed->words[core / 64] & bit && !number--) {
            Cores one = {0};
            one.words[core / 64] = bit;
            set_cores(&one);
            return 1;
        }
    }
}
