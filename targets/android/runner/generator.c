// The twin of targets/generator.py, bit for bit. It runs on the CPU, as most mobile GPUs flush denormals to zero.
#include "runner.h"

#include <fenv.h>
#include <pthread.h>
#include <string.h>

#define GOLDEN UINT64_C(0x9E3779B97F4A7C15)

enum { THREADS = 4, THREADED_FROM = 1 << 17 };

typedef union { float real; uint32_t bits; } Single;
typedef union { double real; uint64_t bits; } Double;
typedef struct { const Recipe *recipe; uint64_t first; size_t count; char *out; } Part;

static uint64_t scramble(uint64_t x) {
    x = (x ^ x >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    x = (x ^ x >> 27) * UINT64_C(0x94D049BB133111EB);
    return x ^ x >> 31;
}

static uint32_t shift_to_nearest_even(uint32_t bits, int places) {
    return (bits + (1u << (places - 1)) - 1 + (bits >> places & 1)) >> places;
}

// A recipe keeps its numbers within the type's finite range.
static uint32_t half_bits(uint32_t single) {
    uint32_t sign = single >> 16 & 0x8000, magnitude = single & 0x7FFFFFFF;
    int exponent = magnitude >> 23;
    if (exponent > 112) return sign | shift_to_nearest_even(magnitude - (112u << 23), 13);
    return exponent < 102 ? sign : sign | shift_to_nearest_even((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent);
}

// No multiply and add may be fused here, which -ffp-contract=off sees to.
static uint64_t real_bits(const Recipe *r, uint64_t level, uint32_t octave) {
    float scale = (Single){.bits = (127 - octave) << 23}.real;
    if (r->format == F64) {
        double x = (double)level * r->unit * r->span + r->low;
        return (Double){(x < r->least ? r->least : x > r->most ? r->most : x) * scale}.bits;
    }
    float least = r->least, most = r->most;
    float x = (float)(uint32_t)level * (float)r->unit * (float)r->span + (float)r->low;
    uint32_t bits = (Single){(x < least ? least : x > most ? most : x) * scale}.bits;
    return r->format == F32 ? bits : r->format == F16 ? half_bits(bits) : shift_to_nearest_even(bits, 16);
}

static uint64_t element_bits(const Recipe *r, uint64_t index) {
    uint64_t draw = scramble((index + 1) * GOLDEN + r->key);
    uint64_t extra = r->octaves || r->threshold ? scramble(draw + GOLDEN) : 0;
    if (extra >> 32 < r->threshold) return r->specials[(extra & 0xFFFF) % r->special_count];
    uint64_t level = r->levels ? draw % r->levels : draw >> (r->format == INTEGER ? 0 : r->format == F64 ? 11 : 40);
    if (r->format == INTEGER) return r->base + level * r->step;
    return real_bits(r, level, r->octaves ? (extra >> 16 & 0xFFFF) % (r->octaves + 1) : 0);
}

static void *generate_part(void *argument) {
    const Part part = *(Part *)argument;
    const Recipe recipe = *part.recipe;
    fesetenv(FE_DFL_ENV);  // a library built with -ffast-math turns denormals off for whoever loads it
    for (size_t i = 0; i < part.count; i++) {
        uint64_t bits = element_bits(&recipe, part.first + i);
        if (recipe.width == 4) ((uint32_t *)part.out)[i] = bits;
        else if (recipe.width == 2) ((uint16_t *)part.out)[i] = bits;
        else if (recipe.width == 8) ((uint64_t *)part.out)[i] = bits;
        else ((uint8_t *)part.out)[i] = bits;
    }
    return NULL;
}

void generate(const Recipe *recipe, uint64_t first, size_t count, char *out) {
    Part parts[THREADS];
    pthread_t threads[THREADS];
    bool started[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        size_t from = count * i / THREADS, to = count * (i + 1) / THREADS;
        parts[i] = (Part){recipe, first + from, to - from, out + from * recipe->width};
        started[i] = count >= THREADED_FROM && !pthread_create(&threads[i], NULL, generate_part, &parts[i]);
        if (!started[i]) generate_part(&parts[i]);
    }
    for (size_t i = 0; i < THREADS; i++)
        if (started[i]) pthread_join(threads[i], NULL);
}

// The digests of a buffer's parts, each `start` bytes in, add up to the whole's.
uint64_t digest(Bytes part, uint64_t start) {
    uint64_t sum = 0;
    for (size_t at = 0; at < part.size; at += 8) {
        uint64_t word = 0;
        if (part.size - at >= 8) memcpy(&word, part.data + at, 8);
        else memcpy(&word, part.data + at, part.size - at);
        sum += scramble(word + ((start + at) / 8 + 1) * GOLDEN);
    }
    return sum;
}

Recipe recipe_from(const Json *fields) {
    static const struct { const char *name; Format format; size_t width; } scalars[] = {
        {"bool", INTEGER, 1}, {"i8", INTEGER, 1},  {"u8", INTEGER, 1},  {"i16", INTEGER, 2}, {"u16", INTEGER, 2},
        {"i32", INTEGER, 4},  {"u32", INTEGER, 4}, {"i64", INTEGER, 8}, {"u64", INTEGER, 8}, {"f16", F16, 2},
        {"bf16", BF16, 2},    {"f32", F32, 4},     {"f64", F64, 8},
    };
#define WHOLE(name) .name = as_unsigned(member(fields, #name))
#define REAL(name) .name = as_real(member(fields, #name))
    Recipe r = {WHOLE(key), WHOLE(levels), WHOLE(base), WHOLE(step), WHOLE(octaves), WHOLE(threshold),
                REAL(low),  REAL(span),    REAL(unit),  REAL(least), REAL(most)};
    const char *scalar = as_string(member(fields, "scalar"));
    for (size_t i = 0; i < COUNT(scalars); i++)
        if (!strcmp(scalar, scalars[i].name)) r.format = scalars[i].format, r.width = scalars[i].width;
    const Json *specials = as_array(member(fields, "specials"));
    if (!r.width || r.octaves > 126 || specials->count > COUNT(r.specials) || (r.threshold && !specials->count))
        fail("device", "the runner cannot follow this recipe for %s", scalar);
    EACH(special, specials) r.specials[r.special_count++] = as_unsigned(special);
    return r;
}
