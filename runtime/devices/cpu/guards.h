// Goes before the text of a kernel that has no native code, and lets the launcher abandon it.
//
// Such a kernel calls only these functions that may take a lock; the rest of what it calls is
// arithmetic. Each tells the launcher when it is under way: see `polykern_guard` in interrupts.h.
// They declare what an old clang has no builtin for.

static void __polykern_unguarded(int calling, void* allocated) {}
void (*__polykern_guard)(int calling, void* allocated) = __polykern_unguarded;

__attribute__((unused))
static inline void __polykern_printf(const char* format, ...)
{
    extern int vprintf(const char*, __builtin_va_list);
    __builtin_va_list values;
    __builtin_va_start(values, format);
    __polykern_guard(1, 0);
    vprintf(format, values);
    __polykern_guard(0, 0);
    __builtin_va_end(values);
}

__attribute__((unused))
static inline void __polykern_snprintf(char* text, __SIZE_TYPE__ size, const char* format, ...)
{
    __builtin_va_list values;
    __builtin_va_start(values, format);
    __polykern_guard(1, 0);
    __builtin_vsnprintf(text, size, format, values);
    __polykern_guard(0, 0);
    __builtin_va_end(values);
}

__attribute__((unused))
static inline double __polykern_strtod(const char* text, char** end)
{
    extern double strtod(const char*, char**);
    __polykern_guard(1, 0);
    const double value = strtod(text, end);
    __polykern_guard(0, 0);
    return value;
}

__attribute__((unused))
static inline void* __polykern_malloc(__SIZE_TYPE__ size)
{
    extern void* malloc(__SIZE_TYPE__);
    __polykern_guard(1, 0);
    void* block = malloc(size);
    __polykern_guard(0, block);
    return block;
}

// The last thing that an entry does, so there is nothing left to abandon.
__attribute__((unused))
static inline void __polykern_free(void* block)
{
    extern void free(void*);
    __polykern_guard(1, 0);
    free(block);
}

#define __builtin_printf __polykern_printf
#define __builtin_snprintf __polykern_snprintf
#define strtod __polykern_strtod
#define __builtin_malloc __polykern_malloc
#define __builtin_free __polykern_free
