#define EARTH_RADIUS_KM 6371.0f

// The great-circle distance of each GPS fix from a depot; coordinates are in degrees.
// @workload n=1000000 depotLat=48.2 depotLon=16.4 lat[n]=uniform(30,65) lon[n]=uniform(-10,40) km[n]
// @workload[gpu] n=20000000
// @launch global=(n)
__kernel void haversine_km(__global const float *lat, __global const float *lon, __global float *km,
                           const float depotLat, const float depotLon, const int n)
{
    const int i = get_global_id(0);
    if (i < n)
    {
        float sLat = sin(radians(lat[i] - depotLat) / 2);
        float sLon = sin(radians(lon[i] - depotLon) / 2);
        float a = sLat * sLat + cos(radians(depotLat)) * cos(radians(lat[i])) * sLon * sLon;
        km[i] = 2 * EARTH_RADIUS_KM * asin(sqrt(fmin(a, 1.0f)));
    }
}
