// A model-written OpenCL program that checks its own results. It declares what it calls, so it needs no SDK, and
// with -DLOADER="path" it opens the library itself.
#include <dlfcn.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *H;
#define CALLS(X) \
    X(int, clGetPlatformIDs, uint32_t, H *, uint32_t *) \
    X(int, clGetDeviceIDs, H, uint64_t, uint32_t, H *, H) \
    X(H, clCreateContext, H, uint32_t, H *, H, H, H) \
    X(H, clCreateCommandQueue, H, H, uint64_t, H) \
    X(H, clCreateProgramWithSource, H, uint32_t, const char **, H, H) \
    X(int, clBuildProgram, H, uint32_t, H, const char *, H, H) \
    X(H, clCreateKernel, H, const char *, H) \
    X(H, clCreateBuffer, H, uint64_t, size_t, void *, H) \
    X(H, clCreateSubBuffer, H, uint64_t, uint32_t, const void *, H) \
    X(int, clSetKernelArg, H, uint32_t, size_t, const void *) \
    X(int, clEnqueueNDRangeKernel, H, H, uint32_t, const size_t *, const size_t *, const size_t *, uint32_t, H *, H *) \
    X(int, clEnqueueReadBuffer, H, H, uint32_t, size_t, size_t, void *, uint32_t, H *, H *)
#ifdef LOADER
#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
#define FIND(result, name, ...) *(H *)&name = dlsym(dlopen(LOADER, RTLD_NOW), #name);
#else
#define DECLARE(result, name, ...) result name(__VA_ARGS__);
#define FIND(...)
#endif
CALLS(DECLARE)

enum { ROWS = 1000, PADDED = 1024, COPY = 1 << 5, NO_HOST_ACCESS = 1 << 9, CPU = 1 << 1, REGION = 0x1220 };
#define SET(kernel, at, value) clSetKernelArg(kernel, at, sizeof(value), &(value))

int main(int count, char **words) {
    CALLS(FIND)
    H platforms[8], device = NULL, done = NULL;
    uint32_t found = 0;
    clGetPlatformIDs(8, platforms, &found);
    while (found && !device) clGetDeviceIDs(platforms[--found], CPU, 1, &device, NULL);
    H context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
    H queue = clCreateCommandQueue(context, device, 0, NULL), other = clCreateCommandQueue(context, device, 0, NULL);
    static char text[1 << 16];
    const char *source = text;
    if (!fread(text, 1, sizeof text - 1, fopen("sparse.cl", "r"))) return 2;
    H program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 0, NULL, "-D GAIN=2.0f -cl-mad-enable", NULL, NULL)) return 2;

    static int starts[ROWS + 1], columns[8 * ROWS];
    static float weights[8 * ROWS], both[2 * PADDED], wanted[ROWS];
    int rows = ROWS, entries = 0;
    for (int row = 0; row < ROWS; row++) both[row] = row % 13;
    for (int row = 0; row < ROWS; starts[++row] = entries) {
        for (int at = 0; at < 1 + row % 7; at++, entries++) {
            columns[entries] = (row * 31 + at * 17) % ROWS, weights[entries] = at + 1;
            wanted[row] += 2 * weights[entries] * both[columns[entries]];
        }
    }
    H pool = clCreateBuffer(context, COPY, sizeof both, both, NULL), sums = clCreateBuffer(context, 0, 16 * 4, NULL, NULL);
    size_t front[] = {0, 4 * PADDED}, back[] = {4 * PADDED, 4 * PADDED}, threads = PADDED, group = 64;
    H x = clCreateSubBuffer(pool, 0, REGION, front, NULL), y = clCreateSubBuffer(pool, 0, REGION, back, NULL);
    H given[] = {clCreateBuffer(context, COPY | NO_HOST_ACCESS, sizeof starts, starts, NULL),
                 clCreateBuffer(context, COPY, 4 * entries, columns, NULL),
                 clCreateBuffer(context, COPY, 4 * entries, weights, NULL), x, y};

    H multiply = clCreateKernel(program, "multiply", NULL), blend = clCreateKernel(program, "blend", NULL);
    for (int at = 0; at < 5; at++) SET(multiply, at, given[at]);
    SET(multiply, 5, rows);
    for (int step = 0; step < 300; step++) clEnqueueNDRangeKernel(queue, multiply, 1, NULL, &threads, &group, 0, NULL, &done);
    float kept = 0.0f;
    SET(blend, 0, y), SET(blend, 1, y), SET(blend, 2, kept), SET(blend, 3, rows);
    clEnqueueNDRangeKernel(other, blend, 1, NULL, &threads, NULL, 1, &done, NULL);
    H group_sums = clCreateKernel(program, "group_sums", NULL);
    SET(group_sums, 0, x), SET(group_sums, 1, sums), clSetKernelArg(group_sums, 2, 4 * group, NULL);
    clEnqueueNDRangeKernel(other, group_sums, 1, NULL, &threads, &group, 0, NULL, NULL);
    clEnqueueReadBuffer(other, y, 1, 0, sizeof wanted, both, 0, NULL, NULL);

    printf("%s\n", memcmp(both, wanted, sizeof wanted) ? "wrong" : "right");
    fflush(stdout);
    if (count > 1 && !strcmp(words[1], "die")) raise(SIGKILL);
    if (count > 1 && !strcmp(words[1], "wait")) pause();
    return count > 1 ? atoi(words[1]) : 0;
}
