// What compiled kernels see of the engine. Valid as C, C++ and C++ for OpenCL.
#pragma once

#ifdef __OPENCL_CPP_VERSION__
#define EMULATOR_GLOBAL __global
#else
#define EMULATOR_GLOBAL
#endif

#ifdef __cplusplus
extern "C" {
#endif

struct emulator_dimensions {
    unsigned x, y, z;
};

// Of the running work-item.
extern EMULATOR_GLOBAL struct emulator_dimensions emulator_local_id, emulator_group_id,
    emulator_group_size, emulator_groups;

// Waits for the group. Wrappers must be inlined: the return address tells barriers apart.
void emulator_barrier(void);

// Subgroups are consecutive runs of a group, x fastest. `emulator_lanes` is the width of a full one.
extern EMULATOR_GLOBAL unsigned emulator_lanes, emulator_lane, emulator_subgroup;

// Lanes meet at each of these, whose wrappers must be inlined too. A lane must be in its own mask,
// and each lane of the mask that exists must come to the same call with the same mask.
#define EMULATOR_ALL_LANES (~0UL)
void emulator_subgroup_barrier(unsigned long mask);
unsigned long emulator_ballot(unsigned long mask, int predicate);
// The bits that lane `source` passed, or poison if it is not in the mask or does not exist.
unsigned long emulator_shuffle(unsigned long mask, unsigned long bits, long source);
// A fault unless every lane passes the same value.
void emulator_require_uniform(long value);

// Sometimes lets other work-items run first, so that a compare-and-swap can lose.
void emulator_contend(void);

#ifndef __cplusplus
// For translated PTX.

// Lanes meet as above, but at any call that names the same operation, and not waiting for those
// that have ended. Fills `offers` with each lane's bits, or poison. Returns the lanes that came.
unsigned long emulator_gather(
    const char* operation, unsigned long mask, unsigned long bits, unsigned long* offers);
// Now and then lets other work-items run, so that a loop which waits for one of them ends.
void emulator_poll(void);
void emulator_exit(void);

// A fault unless the address is aligned to `size`, and for the second is in a shared array.
void* emulator_reach(unsigned long address, unsigned long size);
void* emulator_reach_shared(unsigned long address, unsigned long size);
int emulator_is_private(unsigned long address);
void emulator_poison(void* start, unsigned long size);
#endif

#ifdef __cplusplus
}
#endif
