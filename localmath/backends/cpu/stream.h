/* Copies past the cache: a line that is written whole need not be read from memory first. */
#if defined(__AVX512F__)
#define LM_VECTOR 64
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq512
#elif defined(__AVX__)
#define LM_VECTOR 32
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq256
#else
#define LM_VECTOR 16
#define LM_STREAM_BUILTIN __builtin_ia32_movntdq
#endif
typedef i64 lm_vector __attribute__((vector_size(LM_VECTOR)));

LM_INLINE void lm_stream_line(char *to, const char *from) {
  for (int k = 0; k < 64; k += LM_VECTOR) {
    lm_vector vector;
    __builtin_memcpy(&vector, from + k, LM_VECTOR);
#if defined(__clang__)
    __builtin_nontemporal_store(vector, (lm_vector *)(to + k));
#elif defined(__SSE2__)
    LM_STREAM_BUILTIN((lm_vector *)(to + k), vector);
#else
    *(lm_vector *)(to + k) = vector;
#endif
  }
}

LM_INLINE void lm_stream(void *destination, const void *source, i64 bytes) {
  char *to = destination;
  const char *from = source;
  i64 done = lm_min(bytes, (i64)(-(u64)to & 63));
  if (done) __builtin_memcpy(to, from, (u64)done);
  for (; done + 64 <= bytes; done += 64) lm_stream_line(to + done, from + done);
  if (done < bytes) __builtin_memcpy(to + done, from + done, (u64)(bytes - done));
}

LM_INLINE void lm_stream_fence(void) {
#if defined(__SSE2__)
  __builtin_ia32_sfence();
#endif
}
