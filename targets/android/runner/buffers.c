// Buffers between guard bands, and images over them.
#include "opencl.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SLICE = 4 * MIB };

static Buffer *buffers;

static size_t whole_size(const Buffer *buffer) { return buffer->origin + MOST(buffer->size, 1) + buffer->guard; }

// The GPU's memory is the phone's, so a driver that grants too much has Android close the user's apps.
static bool fits(uint64_t size) {
    for (const Buffer *each = buffers; each; each = each->next) size += whole_size(each);
    return size <= (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
}

Buffer new_buffer(uint64_t size, uint64_t guard) {
    uint64_t most = LEAST(device_number(DEVICE_MAX_ALLOCATION), SIZE_MAX / 4);
    uint64_t alignment = MOST(device_number(DEVICE_ALIGNMENT_BITS) / 8, 1);
    if (size > most || guard > most || size + 2 * guard > most)
        fail("memory", "a buffer of %" PRIu64 " bytes is more than the device can allocate", size);
    Buffer buffer = {.origin = (guard + alignment - 1) / alignment * alignment, .size = size, .guard = guard};
    if (!fits(whole_size(&buffer))) fail("memory", "the buffers would take more than half of the phone's memory");
    Status status;
    buffer.view = buffer.whole = cl.CreateBuffer(device.context, MEM_READ_WRITE, whole_size(&buffer), NULL, &status);
    check(status);
    const size_t region[] = {buffer.origin, MOST(buffer.size, 1)};
    if (guard) buffer.view = cl.CreateSubBuffer(buffer.whole, MEM_READ_WRITE, SUB_BUFFER_REGION, region, &status);
    check(status);
    return buffer;
}

static Buffer **place_of(uint64_t id) {
    Buffer **place = &buffers;
    while (*place && (*place)->id != id) place = &(*place)->next;
    return place;
}

void keep_buffer(uint64_t id, Buffer buffer) {
    free_buffer(id);
    buffer.id = id;
    buffer.next = buffers;
    buffers = memcpy(lasting(1, sizeof buffer), &buffer, sizeof buffer);
}

void free_buffer(uint64_t id) {
    Buffer **place = place_of(id), *buffer = *place;
    if (!buffer) return;
    *place = buffer->next;
    if (buffer->view != buffer->whole) cl.ReleaseMemObject(buffer->view);
    cl.ReleaseMemObject(buffer->whole);
    free(buffer);
}

const Buffer *find_buffer(const Json *id) {
    const Buffer *buffer = *place_of(as_unsigned(id));
    if (!buffer) fail("device", "the runner has no buffer %s", id->text.data);
    return buffer;
}

static size_t in_whole(const Buffer *buffer, int64_t start, size_t size) {
    int64_t end = buffer->size + buffer->guard;
    if (start < -(int64_t)buffer->guard || start > end || size > (uint64_t)(end - start))
        fail("device", "%zu bytes from %" PRId64 " are outside a buffer of %zu", size, start, buffer->size);
    return buffer->origin + start;
}

static Bytes read_into(char *data, const Buffer *buffer, size_t at, size_t size) {
    if (size) check(cl.EnqueueReadBuffer(device.queue, buffer->whole, true, at, size, data, 0, NULL, NULL));
    return (Bytes){data, size};
}

Bytes read_buffer(const Buffer *buffer, int64_t start, size_t size) {
    size_t at = in_whole(buffer, start, size);
    return read_into(scratch(size, 1), buffer, at, size);
}

void write_buffer(const Buffer *buffer, int64_t start, Bytes bytes) {
    size_t at = in_whole(buffer, start, bytes.size);
    if (bytes.size)
        check(cl.EnqueueWriteBuffer(device.queue, buffer->whole, true, at, bytes.size, bytes.data, 0, NULL, NULL));
}

void copy_buffer(const Json *pair) {
    const Buffer *to = find_buffer(member(pair, "target")), *from = find_buffer(member(pair, "source"));
    if (to->size != from->size) fail("device", "cannot copy a buffer of %zu bytes to one of %zu", from->size, to->size);
    if (!from->size || to == from) return;
    check(cl.EnqueueCopyBuffer(device.queue, from->whole, to->whole, from->origin, to->origin, from->size, 0, NULL,
                               NULL));
    check(cl.Finish(device.queue));
}

void fill_buffer(const Buffer *buffer, const Recipe *recipe) {
    char *slice = scratch(LEAST(buffer->size, SLICE), 1);
    for (size_t at = 0; at < buffer->size; at += SLICE) {
        size_t count = LEAST(buffer->size - at, SLICE) / recipe->width;
        generate(recipe, at / recipe->width, count, slice);
        write_buffer(buffer, at, (Bytes){slice, count * recipe->width});
    }
}

uint64_t digest_buffer(const Buffer *buffer) {
    char *slice = scratch(LEAST(buffer->size, SLICE), 1);
    uint64_t sum = 0;
    for (size_t at = 0; at < buffer->size; at += SLICE)
        sum += digest(read_into(slice, buffer, buffer->origin + at, LEAST(buffer->size - at, SLICE)), at);
    return sum;
}

static void release_memory(void *memory) { cl.ReleaseMemObject(memory); }

// Of the buffer's whole texels, up to the device's limit. With none, a blank: an image cannot be empty.
Handle image_over(const Buffer *buffer, const char *scalar, uint64_t lanes) {
    static const struct { const char *scalar; uint32_t type; size_t width; } channels[] = {
        {"i8", 0x10D7, 1},  {"i16", 0x10D8, 2}, {"i32", 0x10D9, 4}, {"u8", 0x10DA, 1},
        {"u16", 0x10DB, 2}, {"u32", 0x10DC, 4}, {"f16", 0x10DD, 2}, {"f32", 0x10DE, 4},
    };
    const char *refusal = format("the device cannot make an image of %" PRIu64 " %s a texel", lanes, scalar);
    size_t i = 0;
    while (i < COUNT(channels) && strcmp(scalar, channels[i].scalar)) i++;
    if (i == COUNT(channels) || (lanes != 1 && lanes != 4)) fail("launch", "%s", refusal);
    size_t texel = lanes * channels[i].width, limit = device_number(DEVICE_IMAGE_TEXELS);
    ImageShape shape = {
        .type = IMAGE1D_BUFFER, .width = LEAST(MOST(buffer->size / texel, 1), limit), .buffer = buffer->view};
    Status status;
    if (buffer->size < texel) {
        shape.buffer =
            cl.CreateBuffer(device.context, MEM_READ_WRITE | MEM_COPY_HOST_PTR, texel, scratch(texel, 1), &status);
        check(status);
        defer(release_memory, shape.buffer);
    }
    ImageFormat layout = {lanes == 1 ? ORDER_R : ORDER_RGBA, channels[i].type};
    Handle image = cl.CreateImage(device.context, MEM_READ_ONLY, &layout, &shape, NULL, &status);
    if (status) fail("launch", "%s: %s", refusal, status_name(status));
    defer(release_memory, image);
    return image;
}
