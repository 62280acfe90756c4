// The folder that a recorder writes to: for each process a log and its tallies, and for all of them the contents.
#include "recorder.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static char folder[PATH_MAX - 128], log_path[PATH_MAX];
static uint64_t cap, *used;
static Tally *tallies;

static void *map_file(const char *path, size_t size) {
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0) return NULL;
    // Reserved now, because a write to a hole on a full disk would kill the program.
    void *memory = posix_fallocate(file, 0, size) ? MAP_FAILED : mmap(0, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return memory == MAP_FAILED ? NULL : memory;
}

// A driver does not survive a fork, and the child must not count in its parent's tallies.
static void after_fork(void) { tallies = NULL; }

static void open_spool(void) {
    const char *where = getenv("MODELBLASTER_SPOOL"), *bytes = getenv("MODELBLASTER_SPOOL_CAP");
    if (!where || !bytes || strlen(where) >= sizeof folder) return;
    strcpy(folder, where);
    cap = strtoull(bytes, NULL, 10);
    char path[PATH_MAX + 8];
    snprintf(log_path, sizeof log_path, "%s/XXXXXX.log", folder);
    int file = mkostemps(log_path, 4, O_CLOEXEC);
    if (file < 0) return;
    close(file);
    snprintf(path, sizeof path, "%s/used", folder);
    used = map_file(path, sizeof *used);
    snprintf(path, sizeof path, "%s.tally", log_path);
    tallies = used ? map_file(path, MAX_SHAPES * sizeof *tallies) : NULL;
    if (!tallies) spool_problem("there is no room on the disk to record in");
    pthread_atfork(NULL, NULL, after_fork);
}

bool spool_is_open(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_spool);
    return tallies != NULL;
}

uint64_t spool_cap(void) { return cap; }
uint64_t spool_used(void) { return __atomic_load_n(used, __ATOMIC_RELAXED); }
Tally *spool_tally(unsigned shape) { return tallies ? &tallies[shape] : NULL; }

static bool write_all(int file, const char *bytes, size_t size) {
    for (ssize_t done; size; bytes += done, size -= done)
        if ((done = write(file, bytes, size)) <= 0) return false;
    return true;
}

// The file is opened each time, as a program may close descriptors that it does not know.
void spool_line(const char *text, size_t length) {
    int file = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (file < 0) return;
    write_all(file, text, length);
    close(file);
}

void spool_problem(const char *format, ...) {
    char words[400], line[450];
    va_list rest;
    va_start(rest, format);
    vsnprintf(words, sizeof words, format, rest);
    va_end(rest);
    for (char *at = words; *at; at++)
        if (*at == '"' || *at == '\\' || *at < ' ' || *at > '~') *at = '\'';
    spool_line(line, snprintf(line, sizeof line, "{\"problem\":\"%s\"}\n", words));
}

uint64_t hash_bytes(uint64_t seed, const void *bytes, size_t size) {
    uint64_t hash = seed ^ size;
    for (size_t at = 0; at < size; at += 8) {
        uint64_t word = 0;
        if (size - at >= 8) memcpy(&word, (const char *)bytes + at, 8);
        else memcpy(&word, (const char *)bytes + at, size - at);
        hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
        hash = (hash ^ hash >> 32) * 0xD6E8FEB86659FD93u + 1;
        hash ^= hash >> 29;
    }
    return hash;
}

// Equal contents are stored once.
Blob spool_bytes(const void *bytes, size_t size) {
    Blob blob;
    char path[PATH_MAX], partial[PATH_MAX];
    snprintf(blob.text, sizeof blob.text, "%016" PRIx64 "-%zu", hash_bytes(0, bytes, size), size);
    snprintf(path, sizeof path, "%s/%s", folder, blob.text);
    if (!access(path, F_OK)) return blob;
    snprintf(partial, sizeof partial, "%s/partial-XXXXXX", folder);
    int file = mkostemp(partial, O_CLOEXEC);
    bool written = file >= 0 && write_all(file, bytes, size);
    if (file >= 0 && close(file)) written = false;
    if (written && !rename(partial, path)) {
        __atomic_add_fetch(used, size, __ATOMIC_RELAXED);
        return blob;
    }
    unlink(partial);
    spool_problem("some contents could not be written: %m");
    return (Blob){0};
}

Blob spool_text(const char *text) { return text && *text ? spool_bytes(text, strlen(text)) : (Blob){0}; }

typedef struct { uint64_t key; void *value; } Entry;

static int compare(const void *a, const void *b) {
    uint64_t left = ((const Entry *)a)->key, right = ((const Entry *)b)->key;
    return (left > right) - (left < right);
}

void *table_get(void **table, uint64_t key) {
    Entry **found = tfind(&(Entry){.key = key}, table, compare);
    return found ? (*found)->value : NULL;
}

void *table_put(void **table, uint64_t key, void *value) {
    Entry **found = tfind(&(Entry){.key = key}, table, compare), *entry = found ? *found : NULL;
    void *old = entry ? entry->value : NULL;
    if (entry && value) {
        entry->value = value;
    } else if (entry) {
        tdelete(entry, table, compare);
        free(entry);
    } else if (value && (entry = malloc(sizeof *entry))) {
        *entry = (Entry){key, value};
        tsearch(entry, table, compare);
    }
    return old;
}
