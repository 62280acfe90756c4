// Reads requests and answers them, until told to stop. A frame is two lengths, a JSON object, then raw bytes.
#include "runner.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

// Over Wi-Fi the phone may never learn that the client has gone.
enum { SILENCE_SECONDS = 3600 };

typedef struct __attribute__((packed)) { uint32_t text; uint64_t payload; } Lengths;  // Android is little-endian

static bool read_all(int stream, void *into, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t count = read(stream, (char *)into + done, size - done);
        if (count > 0) done += count;
        else if (!count || errno != EINTR) return false;
    }
    return true;
}

// False if the request was to end.
static bool make_reply(Bytes text, Bytes payload) {
    if (setjmp(failure.escape)) {
        begin_reply();
        put_string("error", failure.kind);
        put_string("message", failure.message);
        put_string("log", failure.log ? failure.log : "");
        return true;
    }
    const Json *request = parse_json(text);
    if (!strcmp(as_string(member(request, "op")), "exit")) return false;
    begin_reply();
    answer(request, payload);
    return true;
}

// In one write where it can be, as adb waits for each packet to be acknowledged.
static bool send_reply(int replies) {
    Bytes text, payload;
    end_reply(&text, &payload);
    Lengths lengths = {text.size, payload.size};
    struct iovec parts[] = {
        {&lengths, sizeof lengths}, {(void *)text.data, text.size}, {(void *)payload.data, payload.size}};
    for (size_t left = sizeof lengths + text.size + payload.size; left;) {
        ssize_t count = writev(replies, parts, COUNT(parts));
        if (count < 0 && errno != EINTR) return false;
        for (struct iovec *part = parts; count > 0; part++) {
            size_t done = LEAST((size_t)count, part->iov_len);
            *part = (struct iovec){(char *)part->iov_base + done, part->iov_len - done};
            count -= done;
            left -= done;
        }
    }
    return true;
}

bool serve(int requests, int replies) {
    bool going_on = true;
    for (Lengths lengths; going_on;) {
        alarm(SILENCE_SECONDS);
        if (!read_all(requests, &lengths, sizeof lengths)) break;
        alarm(SILENCE_SECONDS);
        bool is_frame = lengths.text <= MAX_MESSAGE && lengths.payload <= MAX_PAYLOAD;
        size_t size = lengths.text + lengths.payload;
        char *body = is_frame ? malloc(MOST(size, 1)) : NULL;
        if (!body) {
            fputs(is_frame ? "the runner is out of memory\n" : "the runner was sent something that is not a frame\n",
                  stderr);
            return false;
        }
        going_on = read_all(requests, body, size) &&
                   make_reply((Bytes){body, lengths.text}, (Bytes){body + lengths.text, lengths.payload}) &&
                   send_reply(replies);
        end_request();
        free(body);
    }
    return true;
}
