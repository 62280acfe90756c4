typedef float real;

// The sample covariance of every pair of assets, from daily returns and their means.
// @workload nDays=756 nAssets=200 returns[nDays*nAssets]=uniform(-0.05,0.05) mean[nAssets]=uniform(-0.002,0.002) cov[nAssets*nAssets]
// @workload[gpu] nDays=2520 nAssets=2000
// @launch global=(nAssets,nAssets)
__kernel void asset_covariance(__global const real *returns, __global const real *mean, __global real *cov,
                               const int nDays, const int nAssets) {
  const int a = get_global_id(1);
  const int b = get_global_id(0);
  if (a < nAssets && b < nAssets) {
    real s = 0;
    for (int day = 0; day < nDays; ++day) {
      real da = returns[day * nAssets + a] - mean[a];
      real db = returns[day * nAssets + b] - mean[b];
      s += da * db;
    }
    cov[a * nAssets + b] = s / (nDays - 1);
  }
}
