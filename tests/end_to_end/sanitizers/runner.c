// Runs one launch of a kernel's library under a sanitizer: runner LIBRARY ENTRY MERGE JOB pool|parts
//
// JOB is a file of 64-bit words and bytes, as `host.py` writes it. Each buffer gets an allocation
// of exactly its size, and is written back to the file afterwards.

#include "pool.h"

// The system's headers would clash with the pool's own declarations.
void* dlopen(const char*, int);
void* dlsym(void*, const char*);
void* fopen(const char*, const char*);
size_t fread(void*, size_t, size_t, void*);
size_t fwrite(const void*, size_t, size_t, void*);
int fseek(void*, long, int);
int fclose(void*);
void abort(void);
int pthread_join(pthread_t, void**);

enum { RTLD_NOW = 2, THREADS = 4, MAX_BUFFERS = 64 };

int fences;  // the kernel's fences update this, since the thread sanitizer does not follow them

static void* job;
static Entry kernel;
static long long *slots, *extent, count = 1;

static void* take(long long bytes)
{
    void* data = malloc(bytes);
    if (fread(data, 1, bytes, job) != (size_t)bytes) abort();
    return data;
}

static long long word(void)
{
    long long value;
    if (fread(&value, sizeof value, 1, job) != 1) abort();
    return value;
}

// The pool's own atomics order its threads, which can hide a race. These share nothing.
static void* run_part(void* number)
{
    const long long part = (intptr_t)number;
    if (kernel(slots, extent, count * part / THREADS, count * (part + 1) / THREADS, 0)) abort();
    return 0;
}

static void run_parts(void)
{
    pthread_t threads[THREADS];
    for (intptr_t k = 0; k < THREADS; ++k) {
        if (pthread_create(&threads[k], 0, run_part, (void*)k)) abort();
    }
    for (int k = 0; k < THREADS; ++k) pthread_join(threads[k], 0);
}

int main(int argc, char** argv)
{
    if (argc != 6) return 2;
    void* library = dlopen(argv[1], RTLD_NOW);
    kernel = (Entry)dlsym(library, argv[2]);
    job = fopen(argv[4], "r+b");
    if (!kernel || !job) return 2;

    const long long rank = word(), slot_count = word(), buffer_count = word(), pointers = word();
    if (buffer_count > MAX_BUFFERS) return 2;
    extent = take(8 * rank);
    slots = take(8 * slot_count);
    char* buffers[MAX_BUFFERS];
    long long sizes[MAX_BUFFERS];
    for (int k = 0; k < buffer_count; ++k) buffers[k] = take(sizes[k] = word());
    Span spans[slot_count + 1];
    for (int k = 0; k < pointers; ++k) {
        const long long slot = word(), buffer = word(), offset = word(), low = word(), high = word();
        slots[slot] = (intptr_t)(buffers[buffer] + offset);
        spans[slot] = (Span){buffers[buffer] + low, buffers[buffer] + high};
    }
    Program* program = take(word());
    program->entry = kernel;
    program->merge = (Merge)dlsym(library, argv[3]);
    program->cost = program->atomics = UNKNOWN;  // so that every thread runs, each with copies
    program->pace = 1e9;
    for (int axis = 0; axis < rank; ++axis) count *= extent[axis];

    if (strcmp(argv[5], "parts") == 0) {
        run_parts();
    } else {
        reset_pool(THREADS, 0);
        if (run_job(&(Job){program, slots, extent, spans, run_plainly, .exclusive = 1}, count)) return 2;
    }

    fseek(job, 0, 0);
    for (int k = 0; k < buffer_count; ++k) {
        fwrite(buffers[k], 1, sizes[k], job);
        free(buffers[k]);
    }
    return fclose(job);
}
