// What the OpenCL and CUDA recorders share. They run inside the user's program, so on any trouble they record less
// and let the program go on.
#pragma once
#define _GNU_SOURCE
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))

enum { MAX_ARGUMENTS = 256, MAX_VARIABLES = 64, MAX_SHAPES = 1 << 16, MAX_SAMPLES = 5 };

// The name of a file in the spool, which follows from its contents. Empty if there is none.
typedef struct { char text[56]; } Blob;

typedef enum { UNKNOWN, VALUE, LOCAL, BUFFER } Kind;

typedef struct {
    Kind kind;
    size_t size;            // of a value or local memory; for a buffer, from where it points to the allocation's end
    const void *value;      // the bytes that were passed; of a buffer, its handle or address
    uintptr_t allocation;   // equal for buffers that lie in one allocation
    size_t offset;
    int holder, place;      // for a pointer inside a struct: one more than the struct's number, and the byte of it
} Argument;

// One of CUDA's __constant__ or __device__ variables.
typedef struct { const char *name; Argument where; } Variable;

typedef struct {
    const char *api, *name;
    Blob source, options, folder, device;
    unsigned rank;
    size_t size[3];   // in threads
    size_t block[3];  // zeros if the driver chooses
    size_t offset[3];
    size_t shared;
    int count;        // of arguments, then of pointers inside them; -1 if they could not be seen
    const Argument *arguments;
    // Copies the front of a buffer as the launch will find it. NULL if the program cannot be made to wait now.
    bool (*read)(const Argument *, void *into, size_t bytes, void *context);
    int (*list_variables)(Variable *, void *context);  // gives their number; NULL if the language has none
    void *context;
} Launch;

// Stands for a launch until its time is known. Zero is a launch that was not recorded.
typedef uint32_t Ticket;

// One for each shape, in a mapped file, so that a crash loses nothing.
typedef struct { uint64_t launches, timed, nanoseconds, samples[MAX_SAMPLES]; } Tally;

Ticket record_launch(const Launch *);  // before it is enqueued
void record_started(Ticket);
void record_time(Ticket, uint64_t nanoseconds);
bool is_sample(Ticket);  // its buffers were copied
// For a launch that was seen only once it had run, as those of a CUDA graph are.
Ticket record_replay(const Launch *);

bool spool_is_open(void);
uint64_t spool_cap(void);
uint64_t spool_used(void);
Tally *spool_tally(unsigned shape);
void spool_line(const char *text, size_t length);
void spool_problem(const char *format, ...) __attribute__((format(printf, 1, 2)));
Blob spool_bytes(const void *, size_t);
Blob spool_text(const char *);
uint64_t hash_bytes(uint64_t seed, const void *, size_t);

// A map from numbers to pointers. It does not lock.
void *table_get(void **table, uint64_t key);
void *table_put(void **table, uint64_t key, void *value);  // gives what it replaced; NULL removes
