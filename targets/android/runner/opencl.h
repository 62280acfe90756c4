// The part of OpenCL that the runner uses, so that building it takes no SDK, and what the runner makes of it.
#pragma once
#include "runner.h"

typedef void *Handle;
typedef int32_t Status;
typedef struct { uint32_t order, type; } ImageFormat;
typedef struct {
    uint32_t type;
    size_t width, height, depth, layers, row_pitch, slice_pitch;
    uint32_t levels, samples;
    Handle buffer;
} ImageShape;

enum {
    ALLOCATION_FAILURE = -4, OUT_OF_HOST_MEMORY = -6, INVALID_BUFFER_SIZE = -61,
    TYPE_CPU = 1 << 1, FP_DENORM = 1, QUEUE_PROFILING_ENABLE = 1 << 1,
    MEM_READ_WRITE = 1, MEM_READ_ONLY = 1 << 2, MEM_COPY_HOST_PTR = 1 << 5,
    PLATFORM_VERSION = 0x901, PLATFORM_NAME = 0x902, PLATFORM_VENDOR = 0x903,
    DEVICE_TYPE = 0x1000, DEVICE_COMPUTE_UNITS = 0x1002, DEVICE_MAX_GROUP = 0x1004, DEVICE_MAX_ALLOCATION = 0x1010,
    DEVICE_IMAGE_SUPPORT = 0x1016, DEVICE_ALIGNMENT_BITS = 0x1019, DEVICE_SINGLE_FP_CONFIG = 0x101B,
    DEVICE_CACHE_SIZE = 0x101E, DEVICE_GLOBAL_MEMORY = 0x101F, DEVICE_LOCAL_MEMORY = 0x1023, DEVICE_AVAILABLE = 0x1027,
    DEVICE_COMPILER_AVAILABLE = 0x1028, DEVICE_NAME = 0x102B, DEVICE_VENDOR = 0x102C, DRIVER_VERSION = 0x102D,
    DEVICE_VERSION = 0x102F, DEVICE_EXTENSIONS = 0x1030, DEVICE_NATIVE_FLOATS = 0x103A, DEVICE_C_VERSION = 0x103D,
    DEVICE_IMAGE_TEXELS = 0x1040, DEVICE_MAX_SUBGROUPS = 0x105C, DEVICE_C_VERSIONS = 0x1066,
    DEVICE_GROUP_MULTIPLE = 0x1067, CONTEXT_PLATFORM = 0x1084,
    ORDER_R = 0x10B0, ORDER_RGBA = 0x10B5, IMAGE1D_BUFFER = 0x10F6, SUB_BUFFER_REGION = 0x1220,
    PROGRAM_BINARY_SIZES = 0x1165, PROGRAM_BINARIES = 0x1166, PROGRAM_BUILD_LOG = 0x1183,
    KERNEL_NUM_ARGS = 0x1191, KERNEL_MAX_GROUP = 0x11B0, KERNEL_LOCAL_MEMORY = 0x11B2, KERNEL_PRIVATE_MEMORY = 0x11B4,
    PROFILING_START = 0x1282, PROFILING_END = 0x1283,
};

#define QUERY uint32_t what, size_t room, void *value, size_t *size
#define EVENTS uint32_t waits, const Handle *wait_list, Handle *event

// X(place in a driver's dispatch table, result, name, parameters)
#define OPENCL(X) \
    X(0, Status, GetPlatformIDs, (uint32_t room, Handle *platforms, uint32_t *count)) \
    X(1, Status, GetPlatformInfo, (Handle platform, QUERY)) \
    X(2, Status, GetDeviceIDs, (Handle platform, uint64_t types, uint32_t room, Handle *devices, uint32_t *count)) \
    X(3, Status, GetDeviceInfo, (Handle device, QUERY)) \
    X(4, Handle, CreateContext, \
      (const intptr_t *properties, uint32_t count, const Handle *devices, void *notify, void *data, Status *status)) \
    X(9, Handle, CreateCommandQueue, (Handle context, Handle device, uint64_t properties, Status *status)) \
    X(14, Handle, CreateBuffer, (Handle context, uint64_t flags, size_t size, void *host, Status *status)) \
    X(18, Status, ReleaseMemObject, (Handle memory)) \
    X(26, Handle, CreateProgramWithSource, \
      (Handle context, uint32_t count, const char **texts, const size_t *sizes, Status *status)) \
    X(27, Handle, CreateProgramWithBinary, \
      (Handle context, uint32_t count, const Handle *devices, const size_t *sizes, const char **binaries, \
       Status *each, Status *status)) \
    X(29, Status, ReleaseProgram, (Handle program)) \
    X(30, Status, BuildProgram, \
      (Handle program, uint32_t count, const Handle *devices, const char *options, void *notify, void *data)) \
    X(32, Status, GetProgramInfo, (Handle program, QUERY)) \
    X(33, Status, GetProgramBuildInfo, (Handle program, Handle device, QUERY)) \
    X(34, Handle, CreateKernel, (Handle program, const char *name, Status *status)) \
    X(37, Status, ReleaseKernel, (Handle kernel)) \
    X(38, Status, SetKernelArg, (Handle kernel, uint32_t index, size_t size, const void *value)) \
    X(39, Status, GetKernelInfo, (Handle kernel, QUERY)) \
    X(40, Status, GetKernelWorkGroupInfo, (Handle kernel, Handle device, QUERY)) \
    X(41, Status, WaitForEvents, (uint32_t count, const Handle *events)) \
    X(44, Status, ReleaseEvent, (Handle event)) \
    X(45, Status, GetEventProfilingInfo, (Handle event, QUERY)) \
    X(47, Status, Finish, (Handle queue)) \
    X(48, Status, EnqueueReadBuffer, \
      (Handle queue, Handle buffer, uint32_t blocking, size_t start, size_t size, void *into, EVENTS)) \
    X(49, Status, EnqueueWriteBuffer, \
      (Handle queue, Handle buffer, uint32_t blocking, size_t start, size_t size, const void *from, EVENTS)) \
    X(50, Status, EnqueueCopyBuffer, \
      (Handle queue, Handle source, Handle target, size_t from, size_t to, size_t size, EVENTS)) \
    X(59, Status, EnqueueNDRangeKernel, \
      (Handle queue, Handle kernel, uint32_t rank, const size_t *offset, const size_t *size, const size_t *block, \
       EVENTS)) \
    X(82, Handle, CreateSubBuffer, (Handle whole, uint64_t flags, uint32_t type, const void *region, Status *status)) \
    X(96, Handle, CreateImage, \
      (Handle context, uint64_t flags, const ImageFormat *layout, const ImageShape *shape, void *host, Status *status))

#define AS_MEMBER(place, result, name, parameters) result(*name) parameters;
typedef struct { OPENCL(AS_MEMBER) } Api;

// library.c
extern Api cl;
void load_opencl(void);
const char *status_name(Status);
void check_memory(Status);  // fails if that is what ran out
void check(Status);

// devices.c
typedef struct { Handle platform, handle, context, queue; bool is_cpu; } Device;
extern Device device;  // the one that is open
uint64_t device_number(uint32_t what);
void put_devices(void);
void open_device(const Json *wanted);

// programs.c
typedef struct { char *name; Handle handle; uint32_t arguments; uint64_t local_bytes; } Kernel;
void compile_program(const Json *source);
void load_program(const char *key, const Json *source, Bytes binary);
void unload_program(const char *key);
const Kernel *find_kernel(const char *key, const char *entry);
Handle own_kernel(const char *text, const char *entry);

// buffers.c. A place counts from the address that a kernel is given, so the first guard band has negative ones.
typedef struct Buffer {
    uint64_t id;
    Handle whole, view;  // with its guard bands, and as a kernel is given it
    size_t origin, size, guard;
    struct Buffer *next;
} Buffer;
Buffer new_buffer(uint64_t size, uint64_t guard);
void keep_buffer(uint64_t id, Buffer);
void free_buffer(uint64_t id);
const Buffer *find_buffer(const Json *id);
Bytes read_buffer(const Buffer *, int64_t start, size_t size);
void write_buffer(const Buffer *, int64_t start, Bytes);
void copy_buffer(const Json *pair);
void fill_buffer(const Buffer *, const Recipe *);
uint64_t digest_buffer(const Buffer *);
Handle image_over(const Buffer *, const char *scalar, uint64_t lanes);

// launches.c
double run_plan(const Json *plan, const Json *options);
void flush_caches(void);
