#include <math.h>
#include <riscv_vector.h>

typedef struct { float x, y, z, mass; } Body;

// @workload count=96 soft=0.01 bodies[count] ax[count] ay[count] az[count]
void nbody_forces(const Body *bodies, float *ax, float *ay, float *az, int count, float soft)
{
    for (int i = 0; i < count; i++) {
        float fx = 0, fy = 0, fz = 0;
        for (int j = 0; j < count; j++) {
            float dx = bodies[j].x - bodies[i].x;
            float dy = bodies[j].y - bodies[i].y;
            float dz = bodies[j].z - bodies[i].z;
            float inv = 1.0f / sqrtf(dx * dx + dy * dy + dz * dz + soft);
            float pull = bodies[j].mass * inv * inv * inv;
            fx += dx * pull;
            fy += dy * pull;
            fz += dz * pull;
        }
        ax[i] = fx;
        ay[i] = fy;
        az[i] = fz;
    }
}
