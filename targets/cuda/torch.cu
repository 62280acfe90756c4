// PyTorch's types as device code sees them. They convert and promote as PyTorch's do, so that
// what compiles here compiles there, and rounds alike.
#include <cuda_bf16.h>

namespace c10 {

#define MB_OPERATOR(Type, op) \
    inline Type operator op(const Type &a, const Type &b) { return float(a) op float(b); } \
    inline Type &operator op##=(Type &a, const Type &b) { return a = a op b; } \
    inline float operator op(Type a, float b) { return float(a) op b; } \
    inline float operator op(float a, Type b) { return a op float(b); } \
    inline float &operator op##=(float &a, const Type &b) { return a op##= float(b); } \
    inline double operator op(Type a, double b) { return double(float(a)) op b; } \
    inline double operator op(double a, Type b) { return a op double(float(b)); } \
    inline Type operator op(Type a, int b) { return a op Type(b); } \
    inline Type operator op(int a, Type b) { return Type(a) op b; } \
    inline Type operator op(Type a, int64_t b) { return a op Type(b); } \
    inline Type operator op(int64_t a, Type b) { return Type(a) op b; }

#define MB_NARROW(Type, Native, narrow, widen, bits_of, from_bits, conversion) \
    struct alignas(2) Type { \
        unsigned short x; \
        Type() = default; \
        Type(float value) : x(bits_of(narrow(value))) {} \
        Type(const Native &value) : x(bits_of(value)) {} \
        operator float() const { return widen(from_bits(x)); } \
        conversion operator Native() const { return from_bits(x); } \
    }; \
    inline Type operator-(const Type &a) { return -float(a); } \
    MB_OPERATOR(Type, +) MB_OPERATOR(Type, -) MB_OPERATOR(Type, *) MB_OPERATOR(Type, /)

MB_NARROW(Half, __half, __float2half, __half2float, __half_as_ushort, __ushort_as_half, )
MB_NARROW(BFloat16, __nv_bfloat16, __float2bfloat16, __bfloat162float, __bfloat16_as_ushort, __ushort_as_bfloat16, explicit)

template <class T> struct OpMathType { using type = T; };
template <> struct OpMathType<Half> { using type = float; };
template <> struct OpMathType<BFloat16> { using type = float; };
template <class T> using opmath_type = typename OpMathType<T>::type;

template <class T> struct AccumulateType { using type = int64_t; };
template <> struct AccumulateType<bool> { using type = bool; };
template <> struct AccumulateType<Half> { using type = float; };
template <> struct AccumulateType<BFloat16> { using type = float; };
template <> struct AccumulateType<float> { using type = float; };
template <> struct AccumulateType<double> { using type = double; };
template <class T, bool on_device> using acc_type = typename AccumulateType<T>::type;

template <class T> T ceil_div(T a, T b) { return (a + b - 1) / b; }

namespace cuda {}

}  // namespace c10

namespace at { using namespace c10; namespace native {} }
namespace torch { using namespace at; }

inline c10::Half __ldg(const c10::Half *p) { return __ldg(reinterpret_cast<const __half *>(p)); }
inline c10::BFloat16 __ldg(const c10::BFloat16 *p) { return __ldg(reinterpret_cast<const __nv_bfloat16 *>(p)); }

inline c10::Half atomicAdd(c10::Half *p, c10::Half value) { return atomicAdd((__half *)p, value.operator __half()); }
inline c10::BFloat16 atomicAdd(c10::BFloat16 *p, c10::BFloat16 value) {
    return atomicAdd((__nv_bfloat16 *)p, value.operator __nv_bfloat16());
}
inline int64_t atomicAdd(int64_t *p, int64_t value) { return atomicAdd((unsigned long long *)p, value); }
template <class T, class V> T gpuAtomicAdd(T *p, V value) { return atomicAdd(p, T(value)); }

#ifdef MB_HAS_LIMITS
#define MB_LIMIT(Type, name, bits) static constexpr c10::Type name() { return __builtin_bit_cast(c10::Type, (short)bits); }
#define MB_LIMITS(Type, least, most, step, infinite) \
    template <> class cuda::std::numeric_limits<c10::Type> { \
      public: \
        static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = true; \
        MB_LIMIT(Type, min, least) MB_LIMIT(Type, max, most) MB_LIMIT(Type, lowest, (most | 0x8000)) \
        MB_LIMIT(Type, epsilon, step) MB_LIMIT(Type, infinity, infinite) \
    };
MB_LIMITS(Half, 0x0400, 0x7bff, 0x1400, 0x7c00)
MB_LIMITS(BFloat16, 0x0080, 0x7f7f, 0x3c00, 0x7f80)
#endif
