// What translated PTX sees of a GPU: shared memory, warps and system calls, over the engine.
#pragma once
#include "engine.h"
#include "numbers.h"

int printf(const char* format, ...), snprintf(char* text, u64 size, const char* format, ...),
    dprintf(int file, const char* format, ...);
u64 strspn(const char* text, const char* accepted);
char* strchr(const char* text, int wanted);

static u64 sink;  // takes a result that is not wanted

// Memory

static _Alignas(1024) u8 shared_window[SHARED_WINDOW_BYTES];

void* emulator_find_anchor(void) { return shared_window; }

static pred is_shared(u64 address) { return address - (u64)shared_window < sizeof shared_window; }

static void* reach_shared(u32 offset, u64 size)
{
    return emulator_reach_shared((u64)shared_window + offset, size);
}

static void* reach_generic(u64 address, u64 size)
{
    return (is_shared(address) ? emulator_reach_shared : emulator_reach)(address, size);
}

// Warps and blocks

enum { WARP_SIZE = 32 };
enum shuffle { UP, DOWN, BFLY, IDX };

// The lane to read, or a negative number if that is out of range.
static int shuffle_source(enum shuffle mode, u32 operand, u32 limits)
{
    const int lane = emulator_lane, step = operand & 31, segment = limits >> 8 & 31;
    const int first = lane & segment, limit = first | limits & 31 & ~segment;
    const int sources[] = {lane - step, lane + step, lane ^ step, first | step & ~segment};
    return (mode == UP ? sources[mode] >= limit : sources[mode] <= limit) ? sources[mode] : -1;
}

static u32 matching(const u64* offers, u32 met, u64 wanted)
{
    u32 lanes = 0;
    for (int k = 0; k < WARP_SIZE; ++k) {
        lanes |= (u32)(offers[k] == wanted) << k;
    }
    return lanes & met;
}

static u32 block_ayes;

static u32 block_threads(void)
{
    return emulator_group_size.x * emulator_group_size.y * emulator_group_size.z;
}

// To the engine, every call of this is one barrier.
static void any_barrier(void) { emulator_barrier(); }

// System calls. Like any function, each is given the addresses of its result and arguments.

enum { MOST_PRINTED = 32 };  // CUDA writes a later argument's specifier as it stands

// Arguments are packed in order, each aligned to its size.
#define NEXT(T, cursor) (cursor += -cursor % sizeof(T) + sizeof(T), ((T*)cursor)[-1])

static void system_printf(u64 result, u64 format, u64 arguments)
{
    u64 cursor = *(u64*)arguments;
    int count = 0;
    for (const char* text = *(const char**)format; *text; ++text) {
        if (*text != '%' || text[1] == '%' || count == MOST_PRINTED) {
            printf("%c", *text);
            text += text[0] == '%' && text[1] == '%';
            continue;
        }
        const int length = 2 + strspn(text + 1, "#0- +123456789.hlz");
        char specifier[32];
        snprintf(specifier, sizeof specifier, "%.*s", length, text);
        text += length - 1;
        ++count;
        if (!*text || !strchr("cdiouxXpsaAeEfFgG", *text)) {
            __builtin_trap();
        } else if (strchr("aAeEfFgG", *text)) {
            printf(specifier, NEXT(double, cursor));
        } else if (strchr("ps", *text) || strchr("lz", text[-1])) {
            printf(specifier, NEXT(u64, cursor));
        } else {
            printf(specifier, NEXT(u32, cursor));
        }
    }
    *(int*)result = count;
}

static void system_assert(u64 condition, u64 file, u64 line, u64 function, u64 character_size)
{
    const struct emulator_dimensions block = emulator_group_id, thread = emulator_local_id;
    dprintf(2, "%s:%u: %s: block: [%u,%u,%u], thread: [%u,%u,%u] Assertion `%s` failed.\n",
        *(char**)file, *(u32*)line, *(char**)function, block.x, block.y, block.z, thread.x,
        thread.y, thread.z, *(char**)condition);
    __builtin_trap();
}
