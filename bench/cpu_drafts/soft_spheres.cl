// Lennard-Jones forces with a soft core and a cut-off, in a periodic box.
// @workload atoms=2048 box=2 cutoff=0.8 position[3*atoms] force[3*atoms] energy[atoms]
// @launch global=(atoms) local=(64)
__kernel void soft_spheres(__global const float *position, __global float *force, __global float *energy,
                           int atoms, float box, float cutoff)
{
    int i = get_global_id(0);
    if (i >= atoms) return;

    float3 own = vload3(i, position);
    float3 total = 0.0f;
    float potential = 0.0f;
    for (int j = 0; j < atoms; j++) {
        if (j == i) continue;
        float3 d = own - vload3(j, position);
        d -= box * round(d / box);
        float r2 = dot(d, d);
        if (r2 < cutoff * cutoff) {
            float inv2 = 1.0f / (r2 + 0.5f);
            float inv6 = inv2 * inv2 * inv2;
            total += d * (24.0f * inv2 * inv6 * (2.0f * inv6 - 1.0f));
            potential += 2.0f * inv6 * (inv6 - 1.0f);
        }
    }
    vstore3(total, i, force);
    energy[i] = potential;
}
