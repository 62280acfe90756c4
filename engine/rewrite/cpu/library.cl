// Templates for library.py. A placeholder that names another template stands for that function's name.

// == load
// Unlike vload$n, which some runtimes split, this is one instruction.
static inline $vector $name(${space}const $scalar *p)
{
    typedef $vector unaligned __attribute__((aligned(sizeof($scalar))));
    return *(${space}const unaligned *)p;
}

// == store
static inline void $name($space$scalar *p, $vector value)
{
    typedef $vector unaligned __attribute__((aligned(sizeof($scalar))));
    *(${space}unaligned *)p = value;
}

// == stream
// Writes past the cache where it can, so that a line that is overwritten whole is not read first.
static inline void $name($space$scalar *p, $vector value)
{
#if defined(__clang__) && defined(__x86_64__)
    if ((size_t)p % sizeof value == 0) {
        __builtin_nontemporal_store(value, ($space$vector *)p);
        return;
    }
#endif
    vstore$n(value, 0, p);
}

// == fetch
// Starts a line on its way into the cache. It never faults, wherever it points.
static inline void $name(${space}const $scalar *p)
{
#if defined(__clang__) && defined(__x86_64__)
    __builtin_prefetch((const void *)(size_t)p, 0, 2);
#endif
}

// == all_lanes
// Several times faster than the built-in all().
static inline int $name($mask mask)
{
    const $word bits = as_$word(convert_char$n(mask));
    return $both == -1;
}

// == any_lanes
// Several times faster than the built-in any().
static inline int $name($mask mask)
{
    const $word bits = as_$word(convert_char$n(mask));
    return $either != 0;
}

// == load_where
// Lanes that are masked off are not read, and come back as zero. The pragma makes this one masked load.
static inline $vector $name(${space}const $scalar *p, $mask mask)
{
    $vector value;
    #pragma clang loop vectorize_width($n) unroll(disable)
    for (int lane = 0; lane < $n; lane++) (($scalar *)&value)[lane] = (($flag *)&mask)[lane] < 0 ? p[lane] : 0;
    return value;
}

// == store_where
// The pragma makes this one masked store.
static inline void $name($space$scalar *p, $vector value, $mask mask)
{
    #pragma clang loop vectorize_width($n) unroll(disable)
    for (int lane = 0; lane < $n; lane++)
        if ((($flag *)&mask)[lane] < 0) p[lane] = (($scalar *)&value)[lane];
}

// == load_strided
static inline $vector $name(${space}const $scalar *p, long stride)
{
    return ($vector)($lanes);
}

// == load_every
// Whole vectors and a shuffle beat separate loads.
static inline $vector $name(${space}const $scalar *p)
{
    const $vector $parts;
    return ($vector)($lanes);
}

// == load_field
// Whole little-endian words beat shuffled bytes. The later half is read early, so as to end at the last field.
static inline $vector $name(${space}const $scalar *p)
{
    typedef $word_type$half unaligned __attribute__((aligned(sizeof($scalar))));
    const $word_type$half early = *(${space}const unaligned *)p, late = *(${space}const unaligned *)(p + $later);
    return convert_$vector(($word_type$n)(early, late >> $shift));
}

// == load_part
// One field of each record, from its little-endian word.
static inline $vector $name(${space}const $scalar *p)
{
    typedef $word_type$n unaligned __attribute__((aligned(sizeof($scalar))));
    return convert_$vector(*(${space}const unaligned *)($start) >> $shift);
}

// == load_every_where
// Whole vectors, masked down to the elements that are wanted, and a shuffle.
static inline $vector $name(${space}const $scalar *p, $mask m)
{
    const $vector $parts;
    return ($vector)($lanes);
}

// == gather
static inline $vector $name(${space}const $scalar *p, $index$n at)
{
    // Clamped and wrapped indices are mostly neighbours.
    if ($all_lanes(convert_$mask(at == at.s0 + ($index$n)($iota))))
        return $load(p + at.s0);
    return ($vector)($lanes);
}

// == gather_where
// Lanes that are masked off are not read, and come back as zero.
static inline $vector $name(${space}const $scalar *p, $index$n at, $mask mask)
{
    if ($all_lanes(mask)) return $gather(p, at);
    $vector value;
    for (int lane = 0; lane < $n; lane++)
        (($scalar *)&value)[lane] = (($flag *)&mask)[lane] ? p[(($index *)&at)[lane]] : 0;
    return value;
}

// == store_strided
static inline void $name($space$scalar *p, long stride, $vector value)
{
    if (stride == 1) $store(p, value);
    else for (int lane = 0; lane < $n; lane++) p[lane * stride] = (($scalar *)&value)[lane];
}

// == store_every
// Shuffles and whole vectors beat separate stores.
static inline void $name($space$scalar *p, $params)
{
    $stores
}

// == store_fields
// Joins the fields of each record into one little-endian word.
static inline void $name($space$scalar *p, $params)
{
    typedef $word_type$n unaligned __attribute__((aligned(sizeof($scalar))));
    *(${space}unaligned *)p = $joined;
}

// == scatter_where
static inline void $name($space$scalar *p, $index$n at, $vector value, $mask mask)
{
    if (!$any_lanes(mask)) return;
    for (int lane = 0; lane < $n; lane++)
        if ((($flag *)&mask)[lane]) p[(($index *)&at)[lane]] = (($scalar *)&value)[lane];
}

// == atomic_sum
static inline void $name(volatile $space$scalar *p, $scalar term)
{
    int expected, found = as_int(*p);
    do {
        expected = found;
        found = atomic_cmpxchg((volatile ${space}int *)p, expected, as_int(as_float(expected) + term));
    } while (found != expected);
}

// == transpose
// Each round moves one bit of the lane number into the row number.
__attribute__((always_inline)) static inline void $name($vector rows[$n])
{
    #pragma unroll
    for (int bit = 1; bit < $n; bit *= 2) {
        $vector dealt[$n];
        #pragma unroll
        for (int i = 0; i < $n / 2; i++) {
            dealt[i] = ($vector)(rows[2 * i].even, rows[2 * i + 1].even);
            dealt[i + $n / 2] = ($vector)(rows[2 * i].odd, rows[2 * i + 1].odd);
        }
        #pragma unroll
        for (int i = 0; i < $n; i++) rows[i] = dealt[i];
    }
}

// == count_bits
// The pragma makes this vector code, which the built-in for vectors may not be.
static inline $vector $name($vector x)
{
    #pragma clang loop vectorize_width($n) unroll(disable)
    for (int lane = 0; lane < $n; lane++) (($scalar *)&x)[lane] = $function((($scalar *)&x)[lane]);
    return x;
}

// == quotient
// CPUs cannot divide vectors of integers. Doubles hold them exactly, and the half keeps rounding from mattering.
static inline $vector $name($vector x, $vector divisor)
{
    const double$n wide = convert_double$n(x);
    return convert_$vector((wide + copysign((double$n)0.5, wide)) * (1.0 / convert_double$n(divisor)));
}

// == modulo
static inline $vector $name($vector x, $vector divisor)
{
    return x - $quotient(x, divisor) * divisor;
}
