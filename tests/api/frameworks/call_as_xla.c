// Calls a handler as XLA does on a GPU, by jaxlib's own header.

#include <string.h>

#include "xla/ffi/api/c_api.h"

struct XLA_FFI_ExecutionContext {
    void* stream;
    int device;
};

static XLA_FFI_Error* create_error(XLA_FFI_Error_Create_Args* args)
{
    static char message[8192];
    return (XLA_FFI_Error*)strncpy(message, args->message, sizeof message - 1);
}

static XLA_FFI_Error* get_stream(XLA_FFI_Stream_Get_Args* args)
{
    args->stream = args->ctx->stream;
    return 0;
}

static XLA_FFI_Error* get_ordinal(XLA_FFI_DeviceOrdinal_Get_Args* args)
{
    args->device_ordinal = args->ctx->device;
    return 0;
}

// `data` has the operands' addresses and then the results'. Gives an error's message, or null.
const char* call(XLA_FFI_Handler* handler, void** data, int operands, int results, int64_t* steps,
                 int device, void* stream)
{
    XLA_FFI_Buffer buffers[operands + results];
    void* each[operands + results];
    for (int k = 0; k < operands + results; ++k) {
        buffers[k] = (XLA_FFI_Buffer){.data = data[k]};
        each[k] = &buffers[k];
    }
    const XLA_FFI_Api api = {
        .XLA_FFI_Error_Create = create_error,
        .XLA_FFI_Stream_Get = get_stream,
        .XLA_FFI_DeviceOrdinal_Get = get_ordinal,
    };
    XLA_FFI_CallFrame frame = {
        .api = &api,
        .ctx = &(XLA_FFI_ExecutionContext){stream, device},
        .stage = XLA_FFI_ExecutionStage_EXECUTE,
        .args = {.size = operands, .args = each},
        .rets = {.size = results, .rets = each + operands},
        .attrs = {.size = 2, .attrs = (void*[]){&(XLA_FFI_ByteSpan){"f()", 3}, &(XLA_FFI_Array){.data = steps}}},
    };
    return (const char*)handler(&frame);
}
