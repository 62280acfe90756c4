// What each request does.
#include "opencl.h"

#include <string.h>

#define ANSWER(name) static void on_##name(const Json *request, Bytes payload)

static const Buffer *its_buffer(const Json *request) { return find_buffer(member(request, "id")); }

// Takes what it needs from the front of `sent`, and gives the piece's size.
static size_t expand(const Json *piece, Bytes *sent, char *out) {
    size_t size = as_size(member(piece, "size"));
    if (optional(piece, "recipe")) {
        Recipe recipe = recipe_from(member(piece, "recipe"));
        char *aligned = scratch(size, 1);
        generate(&recipe, 0, size / recipe.width, aligned);
        memcpy(out, aligned, size);
        return size;
    }
    size_t period = as_size(member(piece, "sent"));
    if (!period || period > sent->size) fail("device", "a piece lacks its bytes");
    for (size_t at = 0; at < size; at += period) memcpy(out + at, sent->data, LEAST(period, size - at));
    *sent = (Bytes){sent->data + period, sent->size - period};
    return size;
}

ANSWER(devices) {
    const char *language = as_string(member(request, "language"));
    if (strcmp(language, "opencl")) fail("device", "a phone runs OpenCL kernels only");
    put_devices();
}

ANSWER(open) { open_device(member(request, "device")); }
ANSWER(rehearse) { flush_caches(); }
ANSWER(compile) { compile_program(member(request, "source")); }
ANSWER(load) { load_program(as_string(member(request, "key")), member(request, "source"), payload); }
ANSWER(unload) { unload_program(as_string(member(request, "key"))); }
ANSWER(free) { EACH(id, member(request, "ids")) free_buffer(as_unsigned(id)); }
ANSWER(write) { write_buffer(its_buffer(request), as_signed(member(request, "start")), payload); }
ANSWER(copy) { copy_buffer(request); }
ANSWER(digest) { put_unsigned("digest", digest_buffer(its_buffer(request))); }

// Its "offset" is passed over: a GPU's driver cannot hand a kernel an unaligned buffer.
ANSWER(allocate) {
    uint64_t id = as_unsigned(member(request, "id")), size = as_unsigned(member(request, "size"));
    keep_buffer(id, new_buffer(size, as_unsigned(member(request, "guard"))));
}

ANSWER(fill) {
    Recipe recipe = recipe_from(member(request, "recipe"));
    fill_buffer(its_buffer(request), &recipe);
}

ANSWER(read) {
    size_t size = as_size(member(request, "size"));
    put_payload(read_buffer(its_buffer(request), as_signed(member(request, "start")), size));
}

// As targets/android/shrinking.py makes them.
ANSWER(write_pieces) {
    size_t total = 0;
    EACH(piece, member(request, "pieces")) {
        if (as_size(member(piece, "size")) > MAX_PAYLOAD - total) fail("device", "the pieces are too large");
        total += as_size(member(piece, "size"));
    }
    char *whole = scratch(total, 1), *out = whole;
    EACH(piece, member(request, "pieces")) out += expand(piece, &payload, out);
    write_buffer(its_buffer(request), as_signed(member(request, "start")), (Bytes){whole, total});
}

ANSWER(run) {
    put_open("seconds", '[');
    EACH(plan, member(request, "plans")) put_real(NULL, run_plan(plan, request));
    put_close(']');
}

void answer(const Json *request, Bytes payload) {
    static const struct { const char *op; void (*act)(const Json *, Bytes); bool needs_device; } answers[] = {
        {"devices", on_devices, false},  {"open", on_open, false},    {"rehearse", on_rehearse, true},
        {"compile", on_compile, true},   {"load", on_load, true},     {"unload", on_unload, true},
        {"allocate", on_allocate, true}, {"free", on_free, true},     {"fill", on_fill, true},
        {"write", on_write, true},       {"read", on_read, true},     {"copy", on_copy, true},
        {"digest", on_digest, true},     {"run", on_run, true},       {"write pieces", on_write_pieces, true},
    };
    const char *op = as_string(member(request, "op"));
    for (size_t i = 0; i < COUNT(answers); i++) {
        if (strcmp(op, answers[i].op)) continue;
        if (answers[i].needs_device && !device.queue) fail("device", "the runner has no device open");
        answers[i].act(request, payload);
        return;
    }
    fail("device", "the runner knows no request '%s'", op);
}
