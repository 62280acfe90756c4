// The Tanimoto similarity of each query fingerprint to each library fingerprint, packed 32 bits to a word.
// @workload num_queries=96 num_library=8000 words=32 queries[num_queries*words] library[num_library*words] similarity[num_queries*num_library]
// @workload[gpu] num_queries=1024 num_library=32000
// @launch global=(num_library,num_queries) local=(64,1)
kernel void tanimoto_matrix(global const uint *queries, global const uint *library, global float *similarity,
                            uint num_queries, uint num_library, uint words)
{
    uint mol = get_global_id(0);
    uint q = get_global_id(1);
    if (mol >= num_library || q >= num_queries) return;

    uint both = 0, either = 0;
    for (uint w = 0; w < words; w++) {
        uint a = queries[q * words + w];
        uint b = library[mol * words + w];
        both += popcount(a & b);
        either += popcount(a | b);
    }
    similarity[q * num_library + mol] = either ? (float)both / (float)either : 0.0f;
}
