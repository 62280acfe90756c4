// Runs lists of launches, and times them by the device's clock.
#include "opencl.h"

#include <inttypes.h>

typedef struct { size_t rank, sizes[3]; bool is_empty; const char *text; } Shape;
typedef struct { size_t size; const void *value; } Argument;
typedef struct { const Kernel *kernel; Argument *arguments; Shape grid, block, offset; } Call;

// Of rank 0 if it is absent.
static Shape shape_of(const Json *sizes, const char *entry) {
    Shape shape = {.text = ""};
    if (!sizes) return (Shape){.text = "none"};
    EACH(size, sizes) {
        if (shape.rank == COUNT(shape.sizes) || as_real(size) < 0 || as_real(size) >= (double)SIZE_MAX)
            fail("launch", "cannot launch %s with a size that is negative, too large or in a fourth dimension", entry);
        shape.text = format("%s%s%s", shape.text, shape.rank ? ", " : "", size->text.data);
        shape.is_empty |= !(shape.sizes[shape.rank++] = as_size(size));
    }
    shape.text = format("[%s]", shape.text);
    return shape;
}

static Argument argument_from(const Json *fields) {
    const Json *buffer = optional(fields, "buffer"), *image = optional(fields, "image");
    const Json *local = optional(fields, "local");
    if (buffer) return (Argument){sizeof(Handle), &find_buffer(buffer)->view};
    if (local) return (Argument){MOST(as_size(local), 1), NULL};
    if (optional(fields, "pointers")) fail("launch", "an OpenCL kernel takes no pointer inside a struct");
    if (image) {
        Handle *handle = scratch(1, sizeof *handle);
        *handle =
            image_over(find_buffer(image), as_string(member(fields, "scalar")), as_unsigned(member(fields, "lanes")));
        return (Argument){sizeof *handle, handle};
    }
    Bytes value = as_hex(member(fields, "value"));
    return (Argument){value.size, value.data};
}

static Argument *arguments_for(const Kernel *kernel, const Json *given) {
    if (given->count != kernel->arguments)
        fail("launch", "%s takes %u arguments, not %zu", kernel->name, kernel->arguments, given->count);
    Argument *arguments = scratch(given->count, sizeof *arguments), *next = arguments;
    uint64_t local = kernel->local_bytes, most = device_number(DEVICE_LOCAL_MEMORY);
    EACH(fields, given) {
        *next = argument_from(fields);
        if (!next->value) local += LEAST(next->size, UINT32_MAX);
        next++;
    }
    // Some drivers abort instead of refusing.
    if (local > most)
        fail("launch", "%s needs %" PRIu64 " bytes of local memory, of %" PRIu64, kernel->name, local, most);
    return arguments;
}

static _Noreturn void refuse(const Call *call, const char *why) {
    fail("launch", "cannot launch %s with global %s, local %s: %s", call->kernel->name, call->grid.text,
         call->block.text, why);
}

static Call call_from(const Json *launch) {
    const char *entry = as_string(member(launch, "entry"));
    Call call = {.kernel = find_kernel(as_string(member(launch, "key")), entry)};
    call.grid = shape_of(member(launch, "grid"), entry);
    call.block = shape_of(optional(launch, "block"), entry);
    call.offset = shape_of(optional(launch, "offset"), entry);
    if (!call.grid.rank || call.block.is_empty) refuse(&call, "a size is missing");
    if (optional(launch, "block") && call.block.rank != call.grid.rank) refuse(&call, "their dimensions differ");
    call.arguments = arguments_for(call.kernel, as_array(member(launch, "arguments")));
    return call;
}

static void release_event(void *event) { cl.ReleaseEvent(event); }

static Handle enqueue(const Call *call) {
    Status status = 0;
    Handle kernel = call->kernel->handle, event = NULL;
    for (uint32_t i = 0; !status && i < call->kernel->arguments; i++)
        status = cl.SetKernelArg(kernel, i, call->arguments[i].size, call->arguments[i].value);
    const size_t *offset = call->offset.rank ? call->offset.sizes : NULL;
    const size_t *block = call->block.rank ? call->block.sizes : NULL;
    if (!status)
        status = cl.EnqueueNDRangeKernel(device.queue, kernel, call->grid.rank, offset, call->grid.sizes, block, 0,
                                         NULL, &event);
    if (status) {
        check(cl.Finish(device.queue));
        check_memory(status);
        refuse(call, status_name(status));
    }
    defer(release_event, event);
    return event;
}

static uint64_t nanoseconds(Handle event, uint32_t moment) {
    uint64_t time = 0;
    check(cl.GetEventProfilingInfo(event, moment, sizeof time, &time, NULL));
    return time;
}

// From the first launch's start to the last one's end. All is looked up first, to keep the gaps between them short.
double run_plan(const Json *plan, const Json *options) {
    Call *calls = scratch(as_array(plan)->count, sizeof *calls);
    Handle *events = scratch(plan->count, sizeof *events);
    size_t count = 0;
    EACH(launch, plan) {
        calls[count] = call_from(launch);
        count += !calls[count].grid.is_empty;
    }
    EACH(pair, member(options, "restore")) copy_buffer(pair);
    if (as_bool(member(options, "flush"))) flush_caches();
    if (!count) return 0;
    for (size_t i = 0; i < count; i++) events[i] = enqueue(&calls[i]);
    check(cl.Finish(device.queue));
    check(cl.WaitForEvents(count, events));  // the only sign of a launch that the GPU's watchdog has ended
    uint64_t start = nanoseconds(events[0], PROFILING_START), end = nanoseconds(events[count - 1], PROFILING_END);
    if (end < start || !end) fail("device", "the driver's timers do not work, so nothing can be timed");
    return (end - start) * 1e-9;
}

static size_t ballast_size(void) {
    uint64_t cache = device_number(DEVICE_CACHE_SIZE);
    // A GPU's driver does not report the cache that the whole chip shares.
    uint64_t size = device.is_cpu ? MOST(LEAST(2 * cache, 64 * MIB), 4 * MIB * device_number(DEVICE_COMPUTE_UNITS))
                                  : MOST(3 * cache, 32 * MIB);
    return MOST(LEAST(size, device_number(DEVICE_GLOBAL_MEMORY) / 16) / MIB, 1) * MIB;
}

// Evicts by reading, as lines left dirty would be written back on the kernel's time. It also wakes an idle GPU.
void flush_caches(void) {
    static const char source[] =
        "__kernel void sweep(__global uint4 *data) {\n"
        "    size_t i = 4 * get_global_id(0);\n"
        "    uint4 sum = data[i] + data[i + 1] + data[i + 2] + data[i + 3];\n"
        "    if (sum.x + sum.y == 1 && sum.z + sum.w == 1) data[i] = sum;\n"  // so that the reads are not dropped
        "}\n";
    static Handle kernel;
    static Buffer ballast;
    if (!kernel) kernel = own_kernel(source, "sweep");
    if (!ballast.whole) {
        ballast = new_buffer(ballast_size(), 0);
        fill_buffer(&ballast, &(Recipe){.format = INTEGER, .width = 8, .step = 1});
    }
    size_t threads = ballast.size / 64;
    check(cl.SetKernelArg(kernel, 0, sizeof ballast.view, &ballast.view));
    check(cl.EnqueueNDRangeKernel(device.queue, kernel, 1, NULL, &threads, NULL, 0, NULL, NULL));
    check(cl.Finish(device.queue));
}
