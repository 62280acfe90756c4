// Builds programs, and keeps the kernels of those that are loaded.
#include "opencl.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_LOG = 100000 };

typedef struct Program {
    char *key;
    Kernel *kernels;
    size_t count;
    struct Program *next;
} Program;

static Program *loaded;

static char *copy_of(const char *text) { return strcpy(lasting(strlen(text) + 1, 1), text); }
static void release_program(void *program) { cl.ReleaseProgram(program); }

static void release_kernels(void *owner) {
    Program *program = owner;
    for (size_t i = 0; i < program->count; i++) {
        cl.ReleaseKernel(program->kernels[i].handle);
        free(program->kernels[i].name);
    }
    free(program->kernels);
}

static const char *options_of(const Json *source) {
    const char *options = "";
    EACH(flag, member(source, "flags"))
        if (strncmp(as_string(flag), "-I", 2)) options = format("%s%s ", options, as_string(flag));
    const Json *headers = as_array(member(source, "headers"));
    return headers->count ? format("%s-I %s", options, write_headers(headers)) : options;
}

// The client takes the first error from the log, and has the message for when there is none.
static _Noreturn void refuse(Handle program, Status status) {
    size_t size = 0;
    if (cl.GetProgramBuildInfo(program, device.handle, PROGRAM_BUILD_LOG, 0, NULL, &size)) size = 0;
    char *log = scratch(size + 1, 1);
    if (size) cl.GetProgramBuildInfo(program, device.handle, PROGRAM_BUILD_LOG, size, log, NULL);
    log[LEAST(size, MAX_LOG)] = 0;
    failure.log = log;
    fail("build", "the build failed (%s)", status_name(status));
}

// The program lasts as long as the request, and after that as long as its kernels.
static Handle build(Bytes text, Bytes binary, const char *options) {
    Status status;
    Handle program = binary.size
        ? cl.CreateProgramWithBinary(device.context, 1, &device.handle, &binary.size, &binary.data, NULL, &status)
        : cl.CreateProgramWithSource(device.context, 1, &text.data, &text.size, &status);
    if (!status) {
        defer(release_program, program);
        status = cl.BuildProgram(program, 1, &device.handle, options, NULL, NULL);
    }
    if (status && binary.size) return build(text, (Bytes){0}, options);  // a driver may not take back its own binary
    check_memory(status);
    if (status && !program) fail("build", "the driver refuses the source (%s)", status_name(status));
    if (status) refuse(program, status);
    return program;
}

static Handle create_kernel(Handle program, const char *entry) {
    Status status;
    Handle kernel = cl.CreateKernel(program, entry, &status);
    check_memory(status);
    if (status) fail("build", "there is no kernel named %s", entry);
    return kernel;
}

static uint64_t kernel_number(const Kernel *kernel, uint32_t what, size_t size) {
    uint64_t number = 0;
    cl.GetKernelWorkGroupInfo(kernel->handle, device.handle, what, size, &number, NULL);
    return number;
}

// Makes the entries' kernels, which last as long as the request, and puts their reports in the reply.
static Program *report_on(Handle built, const Json *source) {
    const Json *entries = as_array(member(source, "entries"));
    Program *program = scratch(1, sizeof *program);
    program->kernels = lasting(entries->count, sizeof(Kernel));
    defer(release_kernels, program);
    put_open("reports", '{');
    EACH(entry, entries) {
        Kernel kernel = {.handle = create_kernel(built, as_string(entry))};
        kernel.name = copy_of(as_string(entry));
        kernel.local_bytes = kernel_number(&kernel, KERNEL_LOCAL_MEMORY, sizeof(uint64_t));
        cl.GetKernelInfo(kernel.handle, KERNEL_NUM_ARGS, sizeof kernel.arguments, &kernel.arguments, NULL);
        program->kernels[program->count++] = kernel;
        put_open(kernel.name, '{');
        put_unsigned("local_bytes", kernel.local_bytes);
        if (!device.is_cpu)
            put_unsigned("private_bytes", kernel_number(&kernel, KERNEL_PRIVATE_MEMORY, sizeof(uint64_t)));
        put_unsigned("max_block", kernel_number(&kernel, KERNEL_MAX_GROUP, sizeof(size_t)));
        put_close('}');
    }
    put_close('}');
    return program;
}

// If the driver gives no binary, workers compile the source as they load it.
void compile_program(const Json *source) {
    Handle built = build(as_bytes(member(source, "text")), (Bytes){0}, options_of(source));
    report_on(built, source);
    put_open("symbols", '{');
    put_close('}');
    size_t size = 0;
    if (cl.GetProgramInfo(built, PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) || size > MAX_PAYLOAD) return;
    char *binary = scratch(size, 1);
    if (!cl.GetProgramInfo(built, PROGRAM_BINARIES, sizeof binary, &binary, NULL)) put_payload((Bytes){binary, size});
}

void load_program(const char *key, const Json *source, Bytes binary) {
    Program *made = report_on(build(as_bytes(member(source, "text")), binary, options_of(source)), source);
    unload_program(key);
    Program *kept = lasting(1, sizeof *kept);
    *kept = (Program){copy_of(key), made->kernels, made->count, loaded};
    *made = (Program){0};
    loaded = kept;
}

static Program **place_of(const char *key) {
    Program **place = &loaded;
    while (*place && strcmp((*place)->key, key)) place = &(*place)->next;
    return place;
}

void unload_program(const char *key) {
    Program **place = place_of(key), *program = *place;
    if (!program) return;
    *place = program->next;
    release_kernels(program);
    free(program->key);
    free(program);
}

const Kernel *find_kernel(const char *key, const char *entry) {
    const Program *program = *place_of(key);
    for (size_t i = 0; program && i < program->count; i++)
        if (!strcmp(program->kernels[i].name, entry)) return &program->kernels[i];
    fail("launch", "%s is not among the program's entries", entry);
}

Handle own_kernel(const char *text, const char *entry) {
    return create_kernel(build((Bytes){text, strlen(text)}, (Bytes){0}, ""), entry);
}
