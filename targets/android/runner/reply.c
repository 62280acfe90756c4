// Writes the JSON of a reply.
#include "runner.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *text;
static size_t used, room;
static Bytes raw;

static void append(const char *more, size_t size) {
    if (used + size > room) {
        room = 2 * (used + size);
        if (!(text = realloc(text, room))) abort();  // not even a failure could be told
    }
    memcpy(text + used, more, size);
    used += size;
}

// The length of the well-formed UTF-8 sequence that starts here, or 0.
static size_t sequence_length(const uint8_t *at) {
    if (*at < 0x80) return 1;
    if (*at < 0xC2 || *at > 0xF4) return 0;
    uint8_t least = *at == 0xE0 ? 0xA0 : *at == 0xF0 ? 0x90 : 0x80;  // no overlong form,
    uint8_t most = *at == 0xED ? 0x9F : *at == 0xF4 ? 0x8F : 0xBF;   // no surrogate, and nothing past U+10FFFF
    if (at[1] < least || at[1] > most) return 0;
    size_t length = *at < 0xE0 ? 2 : *at < 0xF0 ? 3 : 4;
    for (size_t i = 2; i < length; i++)
        if (at[i] >> 6 != 2) return 0;
    return length;
}

// A compiler's log may hold any bytes.
static void append_quoted(const char *string) {
    append("\"", 1);
    for (const uint8_t *at = (const uint8_t *)string; *at;) {
        size_t length = sequence_length(at);
        char escape[8];
        if (length && *at >= ' ' && *at != '"' && *at != '\\') append((const char *)at, length);
        else append(escape, snprintf(escape, sizeof escape, "\\u%04x", length ? *at : 0xFFFD));
        at += MOST(length, 1);
    }
    append("\"", 1);
}

static void begin_value(const char *name) {
    if (text[used - 1] != '{' && text[used - 1] != '[') append(",", 1);
    if (!name) return;
    append_quoted(name);
    append(":", 1);
}

void begin_reply(void) {
    used = 0;
    raw = (Bytes){"", 0};
    append("{", 1);
}

void put_open(const char *name, char bracket) {
    begin_value(name);
    append(&bracket, 1);
}

void put_close(char bracket) { append(&bracket, 1); }

void put_string(const char *name, const char *string) {
    begin_value(name);
    append_quoted(string);
}

void put_unsigned(const char *name, uint64_t number) {
    char digits[32];
    begin_value(name);
    append(digits, snprintf(digits, sizeof digits, "%" PRIu64, number));
}

void put_real(const char *name, double number) {
    char digits[32];
    begin_value(name);
    append(digits, snprintf(digits, sizeof digits, "%.17g", number));
}

void put_payload(Bytes payload) { raw = payload; }

void end_reply(Bytes *json, Bytes *payload) {
    put_close('}');
    *json = (Bytes){text, used};
    *payload = raw;
}
