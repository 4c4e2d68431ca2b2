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

// Sometimes lets other work-items run first, so that a compare-and-swap can lose.
void emulator_contend(void);

#ifdef __cplusplus
}
#endif
