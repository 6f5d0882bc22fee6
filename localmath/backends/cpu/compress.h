#if defined(__AVX2__) && !defined(__AVX512F__)
/* For each mask of 8 lanes, the numbers of the lanes that are set, four bits each. */
#define LM_LANE(m, k) (((m) >> k & 1u) * k << 4 * __builtin_popcount((m) & ((1u << k) - 1)))
#define LM_LANES(m) \
  (LM_LANE(m, 1) | LM_LANE(m, 2) | LM_LANE(m, 3) | LM_LANE(m, 4) | LM_LANE(m, 5) | LM_LANE(m, 6) | LM_LANE(m, 7))
#define LM_LANES_4(m) LM_LANES(m), LM_LANES(m + 1), LM_LANES(m + 2), LM_LANES(m + 3)
#define LM_LANES_16(m) LM_LANES_4(m), LM_LANES_4(m + 4), LM_LANES_4(m + 8), LM_LANES_4(m + 12)
#define LM_LANES_64(m) LM_LANES_16(m), LM_LANES_16(m + 16), LM_LANES_16(m + 32), LM_LANES_16(m + 48)
static const u32 lm_set_lanes[256] = {LM_LANES_64(0), LM_LANES_64(64), LM_LANES_64(128), LM_LANES_64(192)};
#endif

/* Copies the entries whose flag is set to `to[at...]`, and gives the place after them. It may write 16 entries more. */
LM_INLINE i64 lm_compress(const u32 *flags, i64 count, const void *from, void *to, i64 at, i64 size) {
  const char *source = from;
  char *target = to;
  i64 k = 0;
#if defined(__AVX512F__)
  typedef int lm_words __attribute__((vector_size(64)));
  typedef long long lm_longs __attribute__((vector_size(64)));
  for (; size >= 4 && k + 16 <= count; k += 16) {
    lm_words set;
    __builtin_memcpy(&set, flags + k, 64);
    u16 chosen = __builtin_ia32_cmpd512_mask(set, (lm_words){0}, 4 /* not equal */, 0xffff);
    /* If GCC 12 may widen a comparison's mask as it makes it, it can spill 16 bits and read back 32. */
    __asm__("" : "+r"(chosen));
    const unsigned mask = chosen;
    for (i64 lane = 0; lane < 16; lane += 64 / size) {
      const unsigned part = size == 4 ? mask : mask >> lane & 0xff;
      lm_words entries;
      __builtin_memcpy(&entries, source + (k + lane) * size, 64);
      entries = size == 4 ? __builtin_ia32_compresssi512_mask(entries, entries, part)
                          : (lm_words)__builtin_ia32_compressdi512_mask((lm_longs)entries, (lm_longs)entries, part);
      __builtin_memcpy(target + at * size, &entries, 64);
      at += __builtin_popcount(part);
    }
  }
#elif defined(__AVX2__)
  typedef int lm_words __attribute__((vector_size(32)));
  typedef float lm_signs __attribute__((vector_size(32)));
  for (; size == 4 && k + 8 <= count; k += 8) {
    lm_words set, entries;
    __builtin_memcpy(&set, flags + k, 32);
    __builtin_memcpy(&entries, source + k * size, 32);
    const int mask = __builtin_ia32_movmskps256((lm_signs)(set != 0));
    const lm_words lanes = ((lm_words){0} + (int)lm_set_lanes[mask]) >> (lm_words){0, 4, 8, 12, 16, 20, 24, 28};
    entries = __builtin_ia32_permvarsi256(entries, lanes);
    __builtin_memcpy(target + at * size, &entries, 32);
    at += __builtin_popcount((unsigned)mask);
  }
#endif
  for (; k < count; ++k) {
    __builtin_memcpy(target + at * size, source + k * size, (u64)size);
    at += flags[k] != 0;
  }
  return at;
}
