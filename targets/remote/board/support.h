// The generator and the digest of portable/support.cl, as plain C. `thread` is the work-item that a call stands for.
#include <math.h>
#include <sys/types.h>

typedef unsigned char uchar;
typedef ushort half;

static ulong thread;

#define cl_khr_fp64
#define __kernel static inline
#define __global
#define get_global_id(axis) thread
#define get_global_size(axis) 1
#define as_float(x) __builtin_bit_cast(float, (uint)(x))
#define as_double(x) __builtin_bit_cast(double, x)
#define as_uint(x) __builtin_bit_cast(uint, x)
#define as_ulong(x) __builtin_bit_cast(ulong, x)

// Of a number that a half can hold. Adding a power of two rounds it to as many digits as a half has there.
static void vstore_half_rte(float x, int at, half *out) {
    uint exponent = as_uint(x) >> 23 & 0xFF;
    exponent = exponent < 113 ? 113 : exponent;
    uint digits = as_uint(fabsf(x) + as_float((exponent + 13) << 23)) & 0xFFF;
    out[at] = (as_uint(x) >> 16 & 0x8000) | (((exponent - 113) << 10) + digits);
}

#include "../../portable/support.cl"
