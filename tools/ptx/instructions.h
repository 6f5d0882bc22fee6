// The meanings that the PTX ISA gives to the instructions that C++ has no operator for.
#include <fenv.h>

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef signed char s8;
typedef short s16;
typedef int s32;
typedef long long s64;
typedef float f32;
typedef double f64;

// Each kernel has its own part, so together they may need more than a GPU gives to one.
alignas(64) static char shared_memory[1 << 20];

template <class T> static T as(u64 held) { T value; __builtin_memcpy(&value, &held, sizeof value); return value; }
template <> bool as(u64 held) { return held != 0; }
template <class T> static u64 bits(T value) { return (u64)value; }
static u64 bits(f32 value) { u32 held; __builtin_memcpy(&held, &value, 4); return held; }
static u64 bits(f64 value) { u64 held; __builtin_memcpy(&held, &value, 8); return held; }

// Arithmetic in 32 bits has one NaN, which is neither x86's nor Arm's.
template <class T> static u64 computed(T value) { return bits(value); }
static u64 computed(f32 value) { return value == value ? bits(value) : 0x7fffffff; }

template <class T> static T absolute(T x) { return __builtin_signbit((f64)x) ? -x : x; }
template <class T> static T least(T a, T b) { return b != b || a < b || (a == b && __builtin_signbit((f64)a)) ? a : b; }
template <class T> static T greatest(T a, T b) { return b != b || a > b || (a == b && __builtin_signbit((f64)b)) ? a : b; }
static f32 flushed(f32 x) { return absolute(x) < 0x1p-126f ? x * 0 : x; }
static f32 fused(f32 a, f32 b, f32 c) { return __builtin_fmaf(a, b, c); }
static f64 fused(f64 a, f64 b, f64 c) { return __builtin_fma(a, b, c); }

static f32 fused_towards_zero(f32 a, f32 b, f32 c) {
  fesetround(FE_TOWARDZERO);
  const f32 result = fused(a, b, c);
  fesetround(FE_TONEAREST);
  return result;
}

// A whole number as a T. Integers saturate. NaN gives 0 where both types have at most 32 bits, and else the top bit.
template <class T, class S> static T converted(f64 whole, S) {
  if constexpr ((T)0.5 != 0) return whole;
  else {
    const T top = (T)(1ull << (8 * sizeof(T) - 1)), lowest = top < 0 ? top : 0, highest = ~lowest;
    if (whole != whole) return sizeof(T) == 8 || sizeof(S) == 8 ? top : 0;
    return whole <= (f64)lowest ? lowest : whole >= (f64)highest ? highest : (T)whole;
  }
}

// A GPU does not trap.
template <class T> static T quotient(T a, T b) {
  if constexpr ((T)0.5 != 0) return a / b;
  else return b ? (T)((__int128)a / b) : (T)-1;
}

template <class T> static int leading_zeros(T x) { return (x ? __builtin_clzll(x) : 64) - (64 - 8 * sizeof x); }

template <class T> static T reversed(T x) {
  T result = 0;
  for (unsigned bit = 0; bit < 8 * sizeof x; bit++) result = result << 1 | (x >> bit & 1);
  return result;
}

template <class T> static T extracted(T x, u8 start, u8 length) {
  const int width = 8 * sizeof x, unused = width - least<int>(length, width - start);
  return length ? (T)((u64)(x >> start) << unused) >> unused : 0;
}

template <class T> static T inserted(T field, T into, u8 start, u8 length) {
  const T mask = (((__int128)1 << length) - 1) << start;
  return (into & ~mask) | (field << start & mask);
}

static u32 permuted(u32 low, u32 high, u32 selectors) {
  u32 result = 0;
  for (int byte = 0; byte < 4; byte++, selectors >>= 4) {
    const s8 chosen = ((u64)high << 32 | low) >> 8 * (selectors & 7);
    result |= (u32)(u8)(selectors & 8 ? chosen >> 7 : chosen) << 8 * byte;
  }
  return result;
}

template <class A, class B> static u32 dot_of_two(A halves, B bytes) {
  return extracted(halves, 0, 16) * extracted(bytes, 0, 8) + extracted(halves, 16, 16) * extracted(bytes, 8, 8);
}
