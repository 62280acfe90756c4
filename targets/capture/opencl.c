// Follows an OpenCL program's buffers and kernel arguments, and records its launches.
#include "opencl_api.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    char *name;
    Blob source, options, folder, device;
    Handle program, described_for;  // the device that `options` and `device` are of
    int count;
    Argument arguments[];
} Kernel;

typedef struct { Blob source, options; } Linked;
typedef struct { Callback *call; void *data; } Deferred;
typedef struct { Handle queue; uint32_t waits; const Handle *wait_list; } Moment;

// Never held during a call to the driver, whose own threads take it.
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kernels, *buffers, *linked_programs;
static int unset_events, untimed;
static __thread int callbacks;  // of the program's, that this thread is in

static void *get(void **table, Handle key) {
    pthread_mutex_lock(&lock);
    void *value = table_get(table, (uintptr_t)key);
    pthread_mutex_unlock(&lock);
    return value;
}

static void *put(void **table, Handle key, void *value) {
    pthread_mutex_lock(&lock);
    void *old = table_put(table, (uintptr_t)key, value);
    pthread_mutex_unlock(&lock);
    return old;
}

// The answer to a query for text, which the caller frees, or NULL.
#define TEXT_OF(query, ...) ({ \
    size_t size = 0; \
    char *text = real.query(__VA_ARGS__, 0, NULL, &size) ? NULL : calloc(size + 1, 1); \
    if (text && size) real.query(__VA_ARGS__, size, text, NULL); \
    text; \
})

static Blob spooled(char *text) {
    Blob blob = spool_text(text);
    free(text);
    return blob;
}

Handle on_clCreateCommandQueue(Handle context, Handle device, uint64_t properties, Status *status) {
    return real.clCreateCommandQueue(context, device, properties | QUEUE_PROFILING_ENABLE, status);
}

Handle on_clCreateCommandQueueWithProperties(Handle context, Handle device, const uint64_t *properties, Status *status) {
    uint64_t changed[35] = {QUEUE_PROPERTIES, QUEUE_PROFILING_ENABLE}, *next = changed + 2;
    const uint64_t *pair = properties;
    for (; pair && *pair && next < changed + 32; pair += 2) {
        if (*pair == QUEUE_PROPERTIES) changed[1] |= pair[1];
        else *next++ = pair[0], *next++ = pair[1];
    }
    bool left_alone = (pair && *pair) || changed[1] & QUEUE_ON_DEVICE;
    return real.clCreateCommandQueueWithProperties(context, device, left_alone ? properties : changed, status);
}

static void forget_buffer(Handle buffer, void *unused) { put(&buffers, buffer, unused); }

static Handle follow_buffer(Handle buffer) {
    if (buffer && !real.clSetMemObjectDestructorCallback(buffer, forget_buffer, NULL)) put(&buffers, buffer, buffer);
    return buffer;
}

Handle on_clCreateBuffer(Handle context, uint64_t flags, size_t size, void *host, Status *status) {
    return follow_buffer(real.clCreateBuffer(context, flags, size, host, status));
}

Handle on_clCreateBufferWithProperties(Handle context, const uint64_t *properties, uint64_t flags, size_t size, void *host, Status *status) {
    return follow_buffer(real.clCreateBufferWithProperties(context, properties, flags, size, host, status));
}

Handle on_clCreateSubBuffer(Handle whole, uint64_t flags, uint32_t type, const void *region, Status *status) {
    return follow_buffer(real.clCreateSubBuffer(whole, flags, type, region, status));
}

// While one is unset, waiting for a buffer's contents could be waiting for the program itself.
Handle on_clCreateUserEvent(Handle context, Status *status) {
    Handle event = real.clCreateUserEvent(context, status);
    __atomic_add_fetch(&unset_events, event != NULL, __ATOMIC_SEQ_CST);
    return event;
}

Status on_clSetUserEventStatus(Handle event, Status status) {
    Status result = real.clSetUserEventStatus(event, status);
    __atomic_sub_fetch(&unset_events, !result, __ATOMIC_SEQ_CST);
    return result;
}

static void call_back(Handle event, Status status, void *deferred) {
    Deferred own = *(Deferred *)deferred;
    free(deferred);
    callbacks++;
    own.call(event, status, own.data);
    callbacks--;
}

// A callback may launch a kernel, but must not wait for the driver that called it.
Status on_clSetEventCallback(Handle event, Status when, Callback *call, void *data) {
    Deferred *deferred = call ? malloc(sizeof *deferred) : NULL;
    if (!deferred) return real.clSetEventCallback(event, when, call, data);
    *deferred = (Deferred){call, data};
    Status status = real.clSetEventCallback(event, when, call_back, deferred);
    if (status) free(deferred);
    return status;
}

// A linked program has no source of its own. One of a single part takes that part's.
Handle on_clLinkProgram(Handle context, uint32_t devices, const Handle *device_list, const char *options, uint32_t count,
                        const Handle *parts, void (*notify)(Handle, void *), void *data, Status *status) {
    Handle program = real.clLinkProgram(context, devices, device_list, options, count, parts, notify, data, status), device;
    Linked *linked = program && spool_is_open() ? calloc(1, sizeof *linked) : NULL;
    if (!linked) return program;
    if (count == 1) linked->source = spooled(TEXT_OF(clGetProgramInfo, parts[0], PROGRAM_SOURCE));
    if (devices ? (device = device_list[0]) != NULL : !real.clGetProgramInfo(parts[0], PROGRAM_DEVICES, sizeof device, &device, NULL))
        linked->options = spooled(TEXT_OF(clGetProgramBuildInfo, parts[0], device, PROGRAM_BUILD_OPTIONS));
    free(put(&linked_programs, program, linked));
    return program;
}

static void set_argument(Kernel *kernel, uint32_t index, Kind kind, size_t size, const void *value) {
    if (!kernel || (int)index >= kernel->count) return;
    void *copy = value ? malloc(size) : NULL;
    free((void *)kernel->arguments[index].value);
    kernel->arguments[index] = (Argument){.kind = value && !copy ? UNKNOWN : kind, .size = size, .value = copy ? memcpy(copy, value, size) : NULL};
}

// A driver reuses handles, so a new kernel replaces whatever had its handle before.
static Handle follow_kernel(Handle handle, const Kernel *model) {
    uint32_t count = 0;
    if (!handle || !spool_is_open() || real.clGetKernelInfo(handle, KERNEL_NUM_ARGS, sizeof count, &count, NULL)) return handle;
    Kernel *kernel = calloc(1, sizeof *kernel + count * sizeof(Argument));
    if (kernel) {
        kernel->count = count <= MAX_ARGUMENTS ? (int)count : -1;
        kernel->name = TEXT_OF(clGetKernelInfo, handle, KERNEL_FUNCTION_NAME);
        real.clGetKernelInfo(handle, KERNEL_PROGRAM, sizeof(Handle), &kernel->program, NULL);
        for (int at = 0; model && at < model->count; at++) {
            const Argument *each = &model->arguments[at];
            set_argument(kernel, at, each->kind, each->size, each->value);
        }
    }
    Kernel *old = put(&kernels, handle, kernel);
    for (int at = 0; old && at < old->count; at++) free((void *)old->arguments[at].value);
    if (old) free(old->name);
    free(old);
    return handle;
}

Handle on_clCreateKernel(Handle program, const char *name, Status *status) {
    return follow_kernel(real.clCreateKernel(program, name, status), NULL);
}

Handle on_clCloneKernel(Handle kernel, Status *status) {
    return follow_kernel(real.clCloneKernel(kernel, status), get(&kernels, kernel));
}

Status on_clCreateKernelsInProgram(Handle program, uint32_t room, Handle *made, uint32_t *count) {
    uint32_t own;
    count = count ? count : &own;
    Status status = real.clCreateKernelsInProgram(program, room, made, count);
    for (uint32_t at = 0; !status && made && at < *count; at++) follow_kernel(made[at], NULL);
    return status;
}

Status on_clSetKernelArg(Handle kernel, uint32_t index, size_t size, const void *value) {
    Status status = real.clSetKernelArg(kernel, index, size, value);
    if (!status) set_argument(get(&kernels, kernel), index, value ? VALUE : LOCAL, size, value);
    return status;
}

Status on_clSetKernelArgSVMPointer(Handle kernel, uint32_t index, const void *value) {
    Status status = real.clSetKernelArgSVMPointer(kernel, index, value);
    if (!status) set_argument(get(&kernels, kernel), index, UNKNOWN, 0, NULL);
    return status;
}

static void describe(Kernel *kernel, Handle device) {
    kernel->described_for = device;
    kernel->source = spooled(TEXT_OF(clGetProgramInfo, kernel->program, PROGRAM_SOURCE));
    kernel->options = spooled(TEXT_OF(clGetProgramBuildInfo, kernel->program, device, PROGRAM_BUILD_OPTIONS));
    kernel->device = spooled(TEXT_OF(clGetDeviceInfo, device, DEVICE_NAME));
    kernel->folder = spooled(getcwd(NULL, 0));
    const Linked *linked = kernel->source.text[0] ? NULL : get(&linked_programs, kernel->program);
    if (linked) kernel->source = linked->source, kernel->options = linked->options;
}

// A value is a buffer if it is the handle of one that is alive.
static Argument resolved(Argument argument) {
    Handle buffer = argument.kind == VALUE && argument.size == sizeof buffer ? *(Handle *)argument.value : NULL, whole = NULL;
    if (!buffer || !get(&buffers, buffer)) return argument;
    real.clGetMemObjectInfo(buffer, MEM_SIZE, sizeof(size_t), &argument.size, NULL);
    real.clGetMemObjectInfo(buffer, MEM_OFFSET, sizeof(size_t), &argument.offset, NULL);
    real.clGetMemObjectInfo(buffer, MEM_ASSOCIATED_MEMOBJECT, sizeof whole, &whole, NULL);
    argument.allocation = (uintptr_t)(whole ? whole : buffer);
    argument.kind = BUFFER;
    return argument;
}

static bool read_buffer(const Argument *argument, void *into, size_t bytes, void *context) {
    const Moment *at = context;
    Handle buffer = *(Handle *)argument->value, owner = NULL, copied = NULL;
    if (!real.clEnqueueReadBuffer(at->queue, buffer, true, 0, bytes, into, at->waits, at->wait_list, NULL)) return true;
    // The host may be denied access to it, though not to a copy.
    real.clGetCommandQueueInfo(at->queue, QUEUE_CONTEXT, sizeof owner, &owner, NULL);
    Handle copy = real.clCreateBuffer(owner, MEM_READ_WRITE, bytes, NULL, NULL);
    bool done = copy && !real.clEnqueueCopyBuffer(at->queue, buffer, copy, 0, 0, bytes, at->waits, at->wait_list, &copied) &&
                !real.clEnqueueReadBuffer(at->queue, copy, true, 0, bytes, into, 1, &copied, NULL);
    if (copied) real.clReleaseEvent(copied);
    if (copy) real.clReleaseMemObject(copy);
    return done;
}

static Ticket record(Kernel *kernel, Moment moment, uint32_t rank, const size_t *offset, const size_t *size, const size_t *block) {
    Handle device = NULL;
    if (!kernel || !kernel->name || !size || rank < 1 || rank > 3) return 0;
    if (real.clGetCommandQueueInfo(moment.queue, QUEUE_DEVICE, sizeof device, &device, NULL)) return 0;
    if (device != kernel->described_for) describe(kernel, device);
    Argument arguments[MAX_ARGUMENTS];
    for (int at = 0; at < kernel->count; at++) arguments[at] = resolved(kernel->arguments[at]);
    Launch launch = {
        .api = "opencl", .name = kernel->name, .source = kernel->source, .options = kernel->options,
        .folder = kernel->folder, .device = kernel->device, .rank = rank, .count = kernel->count, .arguments = arguments,
        .read = callbacks || __atomic_load_n(&unset_events, __ATOMIC_SEQ_CST) ? NULL : read_buffer, .context = &moment,
    };
    memcpy(launch.size, size, rank * sizeof *size);
    if (block) memcpy(launch.block, block, rank * sizeof *block);
    if (offset) memcpy(launch.offset, offset, rank * sizeof *offset);
    return record_launch(&launch);
}

static void on_complete(Handle event, Status status, void *ticket) {
    uint64_t start, end;
    if (status == COMPLETE && !real.clGetEventProfilingInfo(event, PROFILING_COMMAND_START, sizeof start, &start, NULL) &&
        !real.clGetEventProfilingInfo(event, PROFILING_COMMAND_END, sizeof end, &end, NULL) && end >= start)
        record_time((uintptr_t)ticket, end - start);
    real.clReleaseEvent(event);
    __atomic_sub_fetch(&untimed, 1, __ATOMIC_SEQ_CST);
}

// A driver may report a launch a little after the program has seen it finish.
static void await_times(void) {
    for (int waited = 0; waited < 250 && spool_is_open() && __atomic_load_n(&untimed, __ATOMIC_SEQ_CST); waited++) usleep(1000);
}

static void await_times_at_exit(void) { atexit(await_times); }

Status on_clEnqueueNDRangeKernel(Handle queue, Handle kernel, uint32_t rank, const size_t *offset, const size_t *size,
                                 const size_t *block, WAITING) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    Ticket ticket = record(get(&kernels, kernel), (Moment){queue, waits, wait_list}, rank, offset, size, block);
    Handle own = NULL;
    Status status = real.clEnqueueNDRangeKernel(queue, kernel, rank, offset, size, block, waits, wait_list, ticket ? &own : event);
    if (status || !ticket) return status;
    record_started(ticket);
    pthread_once(&once, await_times_at_exit);
    if (event) real.clRetainEvent(*event = own);
    __atomic_add_fetch(&untimed, 1, __ATOMIC_SEQ_CST);
    if (real.clSetEventCallback(own, COMPLETE, on_complete, (void *)(uintptr_t)ticket)) on_complete(own, INVALID_OPERATION, NULL);
    return status;
}

Status on_clEnqueueTask(Handle queue, Handle kernel, WAITING) {
    const size_t one = 1;
    return on_clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, waits, wait_list, event);
}
