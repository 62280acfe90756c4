// One step of all-pairs shortest paths: the matrix product over (min, +).
// @workload nodes=320 first[nodes*nodes]=uniform(1,100) second[nodes*nodes]=uniform(1,100) route[nodes*nodes]
// @workload[gpu] nodes=2048
// @launch global=(nodes,nodes) local=(16,16)
__kernel void min_plus_product(__global const float *first, __global const float *second, __global float *route, int nodes)
{
    int from = get_global_id(0);
    int to = get_global_id(1);
    if (from >= nodes || to >= nodes)
        return;

    float best = FLT_MAX;
    for (int via = 0; via < nodes; via++)
        best = fmin(best, first[from * nodes + via] + second[via * nodes + to]);
    route[from * nodes + to] = best;
}
