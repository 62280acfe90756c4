// Runs the model on tensors in files: DIRECTORY/NAME.bin holds the elements of model.h's NAME, and nothing else.
// Usage: model DIRECTORY [STAGE]
#define _POSIX_C_SOURCE 200809L
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "model.h"

static const char *directory;

static void fail(const char *what, const char *why)
{
    fprintf(stderr, "model: %s: %s\n", what, why);
    exit(1);
}

// All ones are a NaN, so an element that is read before it is written shows in the result.
static void *fresh(size_t bytes)
{
    void *data = aligned_alloc(64, bytes / 64 * 64 + 64);
    if (!data) fail("a tensor", "there is not enough memory");
    return memset(data, 0xff, bytes);
}

static FILE *opened(const char *name, const char *mode)
{
    char path[4096];
    if (snprintf(path, sizeof path, "%s/%s", directory, name) >= (int)sizeof path) fail(directory, "it is too long");
    FILE *file = fopen(path, mode);
    if (!file) fail(path, strerror(errno));
    return file;
}

static void *load(const char *name, size_t bytes)
{
    FILE *file = opened(name, "rb");
    void *data = fresh(bytes);
    if (fread(data, 1, bytes, file) != bytes || fgetc(file) != EOF) fail(name, "its size is not that in model.h");
    fclose(file);
    return data;
}

static void save(const char *name, const void *data, size_t bytes)
{
    FILE *file = opened(name, "wb");
    if (fwrite(data, 1, bytes, file) != bytes || fclose(file)) fail(name, strerror(errno));
}

static void timed(const char *name, void stage(const struct model_tensors *, void *), const struct model_tensors *t)
{
    void *arena = fresh(MODEL_ARENA_BYTES);
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    stage(t, arena);
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%s: %.3f ms\n", name, (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) * 1e-6);
    free(arena);
}

// STAGES
