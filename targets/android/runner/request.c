// What lasts as long as one request, and the way out of one that fails.
#include "runner.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct Deferred {
    void (*release)(void *);
    void *what;
    struct Deferred *earlier;
} Deferred;

Failure failure;
static Deferred *latest;

void fail(const char *kind, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    vsnprintf(failure.message, sizeof failure.message, pattern, arguments);
    va_end(arguments);
    failure.kind = kind;
    longjmp(failure.escape, 1);
}

void *lasting(size_t count, size_t size) {
    void *memory = calloc(MOST(count, 1), size);
    if (!memory) fail("memory", "the phone ran out of memory");
    return memory;
}

void *scratch(size_t count, size_t size) {
    void *memory = lasting(count, size);
    defer(free, memory);
    return memory;
}

char *format(const char *pattern, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, pattern);
    int length = vasprintf(&text, pattern, arguments);
    va_end(arguments);
    if (length < 0) fail("memory", "the phone ran out of memory");
    defer(free, text);
    return text;
}

void defer(void (*release)(void *), void *what) {
    Deferred *entry = lasting(1, sizeof *entry);
    *entry = (Deferred){release, what, latest};
    latest = entry;
}

void end_request(void) {
    failure.log = NULL;
    while (latest) {
        Deferred *entry = latest;
        latest = entry->earlier;
        entry->release(entry->what);
        free(entry);
    }
}
