// Merges launches into shapes, and decides which of them to copy the buffers of.
#include "recorder.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXACT_SHAPES = 8,   // of one kernel; later ones merge if their thread counts are within a power of two
    FIRST_SHAPES = 4,   // of one kernel are always copied; later ones if there is room, if they are larger, or when they recur
    SIGHTINGS = 16,     // launches of one shape whose scalars are logged
    SPOOL_CAPS = 4,     // the spool may pass the cap, since only the end shows which kernels matter
    VARIABLE_BYTES = 1 << 20,
};

typedef struct {
    unsigned shapes;
    double most_threads;  // of the launches that were copied
} Kernel;

typedef struct {
    unsigned number, sightings, samples;
    uint64_t launches, next_sample, last_seen;
    bool has_contents;
} Shape;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *kernels, *shapes, *by_geometry;
static unsigned shape_count;

#define MIX(hash, thing) ((hash) = hash_bytes(hash, &(thing), sizeof(thing)))

static uint64_t mix_text(uint64_t hash, const char *text) { return hash_bytes(hash, text, strlen(text)); }

static double threads_of(const Launch *launch) {
    double threads = 1;
    for (unsigned dim = 0; dim < launch->rank; dim++) threads *= launch->size[dim];
    return threads;
}

// The first argument in the same allocation, or with `exactly` at the same address.
static int first_alike(const Launch *launch, int index, bool exactly) {
    const Argument *own = &launch->arguments[index];
    for (int at = 0; at < index; at++) {
        const Argument *other = &launch->arguments[at];
        if (other->kind == BUFFER && other->allocation == own->allocation && (!exactly || other->offset == own->offset))
            return at;
    }
    return index;
}

static uint64_t kernel_key(const Launch *launch) {
    return mix_text(mix_text(mix_text(0, launch->name), launch->source.text), launch->options.text);
}

static uint64_t geometry_key(const Launch *launch) {
    uint64_t hash = kernel_key(launch);
    MIX(hash, launch->size);
    return MIX(hash, launch->block);
}

// Launches that differ in what a variant may assume never merge: in sharing a buffer, or in having an offset.
static uint64_t shape_key(const Launch *launch, bool exact) {
    uint64_t hash = exact ? geometry_key(launch) : kernel_key(launch);
    int traits[] = {launch->count, launch->offset[0] || launch->offset[1] || launch->offset[2], 0};
    for (double threads = threads_of(launch); threads >= 2; threads /= 2) traits[2]++;
    MIX(hash, traits);
    for (int at = 0; at < launch->count; at++) {
        const Argument *each = &launch->arguments[at];
        size_t facts[] = {each->kind, each->kind == BUFFER ? first_alike(launch, at, true) : 0, exact * (each->offset + each->size)};
        MIX(hash, facts);
    }
    return hash;
}

static uint64_t launch_key(const Launch *launch) {
    uint64_t hash = geometry_key(launch);
    for (int at = 0; at < launch->count; at++) {
        const Argument *each = &launch->arguments[at];
        hash = each->kind == VALUE ? hash_bytes(hash, each->value, each->size) : hash_bytes(hash, &each->offset, sizeof each->offset);
    }
    return hash;
}

static void print_sizes(FILE *out, const char *name, const size_t *sizes, unsigned rank) {
    fprintf(out, ",\"%s\":[", name);
    for (unsigned dim = 0; dim < rank; dim++) fprintf(out, "%s%zu", dim ? "," : "", sizes[dim]);
    fputc(']', out);
}

static void print_argument(FILE *out, const Launch *launch, int at, const Blob *contents) {
    const Argument *each = &launch->arguments[at];
    static const char *const kinds[] = {"unknown", "value", "local", "buffer"};
    fprintf(out, "%s{\"kind\":\"%s\",\"size\":%zu", at ? "," : "", kinds[each->kind], each->size);
    if (each->kind == VALUE) {
        fputs(",\"value\":\"", out);
        for (size_t byte = 0; byte < each->size; byte++) fprintf(out, "%02x", ((const unsigned char *)each->value)[byte]);
        fputc('"', out);
    }
    if (each->kind == BUFFER) fprintf(out, ",\"allocation\":%d,\"offset\":%zu", first_alike(launch, at, false), each->offset);
    if (each->holder) fprintf(out, ",\"inside\":[%d,%d]", each->holder - 1, each->place);
    if (contents[at].text[0]) fprintf(out, ",\"contents\":\"%s\"", contents[at].text);
    fputc('}', out);
}

static void print_name(FILE *out, const char *name) {
    fputs("\"name\":\"", out);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        fprintf(out, *at < ' ' || *at == '"' || *at == '\\' ? "\\u%04x" : "%c", *at);
    fputc('"', out);
}

// Empty if it cannot be read.
static Blob copy_of(const Launch *launch, const Argument *buffer, size_t bytes) {
    void *copy = malloc(bytes);
    Blob blob = copy && launch->read(buffer, copy, bytes, launch->context) ? spool_bytes(copy, bytes) : (Blob){0};
    free(copy);
    return blob;
}

static void print_variables(FILE *out, const Launch *launch) {
    Variable all[MAX_VARIABLES];
    fputs(",\"variables\":[", out);
    for (int at = 0, count = launch->list_variables(all, launch->context); at < count; at++) {
        size_t size = all[at].where.size;
        Blob contents = size <= VARIABLE_BYTES ? copy_of(launch, &all[at].where, size) : (Blob){0};
        fputs(at ? ",{" : "{", out);
        print_name(out, all[at].name);
        fprintf(out, contents.text[0] ? ",\"size\":%zu,\"contents\":\"%s\"}" : ",\"size\":%zu}", size, contents.text);
    }
    fputc(']', out);
}

static void print_kernel(FILE *out, const Launch *launch) {
    fprintf(out, ",\"api\":\"%s\",", launch->api);
    print_name(out, launch->name);
    fprintf(out, ",\"source\":\"%s\",\"options\":\"%s\",\"folder\":\"%s\",\"device\":\"%s\"", launch->source.text,
            launch->options.text, launch->folder.text, launch->device.text);
}

static void log_launch(const Launch *launch, unsigned shape, int sample, const Blob *contents) {
    char *text;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out) return;
    fprintf(out, "{\"shape\":%u,\"sample\":%d,\"shared\":%zu", shape, sample, launch->shared);
    print_kernel(out, launch);
    print_sizes(out, "size", launch->size, launch->rank);
    print_sizes(out, "offset", launch->offset, launch->rank);
    if (launch->block[0]) print_sizes(out, "block", launch->block, launch->rank);
    if (launch->count >= 0) {
        fputs(",\"arguments\":[", out);
        for (int at = 0; at < launch->count; at++) print_argument(out, launch, at, contents);
        fputc(']', out);
        if (sample >= 0 && launch->list_variables && spool_cap()) print_variables(out, launch);
    }
    fputs("}\n", out);
    if (!fclose(out)) spool_line(text, length);
    free(text);
}

// Whether it is a part of a larger allocation, so that the kernel may well use only its front.
static bool is_carved(const Launch *launch, int index) {
    const Argument *own = &launch->arguments[index];
    for (int at = 0; at < launch->count; at++) {
        const Argument *other = &launch->arguments[at];
        if (other->kind == BUFFER && other->allocation == own->allocation && other->offset) return true;
    }
    return false;
}

// Smallest first, which favours indices over the values that they select. Carved buffers share what is left.
static void copy_buffers(const Launch *launch, Blob *contents) {
    uint64_t cap = spool_cap(), used = spool_used(), room = used < SPOOL_CAPS * cap ? SPOOL_CAPS * cap - used : 0;
    room = room < cap ? room : cap;
    const Argument *all = launch->arguments;
    int order[MAX_ARGUMENTS], count = 0;
    for (int at = 0; at < launch->count; at++) {
        if (all[at].kind != BUFFER || first_alike(launch, at, true) != at) continue;
        int place = count++;
        for (; place && all[order[place - 1]].size > all[at].size; place--) order[place] = order[place - 1];
        order[place] = at;
    }
    for (int turn = 0; turn < count; turn++) {
        int at = order[turn];
        size_t bytes = all[at].size, share = room / (count - turn) & ~(size_t)127;
        if (bytes > share && is_carved(launch, at)) bytes = share;
        if (bytes && bytes <= room) contents[at] = copy_of(launch, &all[at], bytes);
        if (contents[at].text[0]) room -= bytes;
    }
}

static Shape *shape_of(const Launch *launch, Kernel *kernel) {
    Shape *shape = table_get(&shapes, shape_key(launch, true));
    uint64_t key = shape_key(launch, kernel->shapes < EXACT_SHAPES);
    if (shape || (shape = table_get(&shapes, key))) return shape;
    if (shape_count == MAX_SHAPES) spool_problem("launches of shapes past the first %d were left out", shape_count++);
    if (shape_count >= MAX_SHAPES || !(shape = calloc(1, sizeof *shape))) return NULL;
    shape->number = shape_count++;
    kernel->shapes++;
    table_put(&shapes, key, shape);
    return shape;
}

// The first launch, then the 8th, the 64th and so on: the first of a search or a solver may do next to nothing.
static bool is_due(const Launch *launch, const Kernel *kernel, const Shape *shape) {
    if (!launch->read || shape->launches < shape->next_sample || shape->samples == MAX_SAMPLES) return false;
    if (shape->has_contents) return spool_used() < spool_cap();
    if (spool_used() < spool_cap() / 2) return true;
    return kernel->shapes <= FIRST_SHAPES || shape->launches >= 8 || threads_of(launch) >= 1.5 * kernel->most_threads;
}

static bool is_wanted(const Launch *launch) {
    const char *only = getenv("MODELBLASTER_SPOOL_KERNEL");
    return !only || strstr(launch->name, only);
}

// Gives the ticket, and says whether the launch is worth a line in the log.
static Ticket count(const Launch *launch, bool *is_news) {
    Kernel *kernel = table_get(&kernels, kernel_key(launch));
    if (!kernel && (kernel = calloc(1, sizeof *kernel))) table_put(&kernels, kernel_key(launch), kernel);
    Shape *shape = kernel ? shape_of(launch, kernel) : NULL;
    if (!shape) return 0;
    if (++shape->launches <= SIGHTINGS || !launch->read) table_put(&by_geometry, geometry_key(launch), shape);
    uint64_t seen = launch_key(launch);
    int sample = is_wanted(launch) && is_due(launch, kernel, shape) ? (int)shape->samples++ : -1;
    if (sample >= 0) {
        shape->has_contents = true;
        shape->next_sample = shape->launches * 8;
        if (threads_of(launch) > kernel->most_threads) kernel->most_threads = threads_of(launch);
    }
    *is_news = sample >= 0 || (seen != shape->last_seen && shape->sightings++ < SIGHTINGS);
    shape->last_seen = seen;
    return (shape->number + 1) * 8 + sample + 1;
}

// Copying waits for the device, which may be waiting for another thread's launch, so it is done without the lock.
Ticket record_launch(const Launch *launch) {
    if (!spool_is_open()) return 0;
    bool is_news = false;
    pthread_mutex_lock(&lock);
    Ticket ticket = count(launch, &is_news);
    pthread_mutex_unlock(&lock);
    Blob *contents = is_news ? calloc(MAX_ARGUMENTS, sizeof *contents) : NULL;
    if (contents && is_sample(ticket)) copy_buffers(launch, contents);
    if (contents) log_launch(launch, ticket / 8 - 1, (int)(ticket % 8) - 1, contents);
    free(contents);
    return ticket;
}

Ticket record_replay(const Launch *launch) {
    pthread_mutex_lock(&lock);
    Shape *shape = table_get(&by_geometry, geometry_key(launch));
    pthread_mutex_unlock(&lock);
    return shape ? (shape->number + 1) * 8 : record_launch(launch);
}

bool is_sample(Ticket ticket) { return ticket % 8; }

// These two take no lock: a driver's thread calls them while another waits for that driver.
void record_started(Ticket ticket) {
    Tally *tally = ticket ? spool_tally(ticket / 8 - 1) : NULL;
    if (tally) __atomic_add_fetch(&tally->launches, 1, __ATOMIC_RELAXED);
}

void record_time(Ticket ticket, uint64_t nanoseconds) {
    Tally *tally = ticket ? spool_tally(ticket / 8 - 1) : NULL;
    if (!tally) return;
    __atomic_add_fetch(&tally->nanoseconds, nanoseconds, __ATOMIC_RELAXED);
    __atomic_add_fetch(&tally->timed, 1, __ATOMIC_RELAXED);
    if (is_sample(ticket)) tally->samples[ticket % 8 - 1] = nanoseconds;
}
