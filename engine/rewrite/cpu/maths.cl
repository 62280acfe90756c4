// Maths templates for library.py. Those that call the built-in do so if any lane has an unusual argument.

// == exp
// Within about one ulp, like the built-in, and twice as fast: exp(x) = 2^k exp(r), with |r| <= ln(2) / 2.
static inline $vector $name($vector x)
{
    const int$n vanishes = x < -104.0f;
    x = vanishes ? 0.0f : x > 89.0f ? 89.0f : x;
    const int$n k = as_int$n(x * M_LOG2E_F + 0x1.8p23f) - as_int(0x1.8p23f);  // rounds to nearest
    const $vector r = x - convert_$vector(k) * 0x1.62e4p-1f - convert_$vector(k) * 0x1.7f7d1cp-20f;
    const $vector q = 0.49999994f + r * (0.16666521f + r * (0.04166839f + r * (0.008368735f + r * 0.0013814559f)));
    // 2^k goes on in two halves, so that the result overflows and underflows where it should.
    const $vector y = (1.0f + (r + r * r * q)) * as_$vector(((k >> 1) + 127) << 23);
    return vanishes ? 0.0f : y * as_$vector((k - (k >> 1) + 127) << 23);
}

// == tanh
// Within about two ulps, and it reaches 1 and -1: tanh(x) = e / (e + 2), with e = expm1(2x) = 2^k expm1(r) + 2^k - 1.
static inline $vector $name($vector x)
{
    const $vector t = fabs(x) > 10.0f ? 20.0f : 2.0f * fabs(x);
    const int$n k = as_int$n(t * M_LOG2E_F + 0x1.8p23f) - as_int(0x1.8p23f);  // rounds to nearest
    const $vector r = t - convert_$vector(k) * 0x1.62e4p-1f - convert_$vector(k) * 0x1.7f7d1cp-20f;
    const $vector q = 0.49999997f + r * (0.16666543f + r * (0.0416672f + r * (0.008366538f + r * 0.0013882518f)));
    const $vector power = as_$vector((k + 127) << 23);
    const $vector e = power * (r + r * r * q) + (power - 1.0f);
    return copysign(e / (e + 2.0f), x);
}

// == expm1
// Within about two ulps: expm1(x) = 2^k expm1(r) + 2^k - 1, with |r| <= ln(2) / 2.
static inline $vector $name($vector x)
{
    if (!$all_lanes(convert_$mask(x < 88.0f))) return expm1(x);
    x = x < -20.0f ? -20.0f : x;
    const int$n k = as_int$n(x * M_LOG2E_F + 0x1.8p23f) - as_int(0x1.8p23f);  // rounds to nearest
    const $vector r = x - convert_$vector(k) * 0x1.62e4p-1f - convert_$vector(k) * 0x1.7f7d1cp-20f;
    const $vector q = 0.49999997f + r * (0.16666543f + r * (0.0416672f + r * (0.008366538f + r * 0.0013882518f)));
    const $vector power = as_$vector((k + 127) << 23);
    return power * (r + r * r * q) + (power - 1.0f);
}

// == log
// Within about one ulp: x = 2^k (1 + f), and log(1 + f) = 2 atanh(s), with s = f / (2 + f) and |s| < 0.18.
static inline $vector $name($vector x)
{
    if (!$all_lanes(convert_$mask((x >= FLT_MIN) & (x <= FLT_MAX)))) return log(x);
    const int$n k = (as_int$n(x) - as_int(M_SQRT1_2_F)) >> 23;
    const $vector f = as_$vector(as_int$n(x) - (k << 23)) - 1.0f, s = f / (2.0f + f), z = s * s;
    const $vector series = z * (2.0f / 3 + z * (2.0f / 5 + z * (2.0f / 7 + z * (2.0f / 9))));
    return convert_$vector(k) * 0x1.62e4p-1f + (f - (s * (f - series) - convert_$vector(k) * 0x1.7f7d1cp-20f));
}

// == log1p
// Within about two ulps. The last term makes up for what rounding 1 + x lost.
static inline $vector $name($vector x)
{
    if (!$all_lanes(convert_$mask((x > -1.0f) & (x <= FLT_MAX)))) return log1p(x);
    const $vector sum = 1.0f + x;
    return $log(sum) + (x - (sum - 1.0f)) / sum;
}

// == erf
// Within about two ulps: one polynomial below 1, and another for log(1 - erf(x)) from there to 4.
static inline $vector $name($vector x)
{
    const $vector z = x * x, t = fabs(x) > 4.0f ? 3.0f : fabs(x) - 1.0f;
    const $vector p = -0.026854444f + z * (0.005189535f + z * (-0.0008020842f + z * 7.889123e-05f));
    const $vector q = -0.041500688f + t * (0.009890891f + t * (-0.0018261626f + t * 0.00018557387f));
    const $vector tail = $exp(-1.8496056f + t * (-2.6389668f + t * (-0.8431183f + t * q)));
    return z < 1.0f ? x + x * (0.12837917f + z * (-0.37612626f + z * (0.112836f + z * p))) : copysign(1.0f - tail, x);
}

// == sine
// sin(x + quarters pi / 2) for |x| < 65536, within about two ulps.
static inline $vector $name($vector x, int quarters)
{
    const int$n k = as_int$n(x * M_2_PI_F + 0x1.8p23f) - as_int(0x1.8p23f);  // rounds to nearest
    const $vector turns = convert_$vector(k), rough = fma(turns, ($vector)-0x1.921fb6p0f, x);
    const $vector r = fma(turns, ($vector)0x1.ee59dap-50f, fma(turns, ($vector)0x1.777a5cp-25f, rough)), z = r * r;
    const $vector odd = r + r * z * (-0.16666654f + z * (0.008332083f + z * -0.00019504318f));
    const $vector even = 1.0f + z * (-0.5f + z * (0.041666646f + z * (-0.0013887243f + z * 2.4423889e-05f)));
    const $vector size = ((k + quarters) & 1) != 0 ? even : odd;
    return ((k + quarters) & 2) != 0 ? -size : size;
}

// == sin
static inline $vector $name($vector x)
{
    if ($all_lanes(convert_$mask(fabs(x) < 65536.0f))) return x == 0.0f ? x : $sine(x, 0);
    // Some runtimes' vector forms go wrong in the small lanes beside a large one.
    for (int lane = 0; lane < $n; lane++) ((float *)&x)[lane] = sin(((float *)&x)[lane]);
    return x;
}

// == cos
static inline $vector $name($vector x)
{
    if ($all_lanes(convert_$mask(fabs(x) < 65536.0f))) return $sine(x, 1);
    for (int lane = 0; lane < $n; lane++) ((float *)&x)[lane] = cos(((float *)&x)[lane]);
    return x;
}

// == pow
// Within one ulp: exp(y log(x)) by their series, in double precision.
static inline $vector $name($vector x, $vector y)
{
    const int$n e = (as_int$n(x) - as_int(M_SQRT1_2_F)) >> 23;
    const double$n m = convert_double$n(as_$vector(as_int$n(x) - (e << 23))), s = (m - 1) / (m + 1), z = s * s;
    const double$n series = 2 + z * (2. / 3 + z * (2. / 5 + z * (2. / 7 + z * (2. / 9 + z * (2. / 11 + z * (2. / 13))))));
    const double$n t = convert_double$n(y) * (convert_double$n(e) * M_LN2 + s * series);
    const int$n usual = (x >= FLT_MIN) & (x <= FLT_MAX) & (fabs(convert_$vector(t)) < 700.0f);
    const int$n vanishes = (as_int$n(x) == 0) & (y > 0.0f);
    if (!$all_lanes(convert_$mask(usual | vanishes))) return pow(x, y);
    const double$n shifted = t * M_LOG2E + 0x1.8p52, r = t - (shifted - 0x1.8p52) * M_LN2;  // rounds to nearest
    const double$n q = 1. / 6 + r * (1. / 24 + r * (1. / 120 + r * (1. / 720 + r * (1. / 5040 + r * (1. / 40320)))));
    const double$n power = as_double$n((as_ulong$n(shifted) + 1023) << 52);
    return vanishes ? 0.0f : convert_$vector((1 + r * (1 + r * (0.5 + r * q))) * power);
}
