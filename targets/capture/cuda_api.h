// The part of the CUDA driver and of CUPTI that the recorder uses, so that building it takes no toolkit.
// These layouts are the fronts of NVIDIA's, which only ever grow at the end; a test holds them to the headers.
#pragma once
#include "recorder.h"

typedef void *Handle;
typedef int Status;

enum {
    DRIVER_DOMAIN = 1, RESOURCE_DOMAIN = 3, MODULE_LOADED = 6,
    ON_ENTER = 0, CONCURRENT_KERNEL = 10, FLUSH_FORCED = 1, CAPTURE_RELAXED = 2,
    LAUNCH = 307, LAUNCH_PER_THREAD = 442, COOPERATIVE = 477, COOPERATIVE_PER_THREAD = 478,
    EXTENDED = 652, EXTENDED_PER_THREAD = 653,
    AWAIT_CONTEXT = 17, AWAIT_CONTEXT_2 = 800, AWAIT_EVENT = 121, AWAIT_STREAM = 126, AWAIT_STREAM_PER_THREAD = 440,
    FETCH = 278, FETCH_PER_THREAD = 398,
};

#define PER_THREAD_STREAM ((Handle)2)
#define PACKED_ARGUMENTS ((void *)1)

typedef struct {
    int site;
    const char *function_name;
    const void *parameters;
    const Status *result;
    const char *symbol;
    Handle context;
    uint32_t context_id;
    uint64_t *carried;  // from the call's entry to its exit
    uint32_t correlation;
} Call;

typedef struct { uint32_t id; size_t size; const char *cubin; } Module;
typedef struct { Handle context, stream; const Module *module; } Resource;

typedef struct { unsigned grid[3], block[3], shared; Handle stream; } Config;
typedef struct { Handle function; Config config; void **arguments, **extra; } PlainLaunch;  // cooperative: no `extra`
typedef struct { const Config *config; Handle function; void **arguments, **extra; } ExtendedLaunch;

typedef struct {
    uint32_t kind, unused[3];
    uint64_t start, end, completed;
    uint32_t device, context, stream;
    int32_t grid[3], block[3], static_shared, shared;
    uint32_t local[2], correlation;
    int64_t grid_id;
    const char *name;
} KernelActivity;

#define DRIVER(X) \
    X(cuFuncGetParamInfo, (Handle, size_t, size_t *, size_t *)) \
    X(cuKernelGetParamInfo, (Handle, size_t, size_t *, size_t *)) \
    X(cuKernelGetFunction, (Handle *, Handle)) \
    X(cuFuncGetModule, (Handle *, Handle)) \
    X(cuModuleGetGlobal_v2, (uint64_t *, size_t *, Handle, const char *)) \
    X(cuMemGetAddressRange_v2, (uint64_t *, size_t *, uint64_t)) \
    X(cuMemcpyDtoHAsync_v2, (void *, uint64_t, size_t, Handle)) \
    X(cuStreamSynchronize, (Handle)) \
    X(cuStreamIsCapturing, (Handle, int *)) \
    X(cuThreadExchangeStreamCaptureMode, (int *)) \
    X(cuCtxGetDevice, (int *)) \
    X(cuDeviceGetName, (char *, int, int))

#define CUPTI(X) \
    X(cuptiSubscribe, (Handle *, void (*)(void *, int, uint32_t, const void *), void *)) \
    X(cuptiEnableCallback, (uint32_t, Handle, int, uint32_t)) \
    X(cuptiGetResultString, (Status, const char **)) \
    X(cuptiActivityRegisterCallbacks, \
      (void (*)(uint8_t **, size_t *, size_t *), void (*)(Handle, uint32_t, uint8_t *, size_t, size_t))) \
    X(cuptiActivityEnable, (int)) \
    X(cuptiActivityGetNextRecord, (uint8_t *, size_t, const KernelActivity **)) \
    X(cuptiActivityFlushAll, (uint32_t))

// The driver finds a module's variables only by name, so their names are read from each module as it is loaded.
void note_variables(const Module *);
const char *variable_name(unsigned number);  // NULL past the last
bool is_a_librarys(const char *symbol);
