// The worker for a phone, which has no Python. It answers the same requests as targets/worker does for OpenCL.
#pragma once
#define _GNU_SOURCE
#include <setjmp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PRINTF(at) __attribute__((format(printf, at, at + 1)))
#define COUNT(array) (sizeof(array) / sizeof *(array))
#define LEAST(a, b) ((a) < (b) ? (a) : (b))
#define MOST(a, b) ((a) > (b) ? (a) : (b))

enum { MIB = 1 << 20, MAX_MESSAGE = 16 * MIB, MAX_PAYLOAD = 256 * MIB };

typedef struct { const char *data; size_t size; } Bytes;

// request.c: what lasts as long as one request. `fail` abandons it, so no caller has an error to pass on.
typedef struct { jmp_buf escape; const char *kind, *log; char message[2048]; } Failure;
extern Failure failure;
_Noreturn void fail(const char *kind, const char *pattern, ...) PRINTF(2);  // a kind in protocol.ERRORS
void *scratch(size_t count, size_t size);                                   // zeroed
char *format(const char *pattern, ...) PRINTF(1);
void defer(void (*release)(void *), void *what);
void end_request(void);
void *lasting(size_t count, size_t size);  // zeroed, and the caller's to free

// json.c. An accessor fails the request if the value is of another type.
typedef enum { JSON_NULL, JSON_FALSE, JSON_TRUE, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT } JsonType;
typedef struct Json {
    JsonType type;
    const char *name;  // of an object's member
    Bytes text;        // a string, or a number's digits; a zero byte follows
    size_t count;
    struct Json *first, *next;
} Json;
#define EACH(item, array) for (const Json *item = as_array(array)->first; item; item = item->next)
const Json *parse_json(Bytes);
const Json *optional(const Json *object, const char *name);  // NULL if absent or null
const Json *member(const Json *object, const char *name);
const Json *element(const Json *array, size_t index);
const Json *as_array(const Json *);
Bytes as_bytes(const Json *);
Bytes as_hex(const Json *);
const char *as_string(const Json *);
bool as_bool(const Json *);
uint64_t as_unsigned(const Json *);
int64_t as_signed(const Json *);
size_t as_size(const Json *);
double as_real(const Json *);

// reply.c: the reply's JSON, written in order. A name is NULL inside an array.
void begin_reply(void);
void put_open(const char *name, char bracket);
void put_close(char bracket);
void put_string(const char *name, const char *text);
void put_unsigned(const char *name, uint64_t);
void put_real(const char *name, double);
void put_payload(Bytes);
void end_reply(Bytes *text, Bytes *payload);

// frames.c and answers.c
bool serve(int requests, int replies);  // false if it could not go on, and has said why
void answer(const Json *request, Bytes payload);

// generator.c
typedef enum { INTEGER, F16, BF16, F32, F64 } Format;
typedef struct {
    Format format;
    size_t width, special_count;
    uint64_t key, levels, base, step, octaves, threshold, specials[4];
    double low, span, unit, least, most;
} Recipe;
Recipe recipe_from(const Json *);
void generate(const Recipe *, uint64_t first, size_t count, char *out);
uint64_t digest(Bytes, uint64_t start);

// files.c
void remove_tree(void *path);
const char *write_headers(const Json *headers);  // gives the folder to include from
