// Reads the JSON of a request.
#include "runner.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 32 };

typedef struct { const char *at, *end; } Cursor;

static _Noreturn void malformed(const char *what) { fail("device", "the runner cannot read the request: %s", what); }

static bool is_among(char c, const char *set) { return c && strchr(set, c); }

static bool take(Cursor *c, const char *word) {
    size_t length = strlen(word);
    if ((size_t)(c->end - c->at) < length || memcmp(c->at, word, length)) return false;
    c->at += length;
    return true;
}

static bool take_token(Cursor *c, const char *word) {
    while (c->at < c->end && is_among(*c->at, " \t\r\n")) c->at++;
    return take(c, word);
}

static uint32_t take_hex(Cursor *c, int digits) {
    uint32_t value = 0;
    for (; digits; digits--, c->at++) {
        if (c->at == c->end || !is_among(*c->at, "0123456789abcdefABCDEF")) malformed("a hex digit is missing");
        value = value << 4 | (*c->at <= '9' ? *c->at - '0' : (*c->at | 0x20) - 'a' + 10);
    }
    return value;
}

// Writes the UTF-8 of what follows "\u".
static char *take_code_point(Cursor *c, char *out) {
    uint32_t point = take_hex(c, 4);
    Cursor ahead = *c;
    if (point >> 10 == 0xD800 >> 10 && take(&ahead, "\\u")) {
        uint32_t low = take_hex(&ahead, 4);
        if (low >> 10 == 0xDC00 >> 10) {
            point = 0x10000 + ((point & 0x3FF) << 10 | (low & 0x3FF));
            *c = ahead;
        }
    }
    bool stray_byte = point >= 0xDC80 && point <= 0xDCFF;  // as Python carries a byte that is no UTF-8
    int more = point < 0x80 || stray_byte ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
    *out++ = (char)(leads[more] | point >> 6 * more);
    while (more--) *out++ = (char)(0x80 | (point >> 6 * more & 0x3F));
    return out;
}

// What follows the opening quote. No escape is shorter than what it stands for.
static Bytes take_string(Cursor *c) {
    static const char escapes[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    Cursor inside = {c->at, c->at};
    while (inside.end < c->end && *inside.end != '"')
        inside.end += *inside.end == '\\' && inside.end + 1 < c->end ? 2 : 1;
    if (inside.end == c->end) malformed("a string does not end");
    c->at = inside.end + 1;
    char *text = scratch(inside.end - inside.at + 1, 1), *out = text;
    while (inside.at < inside.end) {
        if (take(&inside, "\\u")) out = take_code_point(&inside, out);
        else if (!take(&inside, "\\")) *out++ = *inside.at++;
        else if (is_among(*inside.at, escapes)) *out++ = meanings[strchr(escapes, *inside.at++) - escapes];
        else malformed("an unknown escape");
    }
    return (Bytes){text, out - text};
}

// Kept as text, since a double would lose the low bits of a seed.
static Bytes take_number(Cursor *c) {
    const char *start = c->at;
    while (c->at < c->end && is_among(*c->at, "0123456789+-.eE")) c->at++;
    size_t length = c->at - start;
    if (!length) malformed("a value is missing");
    return (Bytes){memcpy(scratch(length + 1, 1), start, length), length};
}

static Json *take_value(Cursor *c, int depth);

static void take_items(Cursor *c, Json *whole, const char *closing, int depth) {
    if (depth == MAX_DEPTH) malformed("it is nested too deeply");
    for (Json **last = &whole->first; !take_token(c, closing); last = &(*last)->next) {
        if (whole->count++ && !take_token(c, ",")) malformed("a comma is missing");
        const char *name = NULL;
        if (whole->type == JSON_OBJECT) {
            if (!take_token(c, "\"")) malformed("a name is missing");
            name = take_string(c).data;
            if (!take_token(c, ":")) malformed("a colon is missing");
        }
        *last = take_value(c, depth + 1);
        (*last)->name = name;
    }
}

static Json *take_value(Cursor *c, int depth) {
    Json *value = scratch(1, sizeof *value);
    value->type = take_token(c, "{") ? JSON_OBJECT
                  : take(c, "[")     ? JSON_ARRAY
                  : take(c, "\"")    ? JSON_STRING
                  : take(c, "true")  ? JSON_TRUE
                  : take(c, "false") ? JSON_FALSE
                  : take(c, "null")  ? JSON_NULL
                                     : JSON_NUMBER;
    if (value->type == JSON_OBJECT) take_items(c, value, "}", depth);
    if (value->type == JSON_ARRAY) take_items(c, value, "]", depth);
    if (value->type == JSON_STRING) value->text = take_string(c);
    if (value->type == JSON_NUMBER) value->text = take_number(c);
    return value;
}

const Json *parse_json(Bytes text) {
    Cursor c = {text.data, text.data + text.size};
    const Json *value = take_value(&c, 0);
    take_token(&c, "");
    if (c.at != c.end) malformed("there is more after its end");
    return value;
}

static _Noreturn void mistyped(const Json *value, const char *wanted) {
    malformed(format("%s is not %s", value->name ? value->name : "a value", wanted));
}

static const Json *typed(const Json *value, JsonType type, const char *wanted) {
    if (value->type != type) mistyped(value, wanted);
    return value;
}

const Json *optional(const Json *object, const char *name) {
    for (const Json *each = typed(object, JSON_OBJECT, "an object")->first; each; each = each->next)
        if (!strcmp(each->name, name)) return each->type == JSON_NULL ? NULL : each;
    return NULL;
}

const Json *member(const Json *object, const char *name) {
    const Json *value = optional(object, name);
    if (!value) malformed(format("%s is missing", name));
    return value;
}

const Json *element(const Json *array, size_t index) {
    EACH(item, array) if (!index--) return item;
    mistyped(array, "long enough");
}

const Json *as_array(const Json *value) { return typed(value, JSON_ARRAY, "an array"); }
Bytes as_bytes(const Json *value) { return typed(value, JSON_STRING, "a string")->text; }
const char *as_string(const Json *value) { return as_bytes(value).data; }
bool as_bool(const Json *value) { return value->type != JSON_FALSE && typed(value, JSON_TRUE, "true or false"); }

Bytes as_hex(const Json *value) {
    Bytes digits = as_bytes(value);
    Cursor c = {digits.data, digits.data + digits.size};
    char *raw = scratch(digits.size / 2, 1);
    for (char *out = raw; c.at < c.end; out++) {
        uint32_t byte = take_hex(&c, 2);
        *out = (char)byte;
    }
    return (Bytes){raw, digits.size / 2};
}

static const char *digits_of(const Json *value) {
    errno = 0;
    return typed(value, JSON_NUMBER, "a number")->text.data;
}

uint64_t as_unsigned(const Json *value) {
    char *end;
    uint64_t number = strtoull(digits_of(value), &end, 10);
    if (errno || *end || *value->text.data == '-') mistyped(value, "an unsigned integer");
    return number;
}

int64_t as_signed(const Json *value) {
    char *end;
    int64_t number = strtoll(digits_of(value), &end, 10);
    if (errno || *end) mistyped(value, "an integer");
    return number;
}

size_t as_size(const Json *value) {
    uint64_t number = as_unsigned(value);
    if (number != (size_t)number) mistyped(value, "a size that this phone can address");
    return number;
}

double as_real(const Json *value) {
    char *end;
    double number = strtod(digits_of(value), &end);
    if (*end || !isfinite(number)) mistyped(value, "a finite number");
    return number;
}
