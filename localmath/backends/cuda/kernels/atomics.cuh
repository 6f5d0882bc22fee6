// Atomic updates. Only the addition of floats depends on the order of the threads.
#define LM_ATOMIC_NATIVE(KIND, T, CALL) \
  LM_INLINE T lm_atomic_##KIND##_##T(T *place, T value) { return CALL(place, value); }

// A least or a greatest value only ever improves, so a plain look spares most of the atomics.
#define LM_ATOMIC_EXTREME(KIND, T, AS, CALL, IS_BETTER)                          \
  LM_INLINE void lm_atomic_##KIND##_##T(T *place, T value) {                     \
    if ((AS)value IS_BETTER * (volatile AS *)place) CALL((AS *)place, (AS)value); \
  }

// What the hardware has no instruction for. UPDATED gives the new bits from those `seen`.
#define LM_ATOMIC_RETRIED(KIND, T, U, UPDATED)                                  \
  LM_INLINE void lm_atomic_##KIND##_##T(T *place, T value) {                    \
    for (U seen = *(volatile U *)place;;) {                                     \
      const U expected = seen, updated = UPDATED;                               \
      if (updated == expected) return;                                          \
      if ((seen = atomicCAS((U *)place, expected, updated)) == expected) return; \
    }                                                                           \
  }

#define LM_ATOMICS(U, I, F)                                                                    \
  LM_ATOMIC_NATIVE(addi, U, atomicAdd)                                                         \
  LM_ATOMIC_NATIVE(andi, U, atomicAnd)                                                         \
  LM_ATOMIC_NATIVE(ori, U, atomicOr)                                                           \
  LM_ATOMIC_NATIVE(xori, U, atomicXor)                                                         \
  LM_ATOMIC_EXTREME(minui, U, U, atomicMin, <)                                                 \
  LM_ATOMIC_EXTREME(maxui, U, U, atomicMax, >)                                                 \
  LM_ATOMIC_EXTREME(minsi, U, I, atomicMin, <)                                                 \
  LM_ATOMIC_EXTREME(maxsi, U, I, atomicMax, >)                                                 \
  LM_ATOMIC_RETRIED(muli, U, U, seen * value)                                                  \
  LM_ATOMIC_RETRIED(minimumf, F, U, lm_bits_##F(lm_minimumf_##F(lm_bits_##U(seen), value)))    \
  LM_ATOMIC_RETRIED(maximumf, F, U, lm_bits_##F(lm_maximumf_##F(lm_bits_##U(seen), value)))
LM_ATOMICS(u32, i32, f32)
LM_ATOMICS(u64, i64, f64)
LM_ATOMIC_NATIVE(addf, f64, atomicAdd)

// The hardware's float32 sum flushes subnormal operands and results. To a value of 2^-101 or more, a subnormal total
// adds nothing, and no total brings it to a subnormal one, so only smaller values need the slow way.
LM_ATOMIC_RETRIED(add_tiny, f32, u32, lm_bits_f32(LM_EXACT(lm_bits_u32(seen)) + LM_EXACT(value)))
LM_INLINE void lm_atomic_addf_f32(f32 *place, f32 value) {
  if (fabsf(value) < 0x1p-101f) lm_atomic_add_tiny_f32(place, value);
  else atomicAdd(place, value);
}
