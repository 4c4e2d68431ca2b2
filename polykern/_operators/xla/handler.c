// XLA's way in: runs the program that programs.py has written into an FFI call, with no Python.

#include <fenv.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "xla/ffi/api/c_api.h"

// programs.py mirrors these. `FAULT_WORDS` comes from the compiler's command.
enum { END, LAUNCH, COPY, CLEAR, CHECK, FLUSH, REFUSE };
enum { NO_BUFFER = -1, HOST = -1 };

// An argument: a scalar's bits, or an offset into a buffer. The call's operands are numbered first,
// and then its results. `low` and `high` bound the bytes that a launch writes.
typedef struct {
    int64_t buffer, value, low, high;
} Slot;

// `sizes` has a copy's bytes; on the host, a launch's count and then its extent; or on CUDA, its
// shared bytes, its groups and their size.
typedef struct {
    int64_t kind, kernel, sizes[8], slots;
    Slot slot[];
} Step;

// Functions of the launcher's, of Python's, and of cuda.h. handler.py fills them in.
struct {
    int (*run)(void* program, const void* slots, const int64_t* extent, int64_t count, const void* spans);
    void (*explain)(int64_t kernel, const uint32_t* words, char* message, size_t room);
    int (*cuLaunchKernel)(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                          unsigned shared_bytes, void* stream, void** arguments, void** extra);
    int (*cuMemcpyAsync)(void* target, const void* source, size_t bytes, void* stream);
    int (*cuMemsetD8Async)(void* target, unsigned char value, size_t bytes, void* stream);
    int (*cuStreamSynchronize)(void* stream);
    int (*cuGetErrorString)(int status, const char** text);
} polykern_calls;

// A program names a kernel by a digest, so it holds no address, and JAX may keep it on disk.
typedef struct Kernel {
    int64_t name;
    int device;
    void* loaded;  // the launcher's `Program`, or a `CUfunction`
    struct Kernel* next;
} Kernel;

enum { BUCKETS = 1024 };
static Kernel* _Atomic kernels[BUCKETS];

// With the GIL held. Nothing is ever removed, so XLA's threads need no lock to look.
int polykern_add_kernel(int64_t name, int device, void* loaded)
{
    Kernel* kernel = malloc(sizeof *kernel);
    if (!kernel) return 0;
    *kernel = (Kernel){name, device, loaded, kernels[name % BUCKETS]};
    kernels[name % BUCKETS] = kernel;
    return 1;
}

static void* find_kernel(int64_t name, int device)
{
    for (const Kernel* kernel = kernels[name % BUCKETS]; kernel; kernel = kernel->next) {
        if (kernel->name == name && kernel->device == device) return kernel->loaded;
    }
    return 0;
}

typedef struct {
    const XLA_FFI_CallFrame* frame;
    int device;  // HOST, or a GPU's ordinal
    void* stream;
} Call;

// The attributes are in the order of their names: "label", and then "steps".
static XLA_FFI_Error* failure(const Call* call, XLA_FFI_Error_Code code, const char* problem)
{
    const XLA_FFI_ByteSpan* label = call->frame->attrs.attrs[0];
    char message[8192];
    snprintf(message, sizeof message, "%.*s%s", (int)label->len, label->ptr, problem);
    XLA_FFI_Error_Create_Args error = {XLA_FFI_Error_Create_Args_STRUCT_SIZE, 0, message, code};
    return call->frame->api->XLA_FFI_Error_Create(&error);
}

static XLA_FFI_Error* cuda_failure(const Call* call, int status)
{
    if (!status) return 0;
    const char* text = 0;
    char problem[256];
    polykern_calls.cuGetErrorString(status, &text);
    snprintf(problem, sizeof problem, ": cuda:%d failed: %s", call->device, text ? text : "unknown error");
    return failure(call, XLA_FFI_Error_Code_INTERNAL, problem);
}

static char* start_of(const Call* call, const Slot* slot)
{
    if (slot->buffer == NO_BUFFER) return 0;
    const XLA_FFI_CallFrame* frame = call->frame;
    const int64_t result = slot->buffer - frame->args.size;
    const XLA_FFI_Buffer* buffer = result < 0 ? frame->args.args[slot->buffer] : frame->rets.rets[result];
    return buffer->data;
}

static void* pointer_of(const Call* call, const Slot* slot)
{
    return start_of(call, slot) + slot->value;
}

static XLA_FFI_Error* launch(const Call* call, const Step* step)
{
    void* loaded = find_kernel(step->kernel, call->device);
    if (!loaded) {
        return failure(call, XLA_FFI_Error_Code_FAILED_PRECONDITION,
                       ": this process has not traced it for this device, and so lacks its kernels");
    }
    uint64_t values[step->slots + 1], spans[step->slots + 1][2];
    void* addresses[step->slots + 1];
    for (int k = 0; k < step->slots; ++k) {
        const Slot* slot = &step->slot[k];
        const uint64_t start = (uintptr_t)start_of(call, slot), written = slot->low < slot->high;
        values[k] = start + slot->value;
        addresses[k] = &values[k];
        spans[k][0] = written ? start + slot->low : 0;
        spans[k][1] = written ? start + slot->high : 0;
    }
    const int64_t* n = step->sizes;
    if (call->device != HOST) {
        return cuda_failure(call, polykern_calls.cuLaunchKernel(loaded, n[1], n[2], n[3], n[4], n[5], n[6],
                                                                n[0], call->stream, addresses, 0));
    }
    if (!polykern_calls.run(loaded, values, &n[1], n[0], spans)) return 0;
    return failure(call, XLA_FFI_Error_Code_RESOURCE_EXHAUSTED, ": a kernel has run out of memory");
}

static int copy(const Call* call, void* target, const void* source, size_t bytes)
{
    if (call->device != HOST) return polykern_calls.cuMemcpyAsync(target, source, bytes, call->stream);
    memcpy(target, source, bytes);
    return 0;
}

static int clear(const Call* call, void* target, size_t bytes)
{
    if (call->device != HOST) return polykern_calls.cuMemsetD8Async(target, 0, bytes, call->stream);
    memset(target, 0, bytes);
    return 0;
}

static int finish(const Call* call)
{
    return call->device == HOST ? 0 : polykern_calls.cuStreamSynchronize(call->stream);
}

// XLA takes an error only from the call itself, so on a GPU this has to wait for the kernel.
static XLA_FFI_Error* check(const Call* call, const Step* step)
{
    uint32_t words[FAULT_WORDS];
    int status = copy(call, words, pointer_of(call, step->slot), sizeof words);
    if (status || (status = finish(call)) || !words[0]) return cuda_failure(call, status);
    char problem[4096] = ": ";
    polykern_calls.explain(step->kernel, words, problem + 2, sizeof problem - 2);
    return failure(call, XLA_FFI_Error_Code_INVALID_ARGUMENT, problem);
}

static XLA_FFI_Error* take(const Call* call, const Step* step)
{
    const Slot* slot = step->slot;
    switch (step->kind) {
    case LAUNCH: return launch(call, step);
    case COPY:
        return cuda_failure(call, copy(call, pointer_of(call, slot), pointer_of(call, slot + 1), step->sizes[0]));
    case CLEAR: return cuda_failure(call, clear(call, pointer_of(call, slot), step->sizes[0]));
    case CHECK: return check(call, step);
    case FLUSH: {
        const int status = finish(call);
        fflush(stdout);
        return cuda_failure(call, status);
    }
    }
    return failure(call, XLA_FFI_Error_Code_UNIMPLEMENTED, "");  // the label says why
}

static XLA_FFI_Error* take_all(const Call* call)
{
    const XLA_FFI_Array* steps = call->frame->attrs.attrs[1];
    XLA_FFI_Error* error = 0;
    for (const Step* step = steps->data; step->kind != END && !error; step = (const Step*)&step->slot[step->slots]) {
        error = take(call, step);
    }
    return error;
}

// XLA first calls a handler to ask what it is. Without the trait for them, command buffers leave
// it out, so it may wait for its stream.
static int describes_itself(const XLA_FFI_CallFrame* frame)
{
    if (!frame->extension_start || frame->extension_start->type != XLA_FFI_Extension_Metadata) return 0;
    XLA_FFI_Metadata* metadata = ((XLA_FFI_Metadata_Extension*)frame->extension_start)->metadata;
    metadata->api_version = (XLA_FFI_Api_Version){XLA_FFI_Api_Version_STRUCT_SIZE, 0, XLA_FFI_API_MAJOR, XLA_FFI_API_MINOR};
    metadata->traits = 0;
    return 1;
}

XLA_FFI_Error* polykern_on_cpu(XLA_FFI_CallFrame* frame)
{
    if (describes_itself(frame)) return 0;
    // XLA flushes subnormal numbers to zero, and the pool's threads would inherit that for good.
    fenv_t xlas;
    fegetenv(&xlas);
    fesetenv(FE_DFL_ENV);
    XLA_FFI_Error* error = take_all(&(Call){frame, HOST, 0});
    fesetenv(&xlas);
    return error;
}

// XLA has made the device's primary context current, which is where the kernels are loaded.
XLA_FFI_Error* polykern_on_cuda(XLA_FFI_CallFrame* frame)
{
    if (describes_itself(frame)) return 0;
    XLA_FFI_Stream_Get_Args stream = {XLA_FFI_Stream_Get_Args_STRUCT_SIZE, 0, frame->ctx, 0};
    XLA_FFI_DeviceOrdinal_Get_Args device = {XLA_FFI_DeviceOrdinal_Get_Args_STRUCT_SIZE, 0, frame->ctx, 0};
    XLA_FFI_Error* error = frame->api->XLA_FFI_Stream_Get(&stream);
    if (error || (error = frame->api->XLA_FFI_DeviceOrdinal_Get(&device))) return error;
    return take_all(&(Call){frame, device.device_ordinal, stream.stream});
}
