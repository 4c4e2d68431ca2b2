// The part of the C library that the launcher uses. A machine that takes its compiler from
// PyPI has no system headers. Opaque types have room to spare on Linux and macOS.

#include <stddef.h>
#include <stdint.h>

#ifdef __APPLE__
enum { CLOCK_MONOTONIC = 6, SIG_SETMASK = 3, SIGBUS = 10, SIGSEGV = 11, SIGURG = 16 };
enum { SA_RESTART = 0x2, SA_NODEFER = 0x10, LAST_SIGNAL = 31 };
struct sigaction { void (*sa_handler)(int); uint32_t sa_mask; int sa_flags; };
#else
enum { CLOCK_MONOTONIC = 1, SIG_SETMASK = 2, SIGBUS = 7, SIGSEGV = 11, SIGURG = 23 };
enum { SA_RESTART = 0x10000000, SA_NODEFER = 0x40000000, LAST_SIGNAL = 64 };
struct sigaction { void (*sa_handler)(int); long sa_mask[16]; int sa_flags; void* sa_restorer; };
#endif
enum { SIG_DFL, SIG_IGN };

_Static_assert(sizeof(long) == 8, "polykern needs a 64-bit system");

typedef struct { long opaque[16]; } pthread_attr_t;
typedef struct { long opaque[16]; } pthread_cond_t;
typedef struct { long opaque[16]; } pthread_mutex_t;
typedef struct { long opaque[16]; } sigset_t;
typedef struct { uint64_t words[128]; } Cores;  // a bit for each, as in cpu_set_t
typedef struct { _Alignas(16) long opaque[128]; } jmp_buf[1];
typedef uintptr_t pthread_t;
struct timespec { long tv_sec, tv_nsec; };

__attribute__((noreturn)) void _longjmp(jmp_buf, int);
__attribute__((returns_twice)) int _setjmp(jmp_buf);
int clock_gettime(int clock, struct timespec*);
void free(void*);
char* getenv(const char*);
void* malloc(size_t);
int nanosleep(const struct timespec*, struct timespec* left);
int pthread_attr_destroy(pthread_attr_t*);
int pthread_attr_init(pthread_attr_t*);
int pthread_attr_setstacksize(pthread_attr_t*, size_t);
int pthread_cond_init(pthread_cond_t*, const void* attributes);
int pthread_cond_signal(pthread_cond_t*);
int pthread_cond_wait(pthread_cond_t*, pthread_mutex_t*);
int pthread_create(pthread_t*, const pthread_attr_t*, void* (*start)(void*), void* argument);
int pthread_kill(pthread_t, int signal);
int pthread_mutex_init(pthread_mutex_t*, const void* attributes);
int pthread_mutex_lock(pthread_mutex_t*);
int pthread_mutex_unlock(pthread_mutex_t*);
pthread_t pthread_self(void);
int pthread_sigmask(int how, const sigset_t*, sigset_t* before);
int sched_getaffinity(int thread, size_t, Cores*);  // Linux only; 0 is the calling thread
int sched_setaffinity(int thread, size_t, const Cores*);
int sigaction(int signal, const struct sigaction*, struct sigaction* before);
int sigdelset(sigset_t*, int);
int sigfillset(sigset_t*);
int sigismember(const sigset_t*, int);
int strcmp(const char*, const char*);
