#define NORM_CDF(x) (0.5f * erfc(-(x) * M_SQRT1_2_F))

// The Black-Scholes price of each European call option.
// @workload count=1000000 rate=0.03 spot[count]=uniform(50,150) strike[count]=uniform(50,150) expiry[count]=uniform(0.1,3) vol[count]=uniform(0.1,0.6) price[count]
// @workload[gpu] count=20000000
// @launch global=(count) local=(128)
__kernel void european_call(__global const float *spot, __global const float *strike, __global const float *expiry,
                            __global const float *vol, __global float *price, float rate, int count)
{
    int opt = get_global_id(0);
    if (opt >= count) return;

    float S = spot[opt], K = strike[opt], T = expiry[opt], sigma = vol[opt];
    float d1 = (log(S / K) + (rate + 0.5f * sigma * sigma) * T) / (sigma * sqrt(T));
    float d2 = d1 - sigma * sqrt(T);
    price[opt] = S * NORM_CDF(d1) - K * exp(-rate * T) * NORM_CDF(d2);
}
