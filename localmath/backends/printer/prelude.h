/* Scalars. A law's integers are unsigned here, so that they wrap; an operation that needs a sign casts. */
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef float f32;
typedef double f64;

#define LM_INTEGER(U, I, BITS)                                                                              \
  typedef struct __attribute__((packed)) { U value; } lm_unaligned_##U;                                     \
  LM_INLINE U lm_floordivsi_##U(U a, U b) {                                                                 \
    return (U)((I)a / (I)b - ((I)a % (I)b != 0 && ((I)a < 0) != ((I)b < 0)));                               \
  }                                                                                                         \
  LM_INLINE U lm_minui_##U(U a, U b) { return a < b ? a : b; }                                              \
  LM_INLINE U lm_maxui_##U(U a, U b) { return a > b ? a : b; }                                              \
  LM_INLINE U lm_minsi_##U(U a, U b) { return (U)((I)a < (I)b ? (I)a : (I)b); }                             \
  LM_INLINE U lm_maxsi_##U(U a, U b) { return (U)((I)a > (I)b ? (I)a : (I)b); }                             \
  LM_INLINE U lm_ctpop_##U(U a) { return (U)LM_POPCOUNT(a); }                                               \
  LM_INLINE U lm_ctlz_##U(U a) { return a ? (U)(LM_LEADING_ZEROS(a) - (64 - BITS)) : BITS; }
LM_INTEGER(u8, i8, 8)
LM_INTEGER(u16, i16, 16)
LM_INTEGER(u32, i32, 32)
LM_INTEGER(u64, i64, 64)

/* The least and the greatest of two floats give NaN if either is NaN, and order -0.0 below 0.0. */
#define LM_FLOAT(F, U)                                                                                      \
  LM_INLINE U lm_bits_##F(F x) { union { F f; U u; } both; both.f = x; return both.u; }                     \
  LM_INLINE F lm_bits_##U(U x) { union { F f; U u; } both; both.u = x; return both.f; }                     \
  LM_INLINE F lm_minimumf_##F(F a, F b) {                                                                   \
    const F one = LM_EXACT(a) < LM_EXACT(b) ? a : b, other = LM_EXACT(b) < LM_EXACT(a) ? b : a;             \
    return lm_bits_##U(lm_bits_##F(one) | lm_bits_##F(other));                                              \
  }                                                                                                         \
  LM_INLINE F lm_maximumf_##F(F a, F b) { return -lm_minimumf_##F(-a, -b); }
LM_FLOAT(f32, u32)
LM_FLOAT(f64, u64)

/* Indices. A divisor is positive. */
LM_INLINE i64 lm_min(i64 a, i64 b) { return a < b ? a : b; }
LM_INLINE i64 lm_max(i64 a, i64 b) { return a > b ? a : b; }
LM_INLINE i64 lm_floordiv(i64 a, i64 b) { return a < 0 ? ~(i64)((u64)~a / (u64)b) : (i64)((u64)a / (u64)b); }
#ifdef __CUDACC__
LM_INLINE i64 lm_mod(i64 a, i64 b) { return a < 0 ? b - 1 - (i64)((u64)~a % (u64)b) : (i64)((u64)a % (u64)b); }
#else
/* With a branch here, GCC may leave a row's wrap inside the loop along that row, and then not vectorise the loop. */
LM_INLINE i64 lm_mod(i64 a, i64 b) {
  const i64 sign = a >> 63;
  return ((i64)((u64)(a ^ sign) % (u64)b) ^ sign) + (b & sign);
}
#endif
