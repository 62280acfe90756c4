// What facts/microbenchmarks.py times. A result is stored only if it has one unlikely value, which keeps the work alive.
#define KEEP(result) if ((result) == 0x9E3779B9u) *out = (result);
#define TILE 2048

// One thread follows a cycle through `nodes` lines, in an order that no prefetcher guesses.
// The step is a full-period linear congruence for any count that is 2^k times 1, 3, 5 or 7.
__kernel void chase(__global uint *data, __global uint *out, uint nodes, uint line, uint steps) {
    uint factor = 2654435761u % nodes / 840 * 840 + 421, next = ((ulong)factor * get_local_id(0) + 1) % nodes;
    uint leap = (ulong)factor * get_local_size(0) % nodes;
    for (uint node = get_local_id(0); node < nodes; node += get_local_size(0)) {
        data[node * line] = next * line;
        next += next + leap < nodes ? leap : leap - nodes;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_size(0) > 1) {  // a GPU fetches the rest of a line that was written only when it is first read
        uint sum = 0;
        for (uint node = get_local_id(0); node < nodes; node += get_local_size(0)) sum += data[node * line];
        KEEP(sum)
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (get_local_id(0) == 0) {
        uint at = 0;
        for (uint step = 0; step < steps; step++) at = data[at];
        KEEP(at)
    }
}

// A walk that passes the end starts again 128 bytes further on, so that nothing is read twice.
__kernel void stride(__global const uint *data, __global uint *out, uint words, uint stride, uint reads) {
    ulong first = (ulong)get_group_id(0) * get_local_size(0) * reads * stride;
    __global const uint *from = data + first % words + first / words * 32 + get_local_id(0) * stride;
    ulong leap = get_local_size(0) * stride;
    uint sum = 0;
    if (leap == 1) {  // lets a CPU use vector loads, as it would for a user's loop
        for (uint i = 0; i < reads; i++) sum += from[i];
    } else {
#pragma unroll 8
        for (uint i = 0; i < reads; i++) sum = from[i * leap] - sum;  // a plain sum would become slow gathers
    }
    KEEP(sum)
}

#define REREAD(from) \
    uint sum = 0, start = get_local_id(0) * spacing % (TILE / 2); \
    for (uint round = 0; round < rounds; round += 16) { \
        uint at = start + (2 * round & mask); \
        for (uint i = 0; i < 16; i++) sum += from[at + 32 * i]; \
    } \
    KEEP(sum)

__kernel void reread_local(__global const uint *data, __global uint *out, uint rounds, uint spacing, uint mask) {
    __local uint tile[TILE];
    for (uint i = get_local_id(0); i < TILE; i += get_local_size(0)) tile[i] = data[i];
    barrier(CLK_LOCAL_MEM_FENCE);
    REREAD(tile)
}

__kernel void reread_global(__global const uint *data, __global uint *out, uint rounds, uint spacing, uint mask) {
    REREAD(data)
}

// With the mask known only at run time, a compiler cannot merge a warp's atomics into one.
__kernel void add(__global volatile uint *data, __global uint *out, uint rounds, uint mask) {
    for (uint round = 0; round < rounds; round++) data[get_global_id(0) & mask] += round;
}

__kernel void add_atomically(__global uint *data, __global uint *out, uint rounds, uint mask) {
    for (uint round = 0; round < rounds; round++) atomic_add(data + (get_global_id(0) & mask), round + 1);
}

__kernel void add_locally(__global uint *data, __global uint *out, uint rounds, uint mask) {
    __local uint sums[256];
    sums[get_local_id(0)] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint round = 0; round < rounds; round++) atomic_add(sums + (get_local_id(0) & mask), round + 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    KEEP(sums[get_local_id(0)])
}
