// A model-written stand-in for a phone's OpenCL library: a made-up Adreno whose few kernels are known by name.
// With -DPIXEL it exports only the two functions that a Pixel's does.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define QUERY uint32_t what, size_t room, void *value, size_t *size
#define EVENTS uint32_t waits, const void *list, void **event
#define TEXT(text) answer(text, sizeof text, room, value, size)
#define NUMBER(type, number) answer(&(type){number}, sizeof(type), room, value, size)

typedef struct { char *data; size_t size; int is_view; } Memory;
typedef struct { char name[16]; Memory *memory; } Kernel;

static int thing, has_faulted;

// As a library that was built with -ffast-math does, it turns denormals off for whoever loads it.
__attribute__((constructor)) static void loaded(void) {
    puts("a driver's chatter");
    fflush(stdout);
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(1UL << 24));
#elif defined __x86_64__
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#endif
}

static int answer(const void *from, size_t length, size_t room, void *value, size_t *size) {
    if (value && room < length) return -30;
    if (value) memcpy(value, from, length);
    if (size) *size = length;
    return 0;
}

static void *made(void *what, int *status) {
    *status = what ? 0 : -30;
    return what;
}

static void *copied(const void *from, size_t size) { return memcpy(calloc(size + 1, 1), from, size); }

static int one_thing(void **things, uint32_t *count) {
    if (things) *things = &thing;
    if (count) *count = 1;
    return 0;
}

int clGetPlatformIDs(uint32_t room, void **all, uint32_t *count) { return one_thing(all, count); }
int clGetDeviceIDs(void *p, uint64_t type, uint32_t room, void **all, uint32_t *count) { return one_thing(all, count); }
int clGetPlatformInfo(void *platform, QUERY) { return TEXT("OpenCL 2.0  QUALCOMM build: made up "); }

int clGetDeviceInfo(void *device, QUERY) {
    switch (what) {
    case 0x1000: return NUMBER(uint64_t, 4);
    case 0x1002: return NUMBER(uint32_t, 3);
    case 0x1004: return NUMBER(size_t, 1024);
    case 0x1010: return NUMBER(uint64_t, 8 << 20);
    case 0x1016: case 0x1027: case 0x1028: return NUMBER(uint32_t, 1);
    case 0x1019: return NUMBER(uint32_t, 1024);
    case 0x101F: return NUMBER(uint64_t, 32 << 20);
    case 0x1023: return NUMBER(uint64_t, 32768);
    case 0x102B: return TEXT("QUALCOMM Adreno(TM)");
    case 0x102C: return TEXT("QUALCOMM");
    case 0x102D: return TEXT("Compiler E031");
    case 0x102F: return TEXT("OpenCL 2.0 Adreno(TM) 650");
    case 0x1030: return TEXT("cl_khr_fp16  cl_khr_subgroups cl_qcom_reqd_sub_group_size ");
    case 0x103D: return TEXT("OpenCL C 2.0 Adreno(TM) 650");
    case 0x1040: return NUMBER(size_t, 1 << 27);
    }
    return -30;
}

void *clCreateContext(void *with, uint32_t n, void *devices, void *f, void *data, int *status) {
    return made(&thing, status);
}
void *clCreateCommandQueue(void *context, void *device, uint64_t with, int *status) { return made(&thing, status); }

void *clCreateBuffer(void *context, uint64_t flags, size_t size, void *host, int *status) {
    return made(copied(&(Memory){calloc(size, 1), size, 0}, sizeof(Memory)), status);
}

void *clCreateSubBuffer(Memory *whole, uint64_t flags, uint32_t type, const size_t *region, int *status) {
    if (region[0] % 128 || region[0] + region[1] > whole->size) abort();
    return made(copied(&(Memory){whole->data + region[0], region[1], 1}, sizeof(Memory)), status);
}

void *clCreateImage(void *context, uint64_t flags, void *layout, void *shape, void *host, int *status) {
    return made(copied(&(Memory){NULL, 0, 1}, sizeof(Memory)), status);
}

int clReleaseMemObject(Memory *memory) {
    if (!memory->is_view) free(memory->data);
    free(memory);
    return 0;
}

int clEnqueueReadBuffer(void *queue, Memory *m, uint32_t blocks, size_t at, size_t size, void *into, EVENTS) {
    return !memcpy(into, m->data + at, size);
}

int clEnqueueWriteBuffer(void *queue, Memory *m, uint32_t blocks, size_t at, size_t size, const void *from, EVENTS) {
    return !memcpy(m->data + at, from, size);
}

int clEnqueueCopyBuffer(void *queue, Memory *source, Memory *target, size_t from, size_t to, size_t size, EVENTS) {
    return !memcpy(target->data + to, source->data + from, size);
}

void *clCreateProgramWithSource(void *context, uint32_t n, const char **texts, const size_t *sizes, int *status) {
    return made(copied(*texts, *sizes), status);
}

// It gives out binaries, and takes none back.
void *clCreateProgramWithBinary(void *c, uint32_t n, void *d, void *sizes, void *binaries, int *each, int *status) {
    return made(NULL, status);
}

int clGetProgramInfo(char *program, QUERY) {
    return what == 0x1165 ? NUMBER(size_t, 4) : !memcpy(*(char **)value, "\r\n\0\4", 4);
}
int clBuildProgram(char *program, uint32_t n, void *d, char *flags, void *f, void *data) {
    return strstr(program, "#error") ? -11 : 0;
}
int clReleaseProgram(char *program) { return free(program), 0; }

// The log is the source, so a test can see what arrived, and then bytes that are no UTF-8.
int clGetProgramBuildInfo(char *program, void *device, QUERY) {
    *(size ? size : &room) = snprintf(value, room, "BC-src-code:1:2: error: %s\n\xff\xed\xa0\x80\xe2\x82", program) + 1;
    return 0;
}

void *clCreateKernel(char *program, const char *name, int *status) {
    if (strlen(name) > 15 || !strstr(program, name)) return made(NULL, status);
    return made(strcpy(calloc(1, sizeof(Kernel)), name), status);
}

int clReleaseKernel(Kernel *kernel) { return free(kernel), 0; }
int clGetKernelInfo(Kernel *kernel, QUERY) { return NUMBER(uint32_t, 1); }
int clGetKernelWorkGroupInfo(Kernel *kernel, void *device, QUERY) { return NUMBER(uint64_t, what == 0x11B0 ? 512 : 0); }

int clSetKernelArg(Kernel *kernel, uint32_t index, size_t size, Memory *const *value) {
    if (!value || size != sizeof *value) return -51;
    kernel->memory = *value;
    return 0;
}

int clEnqueueNDRangeKernel(void *queue, Kernel *k, uint32_t rank, void *offset, size_t *size, size_t *block, EVENTS) {
    if (block && *block > 512) return -54;
    for (size_t i = 0; !strcmp(k->name, "add_one") && i < *size; i++) k->memory->data[i]++;
    while (!strcmp(k->name, "spin")) pause();
    if (!strcmp(k->name, "crash")) abort();
    if (!strcmp(k->name, "quit")) exit(1);
    has_faulted = !strcmp(k->name, "fault");
    return one_thing(event, NULL);
}

int clFinish(void *queue) { return 0; }
int clWaitForEvents(uint32_t count, void *events) { return has_faulted ? -14 : 0; }
int clReleaseEvent(void *event) { return 0; }
int clGetEventProfilingInfo(void *event, QUERY) { return NUMBER(uint64_t, what == 0x1282 ? 1000 : 251000); }

#ifdef PIXEL
static int is_enabled;
EXPORT void enableOpenCL(void) { is_enabled = 1; }

EXPORT void *loadOpenCLPointer(const char *name) {
#define OFFER(function) if (is_enabled && !strcmp(name, "cl" #function)) return cl##function;
    OFFER(GetPlatformIDs) OFFER(GetDeviceIDs) OFFER(GetPlatformInfo) OFFER(GetDeviceInfo) OFFER(CreateContext)
    OFFER(CreateCommandQueue) OFFER(CreateBuffer) OFFER(CreateSubBuffer) OFFER(CreateImage) OFFER(ReleaseMemObject)
    OFFER(EnqueueReadBuffer) OFFER(EnqueueWriteBuffer) OFFER(EnqueueCopyBuffer) OFFER(CreateProgramWithSource)
    OFFER(CreateProgramWithBinary) OFFER(GetProgramInfo) OFFER(BuildProgram) OFFER(ReleaseProgram)
    OFFER(GetProgramBuildInfo) OFFER(CreateKernel) OFFER(ReleaseKernel) OFFER(GetKernelInfo) OFFER(SetKernelArg)
    OFFER(GetKernelWorkGroupInfo) OFFER(EnqueueNDRangeKernel) OFFER(Finish) OFFER(WaitForEvents) OFFER(ReleaseEvent)
    OFFER(GetEventProfilingInfo)
    return NULL;
}
#endif
