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
    const unsigned mask = __builtin_ia32_cmpd512_mask(set, (lm_words){0}, 4 /* not equal */, 0xffff);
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
#endif
  for (; k < count; ++k) {
    __builtin_memcpy(target + at * size, source + k * size, (u64)size);
    at += flags[k] != 0;
  }
  return at;
}
