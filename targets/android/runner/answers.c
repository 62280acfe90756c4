// What each request does.
#include "opencl.h"

#include <string.h>

#define ANSWER(name) static void on_##name(const Json *request, Bytes payload)

static const Buffer *its_buffer(const Json *request) { return find_buffer(member(request, "id")); }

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
        {"digest", on_digest, true},     {"run", on_run, true},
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
